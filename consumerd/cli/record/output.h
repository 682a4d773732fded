/* SPDX-License-Identifier: GPL-2.0-only */
/* The folder that a recording goes to. */
#pragma once

#include "common/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct nd_output {
	char path[PATH_MAX]; /* absolute */
	bool created;
};

struct nd_output_contents {
	unsigned streams;
	uint64_t bytes; /* in stream files, wherever they are routed to */
	bool has_events;
};

/* Takes a new or empty folder that no other recording can take. With a NULL `path`, names one after
 * the time. Fails with -ENOTEMPTY rather than touch what is there. */
int nd_output_claim(struct nd_output *output, const char *path, struct nd_error *err);

/* Undoes the claim if nothing was written, so that the same command line can be tried again. */
void nd_output_release_if_unused(const struct nd_output *output);

/* Those that the session daemon made below the claim, for a trace that went elsewhere. */
void nd_output_remove_empty_folders(const struct nd_output *output);

int nd_output_measure(const struct nd_output *output, struct nd_output_contents *contents,
		      struct nd_error *err);
