/* SPDX-License-Identifier: GPL-2.0-only */
/* A remote that is a folder of this machine. rclone neither flushes what it writes there nor keeps
 * its permissions, so we do. For any other remote these calls do nothing. */
#pragma once

#include "consumerd/archive/contents.h"
#include "consumerd/archive/rclone.h"

struct nd_destination {
	enum {
		ND_DESTINATION_ELSEWHERE,
		ND_DESTINATION_FOLDER,	/* the files lie in `path` as they are */
		ND_DESTINATION_WRAPPED, /* somewhere below it, encrypted for example */
	} kind;
	struct nd_path_text path;
};

/* Follows `remote` through rclone's configuration. After a failure it counts as elsewhere. */
int nd_destination_find(struct nd_destination *destination, const struct nd_rclone *rclone,
			const char *remote, struct nd_error *err);

/* An upload of a folder onto itself would pass every check, and then be deleted. */
bool nd_destination_is(const struct nd_destination *destination, int folder);

/* Closes the folder to other users while its files have rclone's permissions. */
void nd_destination_prepare(const struct nd_destination *destination);

/* Gives the files their originals' owners and permissions, and makes them outlast a power cut. */
int nd_destination_finish(const struct nd_destination *destination,
			  const struct nd_contents *contents, struct nd_error *err);
