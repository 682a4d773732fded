/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/archive.h"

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

struct archived_chunk {
	struct nd_trace_chunk base;
	struct nd_trace_chunk *inner;
	struct nd_archive *archive;
	int directory; /* follows the session daemon's renames */

	struct nd_archive_entry entry;
	char session[48]; /* daemon UUID prefix and session id */
	char chunk[NAME_MAX + 1];
	const char *domain;

	enum nd_close_action action;
	struct nd_loop *home;
	struct nd_task inner_finished, queued, *finished;
	pthread_t enqueuer;
};

static void describe(struct archived_chunk *chunk, const struct nd_chunk_request *request)
{
	const struct nd_chunk_facts *facts = &request->chunk;
	const uint8_t *daemon = facts->origin;
	const time_t created = (time_t)facts->created;
	struct tm utc = {0};
	char begin[32];

	chunk->entry = (struct nd_archive_entry){
		.uid = request->uid,
		.gid = request->gid,
		.snapshot = *facts->name,
		.chunk = facts->id,
		.created = facts->created,
	};
	chunk->domain = facts->domain;
	snprintf(chunk->session, sizeof(chunk->session), "%02x%02x%02x%02x%02x%02x-%" PRIu64,
		 daemon[0], daemon[1], daemon[2], daemon[3], daemon[4], daemon[5], facts->session);

	gmtime_r(&created, &utc);
	strftime(begin, sizeof(begin), "%Y%m%dT%H%M%SZ", &utc);
	if (*facts->name)
		snprintf(chunk->chunk, sizeof(chunk->chunk), "%s", facts->name);
	else
		snprintf(chunk->chunk, sizeof(chunk->chunk), "%s-%" PRIu64, begin, facts->id);
	for (char *slash; (slash = strchr(chunk->chunk, '/'));)
		*slash = '_';
}

/* A consumer is not told its session's name, but the output folder usually has it. */
static int queue_folder(const struct archived_chunk *chunk, const char *path, struct nd_error *err)
{
	struct nd_archive_entry entry = chunk->entry;
	struct utsname machine;
	char name[PATH_MAX];

	entry.folder = path;
	entry.name = name;
	entry.rotated = chunk->action == ND_CHUNK_ROTATED;

	const struct nd_path_text output = nd_chunk_output(&entry);
	uname(&machine);
	snprintf(name, sizeof(name), "%s/%.*s-%s/%s/%s",
		 nd_is_host_name(machine.nodename) ? machine.nodename : "unnamed", MAX_LABEL,
		 basename(output.text), chunk->session, chunk->chunk, chunk->domain);
	return nd_archive_add_entry(chunk->archive, &entry, err);
}

static void queue_unless_deleted(const struct archived_chunk *chunk)
{
	const struct nd_path_text path = nd_directory_path(chunk->directory);
	struct nd_error err;
	struct stat status;

	if (fstat(chunk->directory, &status) == 0 && status.st_nlink == 0)
		return;
	if (*path.text != '/')
		nd_log_warning("not archiving chunk %s: its path is unknown", chunk->chunk);
	else if (queue_folder(chunk, path.text, &err) < 0)
		nd_log_warning("archiving %s will not survive a restart: %s", path.text, err.text);
}

static void free_chunk(struct archived_chunk *chunk)
{
	nd_closep(&chunk->directory);
	free(chunk);
}

static void finish(struct archived_chunk *chunk)
{
	nd_loop_post(chunk->home, chunk->finished);
	free_chunk(chunk);
}

static void *run_enqueue(void *argument)
{
	struct archived_chunk *chunk = argument;

	queue_unless_deleted(chunk);
	nd_loop_post(chunk->home, &chunk->queued);
	return NULL;
}

static void queued(struct nd_task *task)
{
	struct archived_chunk *chunk = ND_CONTAINER_OF(task, struct archived_chunk, queued);

	pthread_join(chunk->enqueuer, NULL);
	finish(chunk);
}

/* Queueing calls fsync. This thread answers a session daemon, so another thread does that. */
static void inner_finished(struct nd_task *task)
{
	struct archived_chunk *chunk = ND_CONTAINER_OF(task, struct archived_chunk, inner_finished);
	struct nd_error err;

	if (chunk->action == ND_CHUNK_ERASED) {
		finish(chunk);
	} else if (nd_thread_start(&chunk->enqueuer, "nd-enqueue", run_enqueue, chunk, &err) < 0) {
		queue_unless_deleted(chunk);
		finish(chunk);
	}
}

static int make_sink(struct nd_trace_chunk *base, const struct nd_sink_request *request,
		     struct nd_sink **sink, struct nd_error *err)
{
	struct nd_trace_chunk *inner = ND_CONTAINER_OF(base, struct archived_chunk, base)->inner;

	return inner->ops->make_sink(inner, request, sink, err);
}

static void close_chunk(struct nd_trace_chunk *base, struct nd_chunk_end end, struct nd_loop *home,
			struct nd_task *finished)
{
	struct archived_chunk *chunk = ND_CONTAINER_OF(base, struct archived_chunk, base);

	chunk->action = end.action;
	chunk->home = home;
	chunk->finished = finished;
	chunk->inner->ops->close(chunk->inner, end, home, &chunk->inner_finished);
}

int nd_archived_chunk_new(struct nd_archive *archive, struct nd_output *files,
			  const struct nd_chunk_request *request, struct nd_trace_chunk **result,
			  struct nd_error *err)
{
	static const struct nd_trace_chunk_ops ops = {.make_sink = make_sink, .close = close_chunk};
	ND_CLEANUP(nd_closep) int directory = fcntl(request->directory, F_DUPFD_CLOEXEC, 0);
	struct archived_chunk *chunk = directory < 0 ? NULL : malloc(sizeof(*chunk));

	if (!chunk) {
		nd_fail(err, -errno, "taking on a trace's folder");
		close(request->directory);
		return err->code;
	}
	*chunk = (struct archived_chunk){
		.base.ops = &ops,
		.archive = archive,
		.directory = nd_take_fd(&directory),
		.inner_finished.run = inner_finished,
		.queued.run = queued,
	};
	describe(chunk, request);
	if (files->make(files, request, &chunk->inner, err) < 0) {
		free_chunk(chunk);
		return err->code;
	}
	nd_archive_note_reuse(archive, nd_directory_path(chunk->directory).text);
	*result = &chunk->base;
	return 0;
}
