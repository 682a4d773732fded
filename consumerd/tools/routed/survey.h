/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the routed folders on a disk. */
#pragma once

#include "consumerd/sinks/file/routing/origin.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct nd_routed_folder {
	STAILQ_ENTRY(nd_routed_folder) link;
	char *path;
	const char *name;	  /* "<uid>/.../<domain>"; points into `path` */
	struct nd_origin *origin; /* NULL if `keep_reason` is set */
	char *session;		  /* its name in the metadata, or NULL */
	uint64_t bytes;		  /* in its stream files */
	bool in_use;		  /* being recorded */
	char *keep_reason;	  /* why it could not be inspected, or NULL */
	bool gone;		  /* its trace no longer exists */
};

STAILQ_HEAD(nd_routed_folders, nd_routed_folder);

/* Appends this user's folders, or for root everyone's. Skips whatever does not fit the layout. Free
 * the list even if this fails. */
int nd_survey_disk(int disk, const char *path, struct nd_routed_folders *folders,
		   struct nd_error *err);
void nd_routed_folders_free(struct nd_routed_folders *folders);
