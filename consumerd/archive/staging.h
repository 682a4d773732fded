/* SPDX-License-Identifier: GPL-2.0-only */
/* What rclone gets instead of a user's folder: a private tree of links to /proc/self/fd, for files
 * that were opened as that user. rclone runs as this process's user, who has the store's keys, and
 * yet can be led to no other file. */
#pragma once

#include "common/temporary.h"
#include "consumerd/archive/contents.h"

enum {
	ND_STAGING_MAX_FILES = 256 /* each holds a descriptor */
};

struct nd_staging {
	struct nd_temporary temporary;
	struct nd_path_text path; /* within that */
	size_t count;
	/* In ascending order of descriptors, as nd_rclone_call wants them. */
	int descriptors[ND_STAGING_MAX_FILES];
	const struct nd_content_file *files[ND_STAGING_MAX_FILES];
};

/* Stages as many files as fit, from number `first` on, in a temporary folder in `place`. Needs
 * nd_staging_deinit either way. */
int nd_staging_init(struct nd_staging *staging, const char *place, struct nd_contents *contents,
		    size_t first, struct nd_error *err);
void nd_staging_deinit(struct nd_staging *staging);
