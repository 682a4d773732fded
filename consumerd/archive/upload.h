/* SPDX-License-Identifier: GPL-2.0-only */
/* One try at one entry: find its folder, transfer all of it, and only then delete. */
#pragma once

#include "config/config.h"
#include "consumerd/archive/backlog.h"
#include "consumerd/archive/rclone.h"
#include "consumerd/archive/staging.h"

#include <limits.h>

struct nd_uploader {
	const struct nd_archive_settings *settings;
	struct nd_rclone rclone;
	int queue;
	atomic_bool stopping;
};

struct nd_upload {
	enum nd_upload_outcome {
		ND_UPLOAD_DONE,
		ND_UPLOAD_DROPPED,   /* there is nothing to upload, or no longer */
		ND_UPLOAD_TOO_EARLY, /* its session daemon has yet to move it */
		ND_UPLOAD_TAKEN,     /* another process is uploading it */
		ND_UPLOAD_FAILED,
	} outcome;
	uint64_t bytes;
	struct nd_error error; /* -EREMOTEIO if rclone failed */
};

/* Takes the entry out of the queue if it is done or dropped. */
struct nd_upload nd_upload(struct nd_uploader *uploader, const struct nd_archive_job *job);

/* transfer.c: makes a remote folder hold staged files, and proves that it does. */

#define ND_PARTIAL_UPLOADS "*.????????.partial"

/* Fails with -EEXIST, and leaves it be, if the remote has other data under one of the names. With
 * `delete_partials`, it deletes ND_PARTIAL_UPLOADS there. */
int nd_transfer(const struct nd_rclone *rclone, const struct nd_staging *staging,
		const char *remote, bool delete_partials, struct nd_error *err);

/* remote_path.c */
enum {
	ND_REMOTE_PATH_MAX = 4 * PATH_MAX
};

/* `name` below `to`, with %XX for the bytes that would not survive as an argument of rclone. The
 * caller frees it; NULL without memory. */
char *nd_remote_path(const char *to, const char *name);
