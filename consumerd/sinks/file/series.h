/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of one stream's files in one trace folder: NAME, or NAME_0, NAME_1 and so on under a
 * size limit, each with its index. Creating and removing can block, and act as the folder's owner.
 */
#pragma once

#include "common/log.h"
#include "consumerd/engine/folder.h"
#include "consumerd/sinks/file/route.h"

struct nd_file_series {
	struct nd_file_series *next; /* the folder's list */
	struct nd_route route;	     /* `disk` is NULL for files that stay in the folder */
	const char *name;
	bool numbered, indexed;
	uint64_t file_count; /* that may exist */
	char strings[];
};

/* Release it with free. */
struct nd_file_series *nd_file_series_new(const struct nd_file_home *home, const char *disk,
					  const struct nd_sink_request *request);

/* A line of the log that begins with the files' path. */
void nd_file_series_log(const struct nd_file_series *series, int level, const char *format, ...)
	ND_PRINTF(3, 4);

/* Creates empty files in place of any earlier ones. `index` is -1 for a series without. */
int nd_file_series_create(struct nd_file_series *series, uint64_t number, int *data, int *index,
			  struct nd_error *err);

void nd_file_series_remove_index(struct nd_file_series *series, uint64_t number);

/* Removes every file, link and index that the series created. */
int nd_file_series_remove(struct nd_file_series *series, struct nd_error *err);
