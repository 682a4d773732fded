/* SPDX-License-Identifier: GPL-2.0-only */
/* Going on with files that another process wrote: a collector's from their checkpoint, and an
 * LTTng stream's from the slot that the last engine left. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/file.h"
#include "consumerd/formats/ctf/packet_header.h"
#include "consumerd/sinks/file/state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define POLL_PERIOD ND_MILLISECOND
#define SLOW_POLL_PERIOD (50 * ND_MILLISECOND)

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
	nd_journal_add_loss(sink->journal, &loss);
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
	sink->journal->fd = nd_take_fd(&files->journal);
	sink->journal->size = size;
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
	sink->journal->heading = *heading;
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
	sink->sink.path = nd_disk_queue_path(sink->place.disk_queue);
	resume_journal(sink, &files);

	/* Metadata has no file until it has a packet. */
	if (!sink->policy.has_events && sink->file.data < 0) {
		nd_file_series_remove_file(sink->file.series, checkpoint->number);
		sink->file_ops_owed = 0;
	}
	return 0;
}

/* Only an open file counts. Until the next one is open, the last one is the place to go on from. */
void nd_file_sink_save(struct nd_file_sink *sink)
{
	struct nd_file_position position = nd_buffered_value(&sink->slot->position);

	if (sink->file.data >= 0)
		position = (struct nd_file_position){
			.has_file = true,
			.moves = sink->moves,
			.damage = sink->damage,
			.number = sink->file.number,
			.stored = sink->stored,
			.journal_size = position.journal_size,
			.next_position = sink->next_position,
			.last_dropped = sink->last_dropped,
			.ending = sink->ending,
		};
	if (!(sink->file_ops.wanted & ND_FILE_OP_JOURNAL)) /* or the worker has it */
		position.journal_size = sink->journal->size;
	nd_buffered_set(&sink->slot->position, position);
}

/* An engine that was killed lives on while it waits for a frozen disk, and then makes the call that
 * it was in. A write has ended once the file has its new size. */
static bool is_still_in_use(const struct nd_file_sink *sink, int data)
{
	const struct nd_file_slot *slot = sink->slot;
	struct stat status;
	bool is_writing = data >= 0 && fstat(data, &status) == 0 &&
			  (uint64_t)status.st_size < slot->writing_until;

	if (is_writing && nd_has_writer(data))
		return true;
	return (is_writing || slot->has_file_ops) &&
	       nd_state_engine_lives(nd_slot_as_parent(slot).state, slot->engine);
}

static void await_last_engine(const struct nd_file_sink *sink, int data)
{
	for (uint64_t start = nd_now(); is_still_in_use(sink, data);) {
		const struct timespec pause = nd_timespec(
			nd_now() - start < SLOW_POLL_PERIOD ? POLL_PERIOD : SLOW_POLL_PERIOD);

		nanosleep(&pause, NULL);
	}
}

/* Cuts the index back to the entries of stored packets. Returns where the last of those ends. */
static int64_t cut_index(struct nd_trace_file *file, uint64_t stored)
{
	const uint64_t start = sizeof(struct nd_index_header);
	struct nd_index_entry last;
	struct nd_error ignored;
	struct stat status;
	uint64_t end = 0;

	if (fstat(file->index, &status) < 0 || (uint64_t)status.st_size < start)
		return -1;
	file->index_size = status.st_size - (status.st_size - start) % sizeof(last);
	for (; file->index_size > start; file->index_size -= sizeof(last), end = 0) {
		if (nd_file_read_at(file->index, &last, sizeof(last),
				    file->index_size - sizeof(last), &ignored) < 0)
			return -1;
		end = be64toh(last.offset) + be64toh(last.packet_bits) / 8;
		if (end <= stored)
			break;
	}
	return cut_back(&whole_file, file->index, file->index_size) < 0 ? -1 : (int64_t)end;
}

/* The entries that had not been written come from the packets' own headers. */
static bool complete_index(struct nd_trace_file *file, uint64_t stored)
{
	int64_t offset = file->index < 0 ? -1 : cut_index(file, stored);
	struct nd_packet_header header;
	struct nd_error ignored;

	posix_fadvise(file->data, 0, 0, POSIX_FADV_RANDOM);
	for (; offset >= 0 && (uint64_t)offset < stored;
	     offset += (int64_t)(header.packet_bits / 8)) {
		if (nd_file_read_at(file->data, &header, sizeof(header), offset, &ignored) < 0 ||
		    !nd_packet_header_is_sound(&header, stored - offset, (size_t)getpagesize()))
			return false;

		const struct nd_packet_facts facts = nd_packet_header_facts(&header);
		const struct nd_index_entry entry =
			nd_index_entry(&facts, header.packet_bits / 8, offset);
		if (nd_file_append(file->index, &file->index_size, &entry, sizeof(entry), "index",
				   &ignored) < 0)
			return false;
	}
	posix_fadvise(file->data, 0, 0, POSIX_FADV_DONTNEED);
	return offset >= 0;
}

static void go_on_with(struct nd_file_sink *sink, const struct nd_file_position *position,
		       struct nd_reopened *files)
{
	struct nd_trace_file *file = &sink->file;

	file->number = position->number;
	file->data = nd_take_fd(&files->data);
	file->index = files->index < 0 ? -1 : nd_take_fd(&files->index);
	if (!file->series->indexed || !complete_index(file, position->stored))
		nd_closep(&file->index);
	if (file->series->indexed && file->index < 0) {
		nd_file_series_log(file->series, LOG_WARNING,
				   "it has no index, so readers will scan it");
		nd_file_series_remove_index(file->series, file->number);
	}
	nd_trace_file_choose_io(file);
	sink->stored = sink->started = sink->evicted = position->stored;
}

static void reopen_journal(struct nd_file_sink *sink, uint64_t size, struct nd_reopened *files)
{
	if (size > 0 && cut_back(&whole_file, files->journal, size) == 0) {
		sink->journal->fd = nd_take_fd(&files->journal);
		sink->journal->size = size;
	} else if (files->journal >= 0) {
		nd_file_series_remove_journal(sink->first_series);
	}
}

static bool has_bytes(int fd)
{
	struct stat status;

	return fd >= 0 ? fstat(fd, &status) < 0 || status.st_size > 0 : fd != -ENOENT;
}

static bool may_pass(int error)
{
	return error == -EMFILE || error == -ENFILE || error == -ENOMEM;
}

/* As the files' owner. A file that is empty or missing was being replaced, and is made again. Any
 * other that is not as it was left stays as it is, and the stream goes on in a new one. */
static int reopen_files(void *argument, struct nd_error *err)
{
	struct nd_file_sink *sink = argument;
	const struct nd_file_position position = nd_buffered_value(&sink->slot->position);

	if ((position.moves > 0 && go_to_new_series(sink, position.moves, err) < 0) ||
	    (position.has_file && return_to_its_disk(sink, err) < 0))
		return err->code;

	ND_CLEANUP(close_all)
	struct nd_reopened files =
		nd_file_series_reopen(sink->file.series, position.number, sink->first_series);
	if (may_pass(files.data) || may_pass(files.index) || may_pass(files.journal))
		return nd_reject(err, -EAGAIN, "out of descriptors or memory");
	await_last_engine(sink, files.data);
	sink->slot->has_file_ops = true;
	sink->slot->engine = nd_state_engine(nd_slot_as_parent(sink->slot).state);
	sink->slot->writing_until = 0;
	reopen_journal(sink, position.journal_size, &files);
	sink->next_number = position.number;
	if (!position.has_file)
		return 0;

	/* Cutting it to the size that it has frees the blocks past its end. */
	int r = cut_back(&whole_file, files.data, position.stored);
	if (r == 0 && ftruncate(files.data, (off_t)position.stored) < 0)
		r = -errno;
	if (r == 0)
		go_on_with(sink, &position, &files);
	if (r == 0 || !has_bytes(files.data) || !sink->policy.has_events)
		return 0;
	nd_file_series_log(sink->file.series, LOG_WARNING, "it goes on in a new file: %s",
			   r == -ENOENT ? "it has been cut short" : strerror(-r));
	return go_to_new_series(sink, position.moves + 1, err);
}

/* Failing, it tries again: creating the file in its place would destroy what is there. */
static void reopen(struct nd_job *job)
{
	struct nd_file_sink *sink = ND_CONTAINER_OF(job, struct nd_file_sink, job);
	const struct timespec pause = nd_timespec(ND_SECOND);
	struct nd_error err;

	await_last_engine(sink, -1);
	while (nd_identity_run(&sink->first_series->route.home->owner, reopen_files, sink, &err) <
	       0) {
		nd_log_warning_once("reopening a stream's files: %s", err.text);
		sink->file.series = sink->first_series;
		nanosleep(&pause, NULL);
	}
}

static void reopened(struct nd_task *task)
{
	struct nd_file_sink *sink = ND_CONTAINER_OF(task, struct nd_file_sink, job.done);

	sink->slot->has_file_ops = false;
	sink->sink.path = nd_disk_queue_path(sink->place.disk_queue);
	sink->routes_seen--; /* `disks` may have changed */
	if (sink->file.data >= 0) {
		sink->extent = sink->stored;
		sink->file_ops_owed = 0;
		nd_file_sink_note_new_file(sink);
		if (sink->place.grew) /* the last engine may not have copied all its metadata */
			sink->place.grew(sink->first_series);
	}
	sink->file_ops.wanted = 0;
	nd_file_sink_advance(sink);
}

void nd_file_sink_start_reopening(struct nd_file_sink *sink)
{
	const struct nd_file_position position = nd_buffered_value(&sink->slot->position);

	sink->damage = position.damage;
	sink->ending = position.ending;
	sink->last_dropped = position.last_dropped;
	sink->next_position = position.next_position;
	sink->journal->size = 0;
	sink->file_ops.wanted = ND_FILE_OP_REOPEN;
	sink->job = (struct nd_job){.work = reopen, .done.run = reopened};
	nd_disk_queue_run(sink->place.disk_queue, &sink->job, sink->loop);
}
