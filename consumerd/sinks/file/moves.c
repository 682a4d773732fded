/* SPDX-License-Identifier: GPL-2.0-only */
/* Taking a stream to another disk, because its own has failed or a reload has routed it elsewhere,
 * or past the largest file that its disk allows. It goes on in a new file, which readers join to
 * the old one by what its packets say. */
#include "common/cleanup.h"
#include "consumerd/sinks/file/state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>

/* A file that its failed disk will not let us trim, on its way to the new one. */
struct rescue {
	struct nd_job job;
	struct nd_file_sink *sink;
	struct nd_file_series *from, *to;
	uint64_t number, size;
	int fd;
	bool failed;
};

int nd_file_disk_queue(struct nd_drain *drain, const struct nd_file_home *home,
		       const struct nd_disk_choice *disk, struct nd_disk_queue **disk_queue,
		       struct nd_error *err)
{
	/* Indexes and links are written to the trace's folder, which can freeze on its own. */
	const struct nd_disk_queue_key key = {*disk->path ? disk->device : home->device,
					      home->device};

	return nd_drain_disk_queue(drain, key, *disk->path ? disk->path : home->mount_point,
				   disk_queue, err);
}

struct nd_file_series *nd_file_sink_add_series(struct nd_file_sink *sink, unsigned moves,
					       const char *disk)
{
	return nd_file_series_add_sibling(sink->first_series,
					  nd_file_series_name_after(sink->first_series, moves).text,
					  disk);
}

static int begin_move(struct nd_file_sink *sink, const struct nd_disk_choice *disk,
		      struct nd_error *err)
{
	const struct nd_file_home *home = sink->first_series->route.home;

	if (nd_file_disk_queue(sink->place.drain, home, disk, &sink->move.disk_queue, err) < 0)
		return err->code;
	sink->move.series = nd_file_sink_add_series(sink, sink->moves + 1, disk->path);
	sink->move.device = disk->device;
	return sink->move.series ? 0 : nd_fail(err, -ENOMEM, "naming its next file");
}

void nd_file_sink_follow_routes(struct nd_file_sink *sink)
{
	const struct nd_file_place *place = &sink->place;
	const char *present = sink->file.series->route.disk;

	if (!place->routes || sink->move.series)
		return;
	unsigned generation =
		atomic_load_explicit(&place->routes->generation, memory_order_relaxed);
	if (generation == sink->routes_seen && sink->owed_move != ND_MOVE_DUE_AGAIN)
		return;

	bool was_refused = sink->owed_move != ND_MOVE_NOT_OWED;
	sink->routes_seen = generation;
	sink->owed_move = ND_MOVE_NOT_OWED;
	if (nd_routes_allow(place->routes, place->cpu, present, place->device))
		return;

	struct nd_disk_choice disk;
	struct nd_error err;
	nd_routes_choose(place->routes, place->cpu, place->disk_shift, &disk);
	/* When all have failed, this one is as likely to recover as any. */
	if (strcmp(disk.path, present ?: "") == 0 ||
	    nd_routes_has_failed(place->routes, disk.device))
		return;
	if (begin_move(sink, &disk, &err) == 0)
		return;
	sink->owed_move = ND_MOVE_REFUSED;
	if (!was_refused)
		nd_file_series_log(sink->first_series, LOG_WARNING, "it cannot move yet: %s",
				   err.text);
}

void nd_file_sink_note_disk_failure(struct nd_file_sink *sink)
{
	const char *disk = sink->file.series->route.disk;

	if (!disk || !sink->place.routes)
		return;
	if (nd_routes_note_failure(sink->place.routes, sink->place.device))
		nd_log_warning(
			"%s has failed: until a reload, its streams go to other disks if there are any",
			disk);
	nd_file_sink_follow_routes(sink);
}

bool nd_file_sink_outgrow_file(struct nd_file_sink *sink)
{
	const char *disk = sink->file.series->route.disk ?: "";

	if (!sink->move.series && sink->first_series->has_sidecars && sink->stored > 0 &&
	    sink->partial == 0)
		sink->move =
			(struct nd_file_move){nd_file_sink_add_series(sink, sink->moves + 1, disk),
					      sink->place.disk_queue, sink->place.device};
	return sink->move.series;
}

void nd_file_sink_complete_move(struct nd_file_sink *sink)
{
	struct nd_file_series *series = ND_TAKE(sink->move.series);

	nd_file_series_log(sink->file.series, LOG_INFO, "it goes on as %s, in %s", series->name,
			   series->route.disk ?: "its trace's folder");
	sink->file.series = series;
	sink->place.disk_queue = sink->move.disk_queue;
	sink->place.device = sink->move.device;
	sink->sink.path = nd_disk_queue_path(sink->place.disk_queue);
	sink->moves++;
	nd_file_sink_note(sink, ND_FILE_MAY_RETRY);
}

static int copy_whole_packets(const struct rescue *rescue, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int copy = -1;
	int no_index;

	if (nd_file_series_create(rescue->to, rescue->number, &copy, &no_index, err) < 0)
		return err->code;
	for (off_t done = 0; (uint64_t)done < rescue->size;) {
		ssize_t copied = sendfile(copy, rescue->fd, &done, rescue->size - (uint64_t)done);

		if (copied <= 0)
			return nd_fail(err, copied < 0 ? -errno : -ENODATA, "copying it");
	}
	return 0;
}

/* One bad file would make readers refuse the whole trace. */
static void run_rescue(struct nd_job *job)
{
	struct rescue *rescue = ND_CONTAINER_OF(job, struct rescue, job);
	struct nd_error err;

	fcntl(rescue->fd, F_SETFL, 0);
	rescue->failed = copy_whole_packets(rescue, &err) < 0;
	close(rescue->fd);
	if (!rescue->failed)
		return;
	nd_file_series_log(rescue->from, LOG_ERR, "it is left out of its trace, on %s: %s",
			   rescue->from->route.disk, err.text);
	nd_file_series_remove_file(rescue->to, rescue->number);
	nd_file_series_remove_index(rescue->from, rescue->number);
}

static void rescue_ended(struct nd_task *task)
{
	ND_CLEANUP(nd_freep) struct rescue *rescue = ND_CONTAINER_OF(task, struct rescue, job.done);

	rescue->sink->rescues--;
	if (rescue->failed)
		rescue->sink->damage |= ND_FILE_LOST_BYTES;
	nd_file_sink_advance(rescue->sink);
}

void nd_file_sink_rescue(struct nd_file_sink *sink)
{
	struct nd_file_series *from = sink->file.series;
	struct nd_file_series *to = nd_file_series_add_sibling(sink->first_series, from->name,
							       sink->move.series->route.disk ?: "");
	ND_CLEANUP(nd_freep) struct rescue *rescue = malloc(sizeof(*rescue));
	/* A torn region does not damage the others in its file, so it is not copied. */
	bool can_move = to && rescue && from->route.disk && from->region.size == 0;
	int fd = can_move ? fcntl(sink->file.data, F_DUPFD_CLOEXEC, 0) : -1;

	if (fd < 0)
		return;
	to->indexed = false; /* the index stays as it is */
	*rescue = (struct rescue){
		.job = {.work = run_rescue, .done.run = rescue_ended},
		.sink = sink,
		.from = from,
		.to = to,
		.number = sink->file.number,
		.size = sink->stored,
		.fd = fd,
	};
	sink->rescues++;
	sink->trim_failed = false;
	nd_disk_queue_run(sink->place.disk_queue, &ND_TAKE(rescue)->job, sink->loop);
}
