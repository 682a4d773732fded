/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/file_chunk.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/list.h"
#include "common/log.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/sinks/file/dat_folder.h"
#include "consumerd/sinks/file/file_sink.h"

#include <errno.h>
#include <libmount.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct file_chunk {
	struct nd_trace_chunk base;
	struct nd_routes *routes;
	struct nd_file_home home;
	struct nd_file_series *series; /* every one ever made, for erasing */
	struct nd_slot_parent kept;
	struct nd_series_slot **earlier; /* series that earlier engines made, oldest first */
	size_t earlier_count;
	atomic_uint users; /* its sinks, and its creator until `close` */

	bool erase, of_ftrace;
	struct nd_disk_queue *disk_queue;
	struct nd_job last_job;
	struct nd_loop *closer;
	struct nd_task *finished;
};

static void erase_series(struct nd_file_series *series)
{
	struct nd_error err;

	for (; series; series = series->sibling)
		if (nd_file_series_remove(series, &err) < 0)
			nd_file_series_log(series, LOG_ERR, "clearing it: %s", err.text);
}

/* Readers fail at the first event that has no metadata. That event's stream may have ended long
 * before the metadata was given up. */
static void cut_undescribed_streams(struct file_chunk *chunk)
{
	for (const struct nd_file_series *metadata = chunk->series; metadata;
	     metadata = metadata->next)
		for (struct nd_file_series *stream = chunk->series;
		     stream && metadata->lacks_metadata; stream = stream->next)
			if (stream->has_sidecars &&
			    strcmp(stream->route.directory, metadata->route.directory) == 0)
				nd_file_series_mark_cut(stream);
}

static void release_files(struct nd_job *job)
{
	struct file_chunk *chunk = ND_CONTAINER_OF(job, struct file_chunk, last_job);
	struct nd_error err;

	if (!chunk->erase)
		cut_undescribed_streams(chunk);
	for (size_t i = 0; i < chunk->earlier_count; i++) {
		if (chunk->erase)
			nd_file_series_remove_kept(&chunk->home, chunk->earlier[i]);
		nd_slot_free(chunk->earlier[i]);
	}
	while (chunk->series) {
		struct nd_file_series *series = chunk->series;

		chunk->series = series->next;
		nd_metadata_copier_deinit(&series->copier);
		if (chunk->erase)
			erase_series(series);
		if (!series->is_adopted)
			nd_slot_free(series->slot);
		nd_file_series_free(series);
	}
	if (chunk->of_ftrace && nd_dat_folder_finish(chunk->home.directory, &err) < 0)
		nd_log_error("%s is unfinished, until `numadrain recover`: %s", chunk->home.label,
			     err.text);
	nd_closep(&chunk->home.directory);
}

static void free_chunk(struct file_chunk *chunk)
{
	nd_closep(&chunk->home.directory);
	nd_identity_deinit(&chunk->home.owner);
	free((void *)chunk->earlier);
	free(chunk->home.label);
	free(chunk->home.mount_point);
	free(chunk);
}

static void files_released(struct nd_task *task)
{
	struct file_chunk *chunk = ND_CONTAINER_OF(task, struct file_chunk, last_job.done);

	nd_loop_post(chunk->closer, chunk->finished);
	free_chunk(chunk);
}

static void unref_chunk(struct file_chunk *chunk)
{
	if (atomic_fetch_sub(&chunk->users, 1) == 1)
		nd_disk_queue_run(chunk->disk_queue, &chunk->last_job, chunk->closer);
}

static void sink_gone(struct nd_file_series *series)
{
	unref_chunk(ND_CONTAINER_OF(series->route.home, struct file_chunk, home));
}

static void metadata_copied(const struct nd_route *route)
{
	unref_chunk(ND_CONTAINER_OF(route->home, struct file_chunk, home));
}

static void metadata_grew(struct nd_file_series *series)
{
	struct file_chunk *chunk = ND_CONTAINER_OF(series->route.home, struct file_chunk, home);

	if (!nd_routes_have_disks(chunk->routes))
		return;
	atomic_fetch_add(&chunk->users, 1);
	nd_metadata_copier_run(&series->copier, &series->route, metadata_copied);
}

static int by_id(const void *id, const void *slot)
{
	return ND_COMPARE(*(const uint64_t *)id, nd_slot_as_parent(*(void *const *)slot).id);
}

/* Without memory for the slot, only a `clear` after a restart would miss the files. */
static void keep_series(struct file_chunk *chunk, struct nd_file_series *series, uint64_t *id)
{
	struct nd_series_slot **found =
		chunk->earlier ? (struct nd_series_slot **)bsearch(id, (void *)chunk->earlier,
								   chunk->earlier_count,
								   sizeof(void *), by_id)
			       : NULL;

	series->is_adopted = found;
	if (found)
		series->slot = *found;
	else if (nd_file_series_keep(series, chunk->kept))
		*id = nd_slot_as_parent(series->slot).id;
}

static int list_earlier_series(struct file_chunk *chunk, struct nd_error *err)
{
	size_t count = 0;

	for (void *slot = NULL; (slot = nd_slot_next(chunk->kept, ND_SLOT_FILE_SERIES, slot));)
		count++;
	if (count > 0 &&
	    !(chunk->earlier = (struct nd_series_slot **)calloc(count, sizeof(void *))))
		return nd_fail(err, -ENOMEM, "listing the trace's files");
	for (void *slot = NULL; chunk->earlier_count < count; chunk->earlier_count++)
		chunk->earlier[chunk->earlier_count] = slot =
			nd_slot_next(chunk->kept, ND_SLOT_FILE_SERIES, slot);
	return 0;
}

static int make_sink(struct nd_trace_chunk *base, const struct nd_sink_request *request,
		     struct nd_sink **sink, struct nd_error *err)
{
	struct file_chunk *chunk = ND_CONTAINER_OF(base, struct file_chunk, base);
	struct nd_disk_choice disk = {0};
	struct nd_file_place place = {
		.routes = request->content == ND_CONTENT_METADATA ? NULL : chunk->routes,
		.routes_generation = chunk->routes->generation,
		.drain = request->drain,
		.cpu = request->cpu,
		.disk_shift = request->disk_shift,
		.grew = request->content == ND_CONTENT_METADATA ? metadata_grew : NULL,
		.gone = sink_gone,
	};

	if (place.routes)
		nd_routes_choose(place.routes, place.cpu, place.disk_shift, &disk);
	place.device = disk.device;
	if (nd_file_disk_queue(request->drain, &chunk->home, &disk, &place.disk_queue, err) < 0)
		return err->code;

	ND_CLEANUP(nd_freep)
	struct nd_file_series *series = nd_file_series_new(&chunk->home, disk.path, request);
	*sink = series ? nd_file_sink_new(series, &place, request) : NULL;
	if (!*sink)
		return nd_fail(err, -ENOMEM, "preparing %s", request->name);

	if (request->kept.state)
		keep_series(chunk, series, nd_file_sink_series_id(*sink));
	series->next = chunk->series;
	chunk->series = ND_TAKE(series);
	atomic_fetch_add(&chunk->users, 1);
	return 0;
}

static void close_chunk(struct nd_trace_chunk *base, struct nd_chunk_end end, struct nd_loop *home,
			struct nd_task *finished)
{
	struct file_chunk *chunk = ND_CONTAINER_OF(base, struct file_chunk, base);

	chunk->erase = end.action == ND_CHUNK_ERASED;
	chunk->closer = home;
	chunk->finished = finished;
	unref_chunk(chunk);
}

static int set_up(struct file_chunk *chunk, struct nd_engine *engine,
		  const struct nd_chunk_request *request, struct nd_error *err)
{
	struct stat status;

	if (fstat(chunk->home.directory, &status) < 0)
		return nd_fail(err, -errno, "examining the trace's folder");
	if (!S_ISDIR(status.st_mode))
		return nd_fail(err, -ENOTDIR, "examining the trace's folder");
	chunk->home.device = status.st_dev;
	chunk->home.chunk = request->chunk.id;
	chunk->home.label = strdup(nd_directory_path(chunk->home.directory).text);
	if (chunk->home.label)
		chunk->home.mount_point =
			mnt_get_mountpoint(chunk->home.label) ?: strdup(chunk->home.label);
	if (!chunk->home.mount_point)
		return nd_fail(err, -ENOMEM, "examining the trace's folder");
	snprintf(chunk->home.route, sizeof(chunk->home.route), "%s", request->identity);
	if (nd_identity_init(&chunk->home.owner, request->uid, request->gid, err) < 0 ||
	    list_earlier_series(chunk, err) < 0)
		return err->code;
	return nd_file_disk_queue(engine->drains[0], &chunk->home, &(struct nd_disk_choice){0},
				  &chunk->disk_queue, err);
}

int nd_file_chunk_new(struct nd_engine *engine, const struct nd_chunk_request *request,
		      struct nd_trace_chunk **result, struct nd_error *err)
{
	static const struct nd_trace_chunk_ops ops = {.make_sink = make_sink, .close = close_chunk};
	struct file_chunk *chunk = malloc(sizeof(*chunk));

	if (!chunk) {
		close(request->directory);
		return nd_fail(err, -ENOMEM, "taking on a trace's folder");
	}
	*chunk = (struct file_chunk){
		.base.ops = &ops,
		.routes = &engine->routes,
		.home.directory = request->directory,
		.kept = request->kept,
		.users = 1,
		.of_ftrace = strcmp(request->chunk.domain ?: "", ND_FTRACE_DOMAIN) == 0,
		.last_job = {.work = release_files, .done.run = files_released},
	};
	if (set_up(chunk, engine, request, err) < 0) {
		free_chunk(chunk);
		return err->code;
	}
	*result = &chunk->base;
	return 0;
}
