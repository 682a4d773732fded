/* SPDX-License-Identifier: GPL-2.0-only */
/* Which events are wanted. An empty list or set stands for all. */
#pragma once

#include "common/cpuset.h"
#include "common/list.h"
#include "consumerd/tools/trace/where.h"

#include <stdint.h>

struct nd_selection {
	nd_words channels;
	nd_words patterns; /* of event names, as for fnmatch */
	struct nd_cpuset cpus;
	bool by_cpu;
	uint64_t begin, end;	/* both included */
	struct nd_where *where; /* may be NULL; cursors do not apply it */
	nd_words fields;	/* all that the user has named */

	/* What is wanted of each event. */
	bool skips_fields;
	bool joins_stacks; /* ftrace's stack becomes part of the event before it */
	bool names_code;   /* user addresses get their functions, where the trace allows */
	bool prints;	   /* in the kernel's formats */
};

bool nd_selection_has_channel(const struct nd_selection *selection, const char *channel);
bool nd_selection_has_cpu(const struct nd_selection *selection, uint32_t cpu);
bool nd_selection_has_name(const struct nd_selection *selection, const char *name);
bool nd_event_name_matches(const char *pattern, const char *name);

void nd_selection_deinit(struct nd_selection *selection);
