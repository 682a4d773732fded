/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/lttng_stream.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct nd_lttng_stream *stream_of(struct nd_stream *base)
{
	return ND_CONTAINER_OF(base, struct nd_lttng_stream, base);
}

int nd_lttng_stream_init(struct nd_lttng_stream *stream, const struct nd_lttng_stream_ops *ops,
			 const struct nd_source_ops *source,
			 const struct nd_lttng_stream_place *place, unsigned depth,
			 size_t slot_size, struct nd_error *err)
{
	*stream = (struct nd_lttng_stream){
		.ops = ops,
		.drain = place->drain,
		.cpu = place->cpu,
		.monitored = place->monitored,
		.drained = place->monitored,
		.live = place->live,
		.rotations = CDS_LIST_HEAD_INIT(stream->rotations),
		.inherited = CDS_LIST_HEAD_INIT(stream->inherited),
		.slot = nd_slot_adopt(place->kept, ND_SLOT_STREAM, slot_size),
	};
	if (!stream->slot ||
	    asprintf(&stream->label, "session %" PRIu64 ", %s/%s", place->session,
		     *place->directory ? place->directory : "kernel", place->name) < 0) {
		stream->label = NULL;
		return nd_fail(err, -ENOMEM, "making stream %s", place->name);
	}
	stream->name = strrchr(stream->label, '/') + 1;
	if (nd_stream_init(&stream->base, source, nd_drain_home(place->drain), depth, err) < 0)
		return err->code;
	stream->base.outlives_engine = place->kept.state;
	stream->base.owner = nd_slot_owner(stream->slot);
	stream->base.crashes = &stream->slot->crashes;
	return 0;
}

void nd_lttng_stream_deinit(struct nd_lttng_stream *stream)
{
	struct nd_remote_stream *remote = stream->remote;

	if (remote)
		remote->ops->release(remote);
	nd_stream_deinit(&stream->base);
	nd_slot_free(stream->slot);
	free(stream->label);
}

void nd_lttng_stream_note_rotation(struct nd_lttng_stream *stream, struct nd_rotation *rotation)
{
	rotation->ended = stream->part;
	if (rotation->ended) {
		rotation->ended->ends_at = rotation->position;
		rotation->ended->cuts = rotation->cuts;
		rotation->ended->ended_by = rotation->command;
	}
	stream->part = rotation->sink ? rotation->sink->part : NULL;
	if (stream->part)
		stream->part->begins_at = rotation->position;
	stream->slot->moved_by = rotation->command;
}

bool nd_lttng_stream_save_remote(struct nd_lttng_stream *stream)
{
	struct nd_remote_stream *remote = stream->remote;

	return !remote || remote->ops->save(remote);
}

struct nd_rotation *nd_lttng_stream_next_rotation(struct nd_lttng_stream *stream)
{
	return ND_FIRST(&stream->rotations, struct nd_rotation, link);
}

void nd_lttng_stream_pass_rotation(struct nd_lttng_stream *stream, struct nd_rotation *rotation)
{
	struct nd_stream_part *left = stream->base.sink ? stream->base.sink->part : NULL;

	if (left)
		left->is_left = true;
	cds_list_del(&rotation->link);
	nd_stream_switch_sink(&stream->base, rotation->sink);
	free(rotation);
}

void nd_lttng_stream_end(struct nd_lttng_stream *stream)
{
	struct nd_rotation *rotation, *next;

	cds_list_for_each_entry_safe(rotation, next, &stream->rotations, link)
		nd_lttng_stream_pass_rotation(stream, rotation);
	nd_loop_cancel_watch(stream->base.loop, &stream->watch);
	nd_stream_end(&stream->base);
}

void nd_lttng_stream_erase_chunk(struct nd_lttng_stream *stream, uint64_t chunk)
{
	struct nd_rotation *rotation;

	cds_list_for_each_entry(rotation, &stream->rotations, link)
		if (rotation->sink)
			rotation->sink->erased |= rotation->sink->chunk == chunk;
	nd_stream_erase_chunk(&stream->base, chunk);
}

void nd_lttng_stream_sink_closed(struct nd_stream *base, bool whole)
{
	struct nd_lttng_stream *stream = stream_of(base);
	struct nd_snapshot *snapshot = stream->snapshot;

	if (!snapshot)
		return;
	stream->snapshot = NULL;
	nd_stream_lift_deadline(base);
	nd_snapshot_job_report(&snapshot->job, whole, stream->window);
}

void nd_lttng_stream_finish(struct nd_stream *base)
{
	stream_of(base)->orphaned = true;
	stream_of(base)->ops->finish(stream_of(base));
}

void nd_lttng_stream_finished(struct nd_stream *base)
{
	nd_loop_post(stream_of(base)->control, &stream_of(base)->ended);
}

void nd_rotation_abandon(struct nd_rotation *rotation)
{
	if (rotation && rotation->sink) {
		nd_slot_free(rotation->sink->part);
		rotation->sink->ops->abandon(rotation->sink);
	}
	free(rotation);
}
