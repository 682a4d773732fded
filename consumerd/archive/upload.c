/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/upload.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/archive/chunk_paths.h"
#include "consumerd/archive/destination.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <time.h>

enum {
	/* A session daemon that has died never moves a rotated chunk. */
	RENAME_TIMEOUT_SECONDS = 60,
	MOUNT_TIMEOUT_SECONDS = 7 * 24 * 3600,
};

static bool is_older_than(const struct nd_archive_entry *entry, long long seconds)
{
	return llabs((long long)time(NULL) - (long long)entry->queued) > seconds;
}

/* A missing folder may only be on a disk that is not mounted. */
static bool is_gone_for_good(const struct nd_archive_entry *entry)
{
	return nd_file_system_at(entry->folder) == entry->file_system ||
	       is_older_than(entry, MOUNT_TIMEOUT_SECONDS);
}

static bool looks_like_partial_upload(const struct nd_contents *contents)
{
	for (size_t i = 0; i < contents->count; i++)
		if (fnmatch(ND_PARTIAL_UPLOADS, basename(contents->files[i].path), 0) == 0)
			return true;
	return false;
}

static int transfer_all(const struct nd_uploader *uploader, const struct nd_archive_job *job,
			struct nd_contents *contents, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *remote = nd_remote_path(uploader->settings->to, job->entry.name);
	struct nd_destination destination;
	struct nd_error find_error;

	if (!remote)
		return nd_fail(err, -ENOMEM, "naming it");
	if (contents->count == 0)
		return 0;

	/* Report a failure here last: the upload will probably fail too, with a clearer reason. */
	int found = nd_destination_find(&destination, &uploader->rclone, remote, &find_error);
	if (nd_destination_is(&destination, contents->folder))
		return nd_reject(err, -EINVAL, "'to' leads back to that folder");
	for (size_t first = 0; first < contents->count; first += ND_STAGING_MAX_FILES) {
		ND_CLEANUP(nd_staging_deinit) struct nd_staging staging;
		bool delete_partials = first == 0 && !looks_like_partial_upload(contents);

		if (nd_staging_init(&staging, uploader->settings->queue, contents, first, err) < 0)
			return err->code;
		if (job->reused)
			return nd_fail(err, -EBUSY, "opening its files");
		if (first == 0)
			nd_destination_prepare(&destination);
		if (nd_transfer(&uploader->rclone, &staging, remote, delete_partials, err) < 0)
			return err->code;
	}
	if (found < 0) {
		*err = find_error;
		return found;
	}
	if (nd_destination_finish(&destination, contents, err) < 0)
		return err->code;
	return nd_contents_check_unchanged(contents, err);
}

static void finish_upload(const struct nd_uploader *uploader, const struct nd_archive_job *job,
			  struct nd_contents *contents, struct nd_upload *upload)
{
	const char *path = contents->path.text;
	bool keep = uploader->settings->keep_local || job->entry.keep_local || job->reused;
	struct nd_error err;

	for (size_t i = 0; i < contents->count; i++)
		upload->bytes += (uint64_t)contents->files[i].status.st_size;
	if (contents->strays > 0)
		nd_log_warning("archiving %s: left out %zu that %s neither files nor routed links",
			       path, contents->strays, contents->strays == 1 ? "is" : "are");
	if (!keep && nd_contents_delete(contents, &err) < 0)
		nd_log_warning("%s is archived, but some of it stays: %s", path, err.text);
	if (contents->count > 0)
		nd_log_info("archived %s as %s (%s)", path, job->entry.name,
			    nd_size_format(upload->bytes).text);
}

static enum nd_upload_outcome try_entry(struct nd_uploader *uploader,
					const struct nd_archive_job *job, struct nd_upload *upload)
{
	const struct nd_archive_entry *entry = &job->entry;
	ND_CLEANUP(nd_contents_deinit) struct nd_contents contents;
	struct nd_error *err = &upload->error;
	int r = nd_contents_init(&contents, entry, err);

	if (job->reused) {
		nd_log_warning("%s was not archived before another session began to write to it; "
			       "what remains of it goes with that session",
			       entry->folder);
		return ND_UPLOAD_DROPPED;
	}
	if (r == -ENOENT && is_gone_for_good(entry)) {
		nd_log_warning("%s was deleted or moved before it was archived", entry->folder);
		return ND_UPLOAD_DROPPED;
	}
	if (r == 0 && entry->rotated && !nd_chunk_is_in_archives(contents.path.text) &&
	    !uploader->stopping && !is_older_than(entry, RENAME_TIMEOUT_SECONDS))
		return ND_UPLOAD_TOO_EARLY;
	if (r < 0 || nd_contents_list(&contents, err) < 0 ||
	    transfer_all(uploader, job, &contents, err) < 0) {
		nd_wrap(err, "archiving %s", r < 0 ? entry->folder : contents.path.text);
		return ND_UPLOAD_FAILED;
	}
	finish_upload(uploader, job, &contents, upload);
	return contents.count > 0 ? ND_UPLOAD_DONE : ND_UPLOAD_DROPPED;
}

struct nd_upload nd_upload(struct nd_uploader *uploader, const struct nd_archive_job *job)
{
	struct nd_upload upload = {.outcome = ND_UPLOAD_FAILED};
	ND_CLEANUP(nd_closep) int claim = nd_queue_claim(uploader->queue, &job->id, &upload.error);

	if (claim == -EAGAIN)
		upload.outcome = ND_UPLOAD_TAKEN;
	else if (claim == -ENOENT && job->durable)
		upload.outcome = ND_UPLOAD_DROPPED;
	else if (claim >= 0 || claim == -ENOENT)
		upload.outcome = try_entry(uploader, job, &upload);
	else
		nd_wrap(&upload.error, "archiving %s", job->entry.folder);

	if (claim >= 0 && (upload.outcome == ND_UPLOAD_DONE || upload.outcome == ND_UPLOAD_DROPPED))
		nd_queue_remove(uploader->queue, &job->id);
	return upload;
}
