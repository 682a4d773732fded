/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/steps.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "common/log.h"
#include "consumerd/decode/graph.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/sinks/file/routing/routed.h"
#include "consumerd/tools/recover/repair/change.h"
#include "consumerd/tools/recover/survey/metadata.h"
#include "consumerd/tools/recover/survey/ring.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

static bool is_in_use(const struct nd_ring_folder *rings, const char *name)
{
	struct nd_error err;
	ND_CLEANUP(nd_closep) int idle = nd_routed_open_idle(rings->fd, name, &err);

	return idle == -EBUSY;
}

static int read_ring(const struct nd_repair_ctx *ctx, const char *name,
		     struct nd_crashed_ring *ring, struct nd_error *err)
{
	const struct nd_crashed_trace *trace = ctx->folder->trace;
	ND_CLEANUP(nd_closep)
	int fd = nd_file_open_regular(trace->rings->fd, name, O_RDONLY, NULL, err);

	if (fd < 0 || nd_crashed_ring_read(ring, fd, trace->uuid, err) < 0)
		return err->code;
	return nd_validate_packets(ctx->validator, -1, ring->packets.items, ring->packets.count,
				   err);
}

static uint64_t lost_at_end(const struct nd_crashed_ring *ring)
{
	uint64_t count = ring->unreadable;

	for (size_t i = ring->packets.count; i-- > 0 && !ring->packets.items[i].consumed; count++)
		if (ring->packets.items[i].verdict != ND_TORN)
			return count + ring->packets.items[i].cut;
	return count;
}

static struct nd_stream_end join_ring(const struct nd_repair_ctx *ctx,
				      struct nd_repair_stream *stream, struct nd_crashed_ring *ring)
{
	struct nd_crashed_folder *folder = ctx->folder;
	const struct nd_ring_folder *rings = nd_rings_for(folder);
	struct nd_stream_end end = {0};
	struct nd_error err;

	if (stream->incomplete)
		return end;
	end.cut_off = nd_is_last_chunk(folder) && nd_find_mark(folder, stream->name);
	if (!rings || !nd_names_find(&rings->rings, stream->name))
		return end;

	ND_CLEANUP(nd_freep) char *path = nd_path_join(rings->path, stream->name);
	if (is_in_use(rings, stream->name)) {
		if (folder->settled)
			nd_log_warning(
				"%s: its rings are still open; what programs add to them needs another run",
				rings->path);
		folder->settled = false;
	}
	if (read_ring(ctx, stream->name, ring, &err) < 0) {
		nd_recovery_fault(ctx->recovery, path, &err);
		return end;
	}
	nd_splice_ring(ctx, stream, &ring->packets);
	return (struct nd_stream_end){.ring_read = true, .packets = lost_at_end(ring)};
}

static void note_stored(const struct nd_crashed_folder *folder, const struct nd_repair_file *file)
{
	struct nd_stored_run *run = NULL;

	for (ND_EACH(packet, &file->packets)) {
		const struct nd_packet_header *header = &packet->header;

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

static const struct nd_found_packet *find_verdict(const struct nd_repair_file *file,
						  enum nd_verdict verdict)
{
	for (ND_EACH(packet, &file->packets))
		if (packet->verdict == verdict)
			return packet;
	return NULL;
}

static void check_readable(const struct nd_repair_ctx *ctx, const struct nd_repair_file *file)
{
	const struct nd_found_packet *undescribed = find_verdict(file, ND_UNDESCRIBED);
	const struct nd_found_packet *torn = find_verdict(file, ND_TORN);
	struct nd_error err;

	if (undescribed)
		nd_reject(&err, -ENODATA,
			  "the metadata that is left does not describe packet %" PRIu64
			  ", so readers fail there; the packet is kept",
			  undescribed->header.sequence);
	else if (torn)
		nd_reject(&err, -EBADMSG,
			  "packet %" PRIu64
			  " does not decode, but nothing tells of a crash; it is left alone",
			  torn->header.sequence);
	else
		return;
	nd_recovery_fault(ctx->recovery, file->path, &err);
}

/* The journal and the ending record each loss before the repair erases its evidence. */
static int repair_stream(const struct nd_repair_ctx *ctx, struct nd_repair_stream *stream,
			 struct nd_error *err)
{
	ND_CLEANUP(nd_crashed_ring_deinit) struct nd_crashed_ring ring = {0};

	if (nd_losses_record(ctx, stream, join_ring(ctx, stream, &ring), err) < 0 ||
	    (!stream->incomplete && nd_mark_as_cut(ctx, stream, err) < 0))
		return err->code;
	for (ND_EACH(file, &stream->files)) {
		if (!file->crashed)
			continue;
		nd_close_holes(ctx, file);
		if (nd_mend_file(ctx, stream, file, err) < 0)
			return nd_wrap(err, "%s", file->name);
	}
	return 0;
}

static bool has_crashed(const nd_repair_streams *streams)
{
	for (ND_EACH(stream, streams))
		if (stream->crashed)
			return true;
	return false;
}

/* Not every consumer writes indexes, but numadrain always creates at least their folder. */
static bool may_have_lost_indexes(const struct nd_repair_ctx *ctx, const nd_repair_streams *streams)
{
	bool has_folder = nd_file_exists(ctx->fd, ND_INDEX_FOLDER);
	struct nd_ending ending;
	struct nd_error ignored;

	for (ND_EACH(stream, streams))
		if (!has_folder && nd_ending_read(ctx->fd, stream->name, &ending, &ignored) == 0)
			return true;
	return has_crashed(streams);
}

static void repair_streams(const struct nd_repair_ctx *ctx, const nd_repair_streams *streams)
{
	struct nd_crashed_folder *folder = ctx->folder;
	bool add_indexes = may_have_lost_indexes(ctx, streams);
	struct nd_error err;

	for (ND_EACH(stream, streams)) {
		if (folder->trace->rings && !nd_is_last_chunk(folder))
			for (ND_EACH(file, &stream->files))
				note_stored(folder, file);
		if (stream->crashed && repair_stream(ctx, stream, &err) < 0)
			nd_recovery_fault(ctx->recovery, folder->path, &err);
		for (ND_EACH(file, &stream->files)) {
			if (add_indexes && !file->crashed && nd_index_rebuild(ctx, file, &err) < 0)
				nd_recovery_fault(ctx->recovery, file->path, &err);
			check_readable(ctx, file);
		}
	}
}

static bool lacks_descriptions(const nd_repair_streams *streams)
{
	for (ND_EACH(stream, streams))
		for (ND_EACH(file, &stream->files))
			if (find_verdict(file, ND_UNDESCRIBED))
				return true;
	return false;
}

static int examine(const struct nd_repair_ctx *ctx, const struct nd_bytes *text,
		   nd_repair_streams *streams, struct nd_error *err)
{
	nd_streams_deinit(streams);
	return nd_validator_use_metadata(ctx->validator, text, err)
		       ?: nd_streams_gather(ctx, streams, err);
}

static void free_unused_blocks(const struct nd_repair_ctx *ctx, const nd_repair_streams *streams)
{
	for (ND_EACH(stream, streams))
		for (ND_EACH(file, &stream->files))
			if (file->crashed)
				nd_change_free_blocks(ctx, file,
						      MIN(nd_end_of_packets(file), file->size));
}

/* Changes no stream. The metadata is repaired only if a mark shows that numadrain wrote it. */
static int repair_without_layout(const struct nd_repair_ctx *ctx, const struct nd_metadata *own,
				 struct nd_error *err)
{
	const struct nd_crashed_folder *folder = ctx->folder;

	if (folder->has_chunk && nd_metadata_repair(ctx, own, &own->text, err) < 0)
		return err->code;
	if (!folder->trace && (folder->has_chunk || !folder->has_metadata))
		return 0;
	return nd_reject(
		err, -ENODATA,
		"its streams are left alone, as the metadata that is left does not describe their packets");
}

static int repair(struct nd_repair_ctx *ctx, struct nd_error *err)
{
	ND_CLEANUP(nd_streams_deinit) nd_repair_streams streams = {0};
	ND_CLEANUP(nd_metadata_deinit) struct nd_metadata own;
	struct nd_crashed_folder *folder = ctx->folder;
	unsigned earlier_faults = ctx->recovery->faults;

	if (nd_metadata_read(&own, ctx->fd, err) < 0 || nd_metadata_check_kind(&own, err) < 0)
		return err->code;

	const struct nd_bytes *longest = nd_metadata_longest_text(&own, folder);
	ctx->layout = nd_ctf_layout_of(nd_ctf_text(longest->data, longest->size));
	if (!folder->trace || !nd_ctf_layout_is_native(&ctx->layout))
		return repair_without_layout(ctx, &own, err);

	/* Short metadata alone is no sign of a crash: a later chunk's is normally longer. */
	bool crashed = !own.ctf.is_whole || folder->unfinished.count > 0 || nd_rings_for(folder);
	const struct nd_bytes *text = crashed ? longest : &own.text;
	if (examine(ctx, text, &streams, err) < 0)
		return err->code;
	if (ctx->validator->state == ND_METADATA_TOO_NEW && (crashed || has_crashed(&streams)) &&
	    nd_graph_check_ctf_2(err) < 0)
		return nd_wrap(err, "left alone, though it needs repair");
	if (text != longest && lacks_descriptions(&streams)) {
		text = longest;
		if (examine(ctx, text, &streams, err) < 0)
			return err->code;
	}

	free_unused_blocks(ctx, &streams);
	if (nd_metadata_repair(ctx, &own, text, err) < 0)
		return err->code;
	folder->settled = !folder->shm_root || folder->trace->rings;
	repair_streams(ctx, &streams);
	folder->settled &= ctx->recovery->faults == earlier_faults;
	return 0;
}

int nd_repair_folder(int folder, void *context, struct nd_error *err)
{
	struct nd_repair_ctx *ctx = context;

	ctx->fd = folder;
	ctx->resumable = (struct nd_resumable){.lock = -1};
	if (flock(folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return nd_reject(err, -EBUSY, "another recover or a gather is at work there");

	int r = nd_is_closed(ctx->folder) ? 0
					  : nd_resumable_init(&ctx->resumable, folder, NULL, err);
	if (r == 0)
		r = repair(ctx, err);
	nd_resumable_deinit(&ctx->resumable);
	return r;
}
