/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs rclone: with no shell, none of this process's signal settings or descriptors, and no chance
 * of outliving the calling thread. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stddef.h>

enum {
	ND_RCLONE_FIRST_FILE = 3
};

struct nd_rclone {
	const char *config; /* "" for rclone's own choice */
	int cancel;	    /* once this is readable, calls fail with -ECANCELED */
};

struct nd_rclone_call {
	const char *const *words;	  /* the command and its options, up to a NULL */
	const char *source, *destination; /* the latter may be NULL, or both */

	/* In ascending order. They become its descriptors from ND_RCLONE_FIRST_FILE on. */
	const int *files;
	size_t file_count;

	/* Takes its standard output; may be NULL. A negative result ends the call. */
	int (*take_output)(void *context, const char *bytes, size_t size, struct nd_error *err);
	void *context;

	/* A result: we saw the summary of `check`, and it names no file that lacked a checksum. */
	bool compared_hashes;
};

/* Starts as zeros. The caller frees `text`. */
struct nd_rclone_output {
	char *text;
	size_t size;
};

/* A `take_output` that appends to the nd_rclone_output in `context`. */
int nd_rclone_collect(void *context, const char *bytes, size_t size, struct nd_error *err);

/* Fails with -EREMOTEIO, and rclone's reason, if rclone does. */
int nd_rclone_run(const struct nd_rclone *rclone, struct nd_rclone_call *call,
		  struct nd_error *err);

/* Whether it is installed, and its configuration readable. */
int nd_rclone_probe(const struct nd_rclone *rclone, struct nd_error *err);
