/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/recover/repair.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/recover/holes.h"
#include "consumerd/recover/losses.h"
#include "consumerd/recover/mend.h"
#include "consumerd/recover/repair_metadata.h"
#include "consumerd/recover/ring.h"
#include "consumerd/recover/splice.h"
#include "consumerd/recover/streams.h"
#include "consumerd/report/input.h"
#include "consumerd/sinks/file/routed.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

static bool is_heir(const struct nd_crashed_folder *folder)
{
	return !folder->trace || folder->trace->heir == folder;
}

static struct nd_ring_folder *rings_for(const struct nd_crashed_folder *folder)
{
	return folder->trace && is_heir(folder) ? folder->trace->rings : NULL;
}

static bool is_in_use(const struct nd_ring_folder *rings, const char *name)
{
	struct nd_error err;
	ND_CLEANUP(nd_closep) int idle = nd_routed_open_idle(rings->fd, name, &err);

	return idle == -EBUSY;
}

static int read_ring(const struct nd_workshop *workshop, const char *name,
		     struct nd_left_ring *ring, struct nd_error *err)
{
	const struct nd_crashed_trace *trace = workshop->folder->trace;
	ND_CLEANUP(nd_closep)
	int fd = nd_file_open_regular(trace->rings->fd, name, O_RDONLY, NULL, err);

	if (fd < 0 || nd_left_ring_read(ring, fd, trace->uuid, err) < 0)
		return err->code;
	return nd_decoder_judge(workshop->decoder, -1, ring->pieces.items, ring->pieces.count, err);
}

static uint64_t lost_at_end(const struct nd_left_ring *ring)
{
	uint64_t count = ring->unreadable;

	for (size_t i = ring->pieces.count; i-- > 0 && !ring->pieces.items[i].consumed; count++)
		if (ring->pieces.items[i].verdict != ND_TORN)
			return count + ring->pieces.items[i].cut;
	return count;
}

static struct nd_stream_end join_ring(const struct nd_workshop *workshop,
				      struct nd_worked_stream *stream, struct nd_left_ring *ring)
{
	struct nd_crashed_folder *folder = workshop->folder;
	const struct nd_ring_folder *rings = rings_for(folder);
	struct nd_stream_end end = {0};
	struct nd_error err;

	if (stream->incomplete)
		return end;
	end.cut_off = is_heir(folder) && nd_names_have(&folder->unfinished, stream->name);
	if (!rings || !nd_names_have(&rings->rings, stream->name))
		return end;

	ND_CLEANUP(nd_freep) char *path = nd_path_join(rings->path, stream->name);
	if (is_in_use(rings, stream->name)) {
		if (folder->settled)
			nd_log_warning(
				"%s: its rings are still open; what programs add to them needs another run",
				rings->path);
		folder->settled = false;
	}
	if (read_ring(workshop, stream->name, ring, &err) < 0) {
		nd_recovery_fault(workshop->recovery, path, &err);
		return end;
	}
	nd_splice_ring(workshop, stream, &ring->pieces);
	return (struct nd_stream_end){.ring_read = true, .packets = lost_at_end(ring)};
}

static void note_stored(const struct nd_crashed_folder *folder, const struct nd_worked_file *file)
{
	struct nd_stored_run *run = NULL;

	for (ND_EACH(piece, &file->pieces)) {
		const struct nd_packet_header *header = &piece->header;

		if (!run || header->sequence != run->last + 1) {
			run = nd_list_add(&folder->trace->stored);
			*run = (struct nd_stored_run){.stream_class = header->stream_class,
						      .instance = header->instance,
						      .first = header->sequence,
						      .place = folder->place};
		}
		run->last = header->sequence;
	}
}

static void check_described(const struct nd_workshop *workshop, const struct nd_worked_file *file)
{
	struct nd_error err;

	for (ND_EACH(piece, &file->pieces))
		if (piece->verdict == ND_UNDESCRIBED) {
			nd_reject(&err, -ENODATA,
				  "the metadata that is left does not describe packet %" PRIu64
				  ", so readers fail there; the packet is kept",
				  piece->header.sequence);
			nd_recovery_fault(workshop->recovery, file->path, &err);
			return;
		}
}

/* The evidence of a loss is kept until the journal has it. */
static int repair_stream(const struct nd_workshop *workshop, struct nd_worked_stream *stream,
			 struct nd_error *err)
{
	ND_CLEANUP(nd_left_ring_deinit) struct nd_left_ring ring = {0};
	struct nd_crashed_trace *trace = workshop->folder->trace;

	for (ND_EACH(file, &stream->files)) {
		if (trace && trace->rings && !is_heir(workshop->folder))
			note_stored(workshop->folder, file);
		if (nd_mend_tail(workshop, file, err) < 0)
			return nd_wrap(err, "%s", file->name);
	}
	if (nd_losses_record(workshop, stream, join_ring(workshop, stream, &ring), err) < 0)
		return err->code;
	for (ND_EACH(file, &stream->files)) {
		if (nd_mend_set_aside(workshop, stream, file, err) < 0)
			return nd_wrap(err, "%s", file->name);
		nd_close_holes(workshop, file);
		if (nd_mend_file(workshop, file, err) < 0)
			return nd_wrap(err, "%s", file->name);
		check_described(workshop, file);
	}
	return 0;
}

static int repair(struct nd_workshop *workshop, struct nd_error *err)
{
	ND_CLEANUP(nd_streams_deinit) nd_worked_streams streams = {0};
	struct nd_crashed_folder *folder = workshop->folder;
	unsigned earlier_faults = workshop->recovery->faults;

	if (nd_repair_metadata(workshop, err) < 0 || nd_streams_gather(workshop, &streams, err) < 0)
		return err->code;
	folder->settled = !folder->shm_root || (folder->trace && folder->trace->rings);
	for (ND_EACH(stream, &streams))
		if (repair_stream(workshop, stream, err) < 0)
			nd_recovery_fault(workshop->recovery, folder->path, err);
	folder->settled &= workshop->recovery->faults == earlier_faults;
	return 0;
}

int nd_repair_folder(int folder, void *context, struct nd_error *err)
{
	struct nd_workshop *workshop = context;

	workshop->fd = folder;
	workshop->resumable = (struct nd_resumable){.lock = -1};
	if (flock(folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return nd_reject(err, -EBUSY, "another recover or a gather is at work there");

	int r = nd_is_closed(workshop->folder)
			? 0
			: nd_resumable_init(&workshop->resumable, folder, NULL, err);
	if (r == 0)
		r = repair(workshop, err);
	nd_resumable_deinit(&workshop->resumable);
	return r;
}
