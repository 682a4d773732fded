/* SPDX-License-Identifier: GPL-2.0-only */
/* One try at one entry: find its folder, transfer all of it, and only then delete. */
#pragma once

#include "config/config.h"
#include "consumerd/archive/backlog.h"
#include "consumerd/archive/rclone.h"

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
		ND_UPLOAD_TAKEN,     /* another process is at it */
		ND_UPLOAD_FAILED,
	} outcome;
	uint64_t bytes;
	struct nd_error error; /* -EREMOTEIO if rclone failed */
};

/* Takes the entry out of the queue if it is done or dropped. */
struct nd_upload nd_upload(struct nd_uploader *uploader, const struct nd_archive_job *job);
