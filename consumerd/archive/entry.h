/* SPDX-License-Identifier: GPL-2.0-only */
/* One folder that waits to be uploaded. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct nd_archive_entry {
	const char *folder; /* absolute and without links, as it was when it was finished */
	const char *name;   /* on the remote */
	uid_t uid;	    /* whose access to the files counts */
	gid_t gid;
	bool snapshot;
	bool rotated;		 /* its session daemon has yet to move it into "archives" */
	uint64_t chunk, created; /* the chunk's id and start, which name it there */

	/* The archive fills these in. */
	uint64_t queued;      /* Unix seconds */
	uint64_t file_system; /* see nd_file_system_at */
	bool keep_local;
	const char *to, *config_path;
};
