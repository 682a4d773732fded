/* SPDX-License-Identifier: GPL-2.0-only */
/* Which events are wanted. An empty list or set stands for all. */
#pragma once

#include "common/cpuset.h"
#include "common/list.h"

#include <stdint.h>

struct nd_selection {
	nd_words channels;
	nd_words patterns; /* of event names, as for fnmatch */
	struct nd_cpuset cpus;
	bool by_cpu;
	uint64_t begin, end; /* both included */
};

bool nd_selection_has_channel(const struct nd_selection *selection, const char *channel);
bool nd_selection_has_cpu(const struct nd_selection *selection, uint32_t cpu);
bool nd_selection_has_name(const struct nd_selection *selection, const char *name);

void nd_selection_deinit(struct nd_selection *selection);
