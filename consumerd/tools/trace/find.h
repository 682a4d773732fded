/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the traces under a path. Names that begin with a dot are passed over, and so are links to
 * folders. What is reached twice counts once. */
#pragma once

#include "consumerd/tools/trace/reading.h"

/* Starts as zeros. */
struct nd_found {
	ND_LIST(char *) folders;    /* each has a metadata file */
	ND_LIST(char *) recordings; /* files, and the work folders of unfinished chunks */
	void *seen;		    /* for tsearch */
};

void nd_find_traces(struct nd_found *found, struct nd_reading *reading, const char *path);
void nd_found_deinit(struct nd_found *found);
