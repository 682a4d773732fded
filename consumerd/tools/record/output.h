/* SPDX-License-Identifier: GPL-2.0-only */
/* The folder that a recording goes to. */
#pragma once

#include "common/error.h"

#include <limits.h>
#include <stdbool.h>

struct nd_record_output {
	char path[PATH_MAX]; /* absolute */
	bool created;
};

/* Takes a new or empty folder that no other recording can take. With a NULL `path`, names one after
 * the time. Fails with -ENOTEMPTY rather than touch what is there. */
int nd_record_output_claim(struct nd_record_output *output, const char *path, struct nd_error *err);

/* Undoes the claim if nothing was written, so that the same command line can be tried again. */
void nd_record_output_release_if_unused(const struct nd_record_output *output);

/* Removes the folders that the session daemon made for a trace that went to a collector. */
void nd_record_output_remove_empty_folders(const struct nd_record_output *output);
