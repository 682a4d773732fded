/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/archived_chunk.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/thread.h"
#include "consumerd/archive/chunk_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

enum {
	MAX_LABEL = 72 /* escaped, and with its suffix, it still fits a file's name */
};

struct archived_folder {
	struct nd_folder folder;
	struct nd_folder *inner;
	struct nd_archive *archive;
	int directory; /* follows the session daemon's renames */

	struct nd_archive_entry entry;
	char session[48]; /* sets it apart from every other */
	char chunk[NAME_MAX + 1];
	const char *domain;

	enum nd_fate fate;
	struct nd_loop *home;
	struct nd_task inner_finished, queued, *finished;
	pthread_t clerk;
};

static void describe(struct archived_folder *folder, const struct nd_folder_request *request)
{
	const struct nd_chunk_facts *chunk = &request->chunk;
	const uint8_t *daemon = chunk->origin;
	const time_t created = (time_t)chunk->created;
	struct tm utc = {0};
	char begin[32];

	folder->entry = (struct nd_archive_entry){
		.uid = request->uid,
		.gid = request->gid,
		.snapshot = *chunk->name,
		.chunk = chunk->id,
		.created = chunk->created,
	};
	folder->domain = chunk->domain;
	snprintf(folder->session, sizeof(folder->session), "%02x%02x%02x%02x%02x%02x-%" PRIu64,
		 daemon[0], daemon[1], daemon[2], daemon[3], daemon[4], daemon[5], chunk->session);

	gmtime_r(&created, &utc);
	strftime(begin, sizeof(begin), "%Y%m%dT%H%M%SZ", &utc);
	if (*chunk->name)
		snprintf(folder->chunk, sizeof(folder->chunk), "%s", chunk->name);
	else
		snprintf(folder->chunk, sizeof(folder->chunk), "%s-%" PRIu64, begin, chunk->id);
	for (char *slash; (slash = strchr(folder->chunk, '/'));)
		*slash = '_';
}

/* A consumer is not told its session's name, but the output folder usually has it. */
static int queue_folder(const struct archived_folder *folder, const char *path,
			struct nd_error *err)
{
	struct nd_archive_entry entry = folder->entry;
	struct utsname machine;
	char name[PATH_MAX];

	entry.folder = path;
	entry.name = name;
	entry.rotated = folder->fate == ND_FATE_ROTATED;

	const struct nd_path_text output = nd_chunk_output(&entry);
	uname(&machine);
	snprintf(name, sizeof(name), "%s/%.*s-%s/%s/%s",
		 nd_is_host_name(machine.nodename) ? machine.nodename : "unnamed", MAX_LABEL,
		 basename(output.text), folder->session, folder->chunk, folder->domain);
	return nd_archive_add_entry(folder->archive, &entry, err);
}

static void queue_unless_deleted(const struct archived_folder *folder)
{
	const struct nd_path_text path = nd_directory_path(folder->directory);
	struct nd_error err;
	struct stat status;

	if (fstat(folder->directory, &status) == 0 && status.st_nlink == 0)
		return;
	if (*path.text != '/')
		nd_log_warning("not archiving chunk %s: its path is unknown", folder->chunk);
	else if (queue_folder(folder, path.text, &err) < 0)
		nd_log_warning("archiving %s will not survive a restart: %s", path.text, err.text);
}

static void free_folder(struct archived_folder *folder)
{
	nd_closep(&folder->directory);
	free(folder);
}

static void finish(struct archived_folder *folder)
{
	nd_loop_post(folder->home, folder->finished);
	free_folder(folder);
}

static void *run_clerk(void *argument)
{
	struct archived_folder *folder = argument;

	queue_unless_deleted(folder);
	nd_loop_post(folder->home, &folder->queued);
	return NULL;
}

static void queued(struct nd_task *task)
{
	struct archived_folder *folder = ND_CONTAINER_OF(task, struct archived_folder, queued);

	pthread_join(folder->clerk, NULL);
	finish(folder);
}

/* This thread answers a session daemon, so another waits for the queue's disk. */
static void inner_finished(struct nd_task *task)
{
	struct archived_folder *folder =
		ND_CONTAINER_OF(task, struct archived_folder, inner_finished);
	struct nd_error err;

	if (folder->fate == ND_FATE_ERASED) {
		finish(folder);
	} else if (nd_thread_start(&folder->clerk, "nd-enqueue", run_clerk, folder, &err) < 0) {
		queue_unless_deleted(folder);
		finish(folder);
	}
}

static int make_sink(struct nd_folder *base, const struct nd_sink_request *request,
		     struct nd_sink **sink, struct nd_error *err)
{
	struct nd_folder *inner = ND_CONTAINER_OF(base, struct archived_folder, folder)->inner;

	return inner->ops->make_sink(inner, request, sink, err);
}

static void close_folder(struct nd_folder *base, struct nd_folder_end end, struct nd_loop *home,
			 struct nd_task *finished)
{
	struct archived_folder *folder = ND_CONTAINER_OF(base, struct archived_folder, folder);

	folder->fate = end.fate;
	folder->home = home;
	folder->finished = finished;
	folder->inner->ops->close(folder->inner, end, home, &folder->inner_finished);
}

int nd_archived_folder_new(struct nd_archive *archive, struct nd_folder_maker *files,
			   const struct nd_folder_request *request, struct nd_folder **result,
			   struct nd_error *err)
{
	static const struct nd_folder_ops ops = {.make_sink = make_sink, .close = close_folder};
	ND_CLEANUP(nd_closep) int directory = fcntl(request->directory, F_DUPFD_CLOEXEC, 0);
	struct archived_folder *folder = directory < 0 ? NULL : malloc(sizeof(*folder));

	if (!folder) {
		nd_fail(err, -errno, "taking on a trace's folder");
		close(request->directory);
		return err->code;
	}
	*folder = (struct archived_folder){
		.folder.ops = &ops,
		.archive = archive,
		.directory = nd_take_fd(&directory),
		.inner_finished.run = inner_finished,
		.queued.run = queued,
	};
	describe(folder, request);
	if (files->make(files, request, &folder->inner, err) < 0) {
		free_folder(folder);
		return err->code;
	}
	nd_archive_note_reuse(archive, nd_directory_path(folder->directory).text);
	*result = &folder->folder;
	return 0;
}
