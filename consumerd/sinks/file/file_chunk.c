/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/file_chunk.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/log.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/sinks/file/dat_folder.h"
#include "consumerd/sinks/file/file_sink.h"

#include <errno.h>
#include <libmount.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct file_folder {
	struct nd_folder folder;
	struct nd_routes *routes;
	struct nd_file_home home;
	struct nd_file_series *series; /* every one ever made, for erasing */
	atomic_uint users;	       /* its sinks, and its maker until `close` */

	bool erase, of_ftrace;
	struct nd_lane *lane;
	struct nd_job last_job;
	struct nd_loop *closer;
	struct nd_task *finished;
};

static void erase_series(struct nd_file_series *series)
{
	struct nd_error err;

	for (; series; series = series->sequel)
		if (nd_file_series_remove(series, &err) < 0)
			nd_file_series_log(series, LOG_ERR, "clearing it: %s", err.text);
}

/* Readers fail at the first event that has no metadata. Its stream may have ended long before the
 * metadata was given up. */
static void cut_undescribed_streams(struct file_folder *folder)
{
	for (const struct nd_file_series *text = folder->series; text; text = text->next)
		for (struct nd_file_series *stream = folder->series; stream && text->lacks_metadata;
		     stream = stream->next)
			if (stream->has_sidecars &&
			    strcmp(stream->route.directory, text->route.directory) == 0)
				nd_file_series_mark_cut(stream);
}

static void release_files(struct nd_job *job)
{
	struct file_folder *folder = ND_CONTAINER_OF(job, struct file_folder, last_job);
	struct nd_error err;

	if (!folder->erase)
		cut_undescribed_streams(folder);
	while (folder->series) {
		struct nd_file_series *series = folder->series;

		folder->series = series->next;
		nd_metadata_copier_deinit(&series->copier);
		if (folder->erase)
			erase_series(series);
		nd_file_series_free(series);
	}
	if (folder->of_ftrace && nd_dat_folder_finish(folder->home.directory, &err) < 0)
		nd_log_error("%s is unfinished, until `numadrain recover`: %s", folder->home.label,
			     err.text);
	nd_closep(&folder->home.directory);
}

static void free_folder(struct file_folder *folder)
{
	nd_closep(&folder->home.directory);
	nd_identity_deinit(&folder->home.owner);
	free(folder->home.label);
	free(folder->home.mount_point);
	free(folder);
}

static void files_released(struct nd_task *task)
{
	struct file_folder *folder = ND_CONTAINER_OF(task, struct file_folder, last_job.done);

	nd_loop_post(folder->closer, folder->finished);
	free_folder(folder);
}

static void let_go(struct file_folder *folder)
{
	if (atomic_fetch_sub(&folder->users, 1) == 1)
		nd_lane_run(folder->lane, &folder->last_job, folder->closer);
}

static void sink_gone(struct nd_file_series *series)
{
	let_go(ND_CONTAINER_OF(series->route.home, struct file_folder, home));
}

static void metadata_copied(const struct nd_route *route)
{
	let_go(ND_CONTAINER_OF(route->home, struct file_folder, home));
}

static void metadata_grew(struct nd_file_series *series)
{
	struct file_folder *folder = ND_CONTAINER_OF(series->route.home, struct file_folder, home);

	if (!nd_routes_have_disks(folder->routes))
		return;
	atomic_fetch_add(&folder->users, 1);
	nd_metadata_copier_run(&series->copier, &series->route, metadata_copied);
}

static int make_sink(struct nd_folder *base, const struct nd_sink_request *request,
		     struct nd_sink **sink, struct nd_error *err)
{
	struct file_folder *folder = ND_CONTAINER_OF(base, struct file_folder, folder);
	struct nd_disk_choice disk = {0};
	struct nd_file_place place = {
		.routes = request->content == ND_CONTENT_METADATA ? NULL : folder->routes,
		.routes_generation = folder->routes->generation,
		.drain = request->drain,
		.cpu = request->cpu,
		.disk_shift = request->disk_shift,
		.grew = request->content == ND_CONTENT_METADATA ? metadata_grew : NULL,
		.gone = sink_gone,
	};

	if (place.routes)
		nd_routes_choose(place.routes, place.cpu, place.disk_shift, &disk);
	place.device = disk.device;
	if (nd_file_lane(request->drain, &folder->home, &disk, &place.lane, err) < 0)
		return err->code;

	ND_CLEANUP(nd_freep)
	struct nd_file_series *series = nd_file_series_new(&folder->home, disk.path, request);
	*sink = series ? nd_file_sink_new(series, &place, request) : NULL;
	if (!*sink)
		return nd_fail(err, -ENOMEM, "preparing %s", request->name);

	series->next = folder->series;
	folder->series = ND_TAKE(series);
	atomic_fetch_add(&folder->users, 1);
	return 0;
}

static void close_folder(struct nd_folder *base, struct nd_folder_end end, struct nd_loop *home,
			 struct nd_task *finished)
{
	struct file_folder *folder = ND_CONTAINER_OF(base, struct file_folder, folder);

	folder->erase = end.fate == ND_FATE_ERASED;
	folder->closer = home;
	folder->finished = finished;
	let_go(folder);
}

static int set_up(struct file_folder *folder, struct nd_engine *engine,
		  const struct nd_folder_request *request, struct nd_error *err)
{
	struct stat status;

	if (fstat(folder->home.directory, &status) < 0)
		return nd_fail(err, -errno, "examining the trace's folder");
	if (!S_ISDIR(status.st_mode))
		return nd_fail(err, -ENOTDIR, "examining the trace's folder");
	folder->home.device = status.st_dev;
	folder->home.chunk = request->chunk.id;
	folder->home.label = strdup(nd_directory_path(folder->home.directory).text);
	if (folder->home.label)
		folder->home.mount_point =
			mnt_get_mountpoint(folder->home.label) ?: strdup(folder->home.label);
	if (!folder->home.mount_point)
		return nd_fail(err, -ENOMEM, "examining the trace's folder");
	snprintf(folder->home.route, sizeof(folder->home.route), "%s", request->identity);
	if (nd_identity_init(&folder->home.owner, request->uid, request->gid, err) < 0)
		return err->code;
	return nd_file_lane(engine->drains[0], &folder->home, &(struct nd_disk_choice){0},
			    &folder->lane, err);
}

int nd_file_folder_new(struct nd_engine *engine, const struct nd_folder_request *request,
		       struct nd_folder **result, struct nd_error *err)
{
	static const struct nd_folder_ops ops = {.make_sink = make_sink, .close = close_folder};
	struct file_folder *folder = malloc(sizeof(*folder));

	if (!folder) {
		close(request->directory);
		return nd_fail(err, -ENOMEM, "taking on a trace's folder");
	}
	*folder = (struct file_folder){
		.folder.ops = &ops,
		.routes = &engine->routes,
		.home.directory = request->directory,
		.users = 1,
		.of_ftrace = strcmp(request->chunk.domain ?: "", ND_FTRACE_DOMAIN) == 0,
		.last_job = {.work = release_files, .done.run = files_released},
	};
	if (set_up(folder, engine, request, err) < 0) {
		free_folder(folder);
		return err->code;
	}
	*result = &folder->folder;
	return 0;
}
