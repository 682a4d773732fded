/* SPDX-License-Identifier: GPL-2.0-only */
/* libbabeltrace2 refuses a trace for one bad file, and cannot be told where a file ends. So a
 * damaged folder gets a temporary stand-in: links to its sound files, and copies of the whole part
 * of the others. The copies have no names, so they go with the process. */
#pragma once

#include "consumerd/tools/trace/lttng/folder.h"

/* Starts as zeros. */
struct nd_stand_in {
	char *path;
	ND_LIST(int) copies;
};

/* Where the copies go. */
const char *nd_stand_in_place(void);

/* Returns an empty file there, which has no name. */
int nd_stand_in_new_file(struct nd_error *err);

/* Makes its folder. Remove it after a failure too. */
int nd_stand_in_begin(struct nd_stand_in *stand_in, struct nd_error *err);

/* Begins it if need be. Takes `fd`, on failure too. */
int nd_stand_in_add(struct nd_stand_in *stand_in, const char *name, int fd, struct nd_error *err);

/* A file that cannot be copied is left out, with a fault. Remove the stand-in in any case. */
int nd_stand_in_make(struct nd_stand_in *stand_in, const struct nd_lttng_folder *folder,
		     struct nd_reading *reading, struct nd_error *err);

void nd_stand_in_remove(struct nd_stand_in *stand_in);
