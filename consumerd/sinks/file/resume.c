/* SPDX-License-Identifier: GPL-2.0-only */
/* Reopens a collector stream's files at the lengths in its checkpoint. */
#include "common/cleanup.h"
#include "consumerd/sinks/file/state.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static const struct nd_region whole_file;

static void close_all(struct nd_reopened *files)
{
	nd_closep(&files->data);
	nd_closep(&files->index);
	nd_closep(&files->journal);
}

/* `fd` may be a negative errno. A file that is too short is as good as gone. */
static int cut_back(const struct nd_region *region, int fd, uint64_t size)
{
	uint64_t end = region->offset + size;
	struct stat status;

	if (fd < 0)
		return fd;
	if (fstat(fd, &status) < 0)
		return -errno;
	if ((uint64_t)status.st_size < end)
		return -ENOENT;
	return (uint64_t)status.st_size > end && nd_region_cut(region, fd, size) < 0 ? -errno : 0;
}

static bool is_on_failed_disk(const struct nd_file_sink *sink, int fd)
{
	struct stat status;

	return sink->place.routes && fstat(fd, &status) == 0 &&
	       status.st_dev != sink->place.device &&
	       nd_routes_has_failed(sink->place.routes, status.st_dev);
}

static int go_to_new_series(struct nd_file_sink *sink, uint64_t moves, struct nd_error *err)
{
	sink->moves = (unsigned)moves;
	sink->file.series =
		nd_file_sink_add_series(sink, sink->moves, sink->first_series->route.disk ?: "");
	return sink->file.series ? 0 : nd_fail(err, -ENOMEM, "reopening it");
}

static void adopt_files(struct nd_file_sink *sink, struct nd_reopened *files)
{
	const struct nd_checkpoint *checkpoint = &sink->durability->checkpoint;

	sink->file.number = checkpoint->number;
	sink->file.data = nd_take_fd(&files->data);
	sink->file.index_size = checkpoint->index_size;
	if (checkpoint->index_size > 0 &&
	    cut_back(&whole_file, files->index, checkpoint->index_size) == 0)
		sink->file.index = nd_take_fd(&files->index);
	else
		nd_file_series_remove_index(sink->file.series, checkpoint->number);
	nd_trace_file_choose_io(&sink->file);
	sink->stored = sink->started = sink->extent = sink->evicted = checkpoint->stored;
	sink->file_ops_owed = 0;
	nd_file_sink_note_new_file(sink);
}

/* If it has no index or journal left, the folder went too, with all the stream's earlier files. */
static void note_removal(struct nd_file_sink *sink, const struct nd_reopened *files)
{
	struct nd_checkpoint *checkpoint = &sink->durability->checkpoint;
	struct nd_loss loss = {.cause = ND_CAUSE_RELAY_FAILED,
			       .end = checkpoint->receipt.last_time,
			       .count.packets = checkpoint->receipt.packets};

	if ((files->index >= 0 || files->journal >= 0) &&
	    checkpoint->index_size > sizeof(struct nd_index_header))
		loss.count.packets = (checkpoint->index_size - sizeof(struct nd_index_header)) /
				     sizeof(struct nd_index_entry);
	nd_file_series_log(sink->file.series, LOG_ERR,
			   "it has been removed or cut short, and begins again");
	nd_journal_add_loss(&sink->journal, &loss);
	checkpoint->stored = 0;
}

static int resume_data(struct nd_file_sink *sink, struct nd_reopened *files, struct nd_error *err)
{
	struct nd_file_series *series = sink->file.series;

	nd_region_adopt(&series->region, files->data);

	int r = cut_back(&series->region, files->data, sink->durability->checkpoint.stored);
	if (r == 0 && is_on_failed_disk(sink, files->data))
		r = -EIO;
	if (r == 0) {
		adopt_files(sink, files);
		return 0;
	}
	if (r == -ENOENT) {
		note_removal(sink, files);
		/* A trace that was moved away still links to the routed file of this name. */
		if (!series->route.disk || files->data >= 0)
			return 0;
		nd_file_series_remove_index(series, sink->next_number);
	} else if (!series->route.disk) {
		return nd_fail(err, r, "reopening it");
	} else {
		nd_file_series_log(series, LOG_WARNING, "it goes on in a new file: %s",
				   strerror(-r));
	}
	return go_to_new_series(sink, sink->moves + 1, err);
}

/* A resumed stream stays on the disk that has its files, even if the routes now choose another. */
static int return_to_its_disk(struct nd_file_sink *sink, struct nd_error *err)
{
	struct nd_file_series *series = sink->file.series;
	struct nd_disk_choice disk;
	struct stat status = {0};

	if (!sink->place.routes || !nd_file_series_find_disk(series, disk.path) ||
	    strcmp(disk.path, series->route.disk ?: "") == 0)
		return 0;
	if (*disk.path && (stat(disk.path, &status) < 0 ||
			   nd_routes_has_failed(sink->place.routes, status.st_dev)))
		return 0;

	sink->place.device = disk.device = status.st_dev;
	if (nd_file_disk_queue(sink->place.drain, series->route.home, &disk,
			       &sink->place.disk_queue, err) < 0)
		return err->code;
	sink->sink.path = nd_disk_queue_path(sink->place.disk_queue);
	sink->file.series = nd_file_series_add_sibling(sink->first_series, series->name, disk.path);
	if (sink->file.series)
		sink->file.series->region = series->region;
	return sink->file.series ? 0 : nd_fail(err, -ENOMEM, "reopening it");
}

static void resume_journal(struct nd_file_sink *sink, struct nd_reopened *files)
{
	uint64_t size = sink->durability->checkpoint.journal_size;

	if (size == 0 && files->journal >= 0) /* an empty one would look cut short */
		nd_file_series_remove_journal(sink->first_series);
	if (size == 0)
		return;
	sink->durability->lost_journal = cut_back(&whole_file, files->journal, size) < 0;
	if (sink->durability->lost_journal)
		return;
	sink->journal.fd = nd_take_fd(&files->journal);
	sink->journal.size = size;
}

/* A stream whose checkpoint was removed goes on in another trace, but in the same routed folder.
 * The files that it has there belong to the first trace. */
static bool is_taken_on_disk(const struct nd_file_series *first, uint64_t moves)
{
	const struct nd_route *route = &first->route;
	char path[2 * PATH_MAX];

	if (!route->disk)
		return false;
	snprintf(path, sizeof(path), "%s/%u/%s/%s/%s%s", route->disk, geteuid(), route->home->route,
		 route->directory, nd_file_series_name_after(first, (unsigned)moves).text,
		 first->numbered ? "_0" : "");
	return access(path, F_OK) == 0;
}

int nd_file_sink_resume(struct nd_sink *base, struct nd_durability *durability,
			const struct nd_journal_heading *heading, struct nd_error *err)
{
	struct nd_file_sink *sink = nd_file_sink_of(base);
	const struct nd_checkpoint *checkpoint = &durability->checkpoint;

	if (nd_checkpoint_read(durability->fd, &durability->checkpoint, err) < 0)
		return err->code;
	if (checkpoint->receipt.records == 0 && durability->has_past)
		while (is_taken_on_disk(sink->first_series, checkpoint->moves))
			durability->checkpoint.moves++;
	if (checkpoint->moves > 0 && go_to_new_series(sink, checkpoint->moves, err) < 0)
		return err->code;
	durability->stored = checkpoint->receipt;
	durability->durable_records = checkpoint->receipt.records;
	sink->durability = durability;
	sink->journal.heading = *heading;
	sink->next_number = checkpoint->number;

	ND_CLEANUP(close_all)
	struct nd_reopened files =
		nd_file_series_reopen(sink->file.series, checkpoint->number, sink->first_series);
	if ((checkpoint->stored > 0 && resume_data(sink, &files, err) < 0) ||
	    return_to_its_disk(sink, err) < 0) {
		nd_closep(&sink->file.data);
		nd_closep(&sink->file.index);
		return err->code;
	}
	resume_journal(sink, &files);

	/* Metadata has no file until it has a packet. */
	if (!sink->policy.has_events && sink->file.data < 0) {
		nd_file_series_remove_file(sink->file.series, checkpoint->number);
		sink->file_ops_owed = 0;
	}
	return 0;
}
