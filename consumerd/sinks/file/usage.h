/* SPDX-License-Identifier: GPL-2.0-only */
/* The disk space of traces, for quotas. A routed file counts for the folder that links to it. */
#pragma once

#include "common/tree.h"

#include <stdint.h>
#include <time.h>

struct nd_usage {
	uint64_t bytes;
	time_t last_write;
	bool unfinished; /* it has an ftrace recording that is being written, or was cut short */
};

/* Adds the entry alone. */
void nd_usage_add(struct nd_usage *usage, const struct nd_tree_entry *entry);

/* With all that it holds. What cannot be read counts as nothing: an archive may be deleting it. */
struct nd_usage nd_usage_measure(const struct nd_tree_entry *entry);
