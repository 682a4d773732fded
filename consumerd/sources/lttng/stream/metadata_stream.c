/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/metadata_stream.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/sources/lttng/control/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Packets are small and have no index, so many travel as one. */
#define BATCH_SIZE (256 * ND_KIB)

struct batch {
	uint8_t *bytes; /* NULL if there is none */
	size_t size, capacity;
	bool restarts;
	bool complete;
};

struct metadata_slot {
	struct nd_stream_slot stream;

	/* While this is set, that part's sink has exactly the text up to `position`. */
	_Atomic uint64_t exact_in;
	uint64_t sink;
	struct nd_feed_position position;
};

struct metadata_stream {
	struct nd_lttng_stream stream;
	struct nd_metadata_feed *feed;
	struct batch batch; /* the next to write, or the one in flight */
	bool has_text;	    /* there has been some */
	bool refused;	    /* the sink gave up the batch */
	bool feed_failed;
	bool finishing;
	bool starts_over; /* nobody knows what its sink has */
	bool paused;
	struct cds_list_head waiters;
	struct nd_task name_found; /* posted to control, once, so before the stream is freed */
	char session_name[NAME_MAX + 1];
};

static struct metadata_stream *metadata_of(struct nd_lttng_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct metadata_stream, stream);
}

static struct metadata_stream *metadata_of_base(struct nd_stream *base)
{
	return ND_CONTAINER_OF(base, struct metadata_stream, stream.base);
}

static struct metadata_slot *slot_of(struct metadata_stream *metadata)
{
	return ND_CONTAINER_OF(metadata->stream.slot, struct metadata_slot, stream);
}

static void note_all_stored(struct metadata_stream *metadata)
{
	const struct nd_sink *sink = metadata->stream.base.sink;
	struct metadata_slot *slot = slot_of(metadata);

	if (!sink || !sink->continues || metadata->starts_over || metadata->stream.base.backlog > 0)
		return;
	slot->position = metadata->feed->position;
	slot->sink = sink->continues;
	slot->exact_in = nd_slot_as_parent(sink->part).id;
}

static void drop_batch(struct metadata_stream *metadata)
{
	free(metadata->batch.bytes);
	metadata->batch = (struct batch){0};
	metadata->refused = false;
}

static int make_room(struct batch *batch, size_t size, struct nd_error *err)
{
	if (batch->capacity - batch->size >= size)
		return 0;

	size_t capacity = MAX(2 * batch->size, BATCH_SIZE) + size;
	uint8_t *bytes = realloc(batch->bytes, capacity);
	if (!bytes)
		return nd_fail(err, -ENOMEM, "copying it");
	batch->bytes = bytes;
	batch->capacity = capacity;
	return 0;
}

static int fill_batch(struct nd_metadata_feed *feed, struct batch *batch, size_t limit,
		      struct nd_error *err)
{
	while (batch->size < limit) {
		if (make_room(batch, feed->packet_size, err) < 0)
			return err->code;

		bool restarts = false;
		ssize_t size = feed->ops->next(feed, batch->bytes + batch->size, &restarts, err);

		if (size <= 0)
			return (int)size;
		if (restarts) {
			memmove(batch->bytes, batch->bytes + batch->size, (size_t)size);
			batch->size = 0;
			batch->restarts = true;
		}
		batch->size += (size_t)size;
	}
	return 0;
}

static void pass_name_on(struct nd_task *task)
{
	const struct metadata_stream *metadata =
		ND_CONTAINER_OF(task, struct metadata_stream, name_found);

	nd_channel_name_session(metadata->stream.channel, metadata->session_name);
}

static void look_for_name(struct metadata_stream *metadata)
{
	ND_CLEANUP(nd_ctf_metadata_deinit) struct nd_ctf_metadata start = {0};
	struct nd_error ignored; /* `status` then shows the session's number */

	if (nd_ctf_metadata_parse(&start, (const char *)metadata->batch.bytes,
				  MIN(metadata->batch.size, ND_CTF_HEAD_SIZE), &ignored) < 0 ||
	    !*start.description.trace_name)
		return;
	stpcpy(metadata->session_name, start.description.trace_name);
	metadata->name_found.run = pass_name_on;
	nd_loop_post(metadata->stream.control, &metadata->name_found);
}

/* A viewer may read after any batch, so a live batch takes all the text and must end at a point
 * that parses. */
static bool has_batch(struct metadata_stream *metadata)
{
	bool live = metadata->stream.live;
	struct nd_error err;

	if (metadata->batch.complete)
		return true;
	slot_of(metadata)->exact_in = 0;
	if (fill_batch(metadata->feed, &metadata->batch, live ? SIZE_MAX : BATCH_SIZE, &err) < 0) {
		if (!metadata->feed_failed)
			nd_log_error("%s: %s", metadata->stream.label, err.text);
		metadata->feed_failed = true;
		if (metadata->stream.snapshot)
			metadata->stream.snapshot->job.incomplete = true;
	}
	if (metadata->batch.size == 0) {
		drop_batch(metadata);
		note_all_stored(metadata);
		return false;
	}
	metadata->batch.restarts |= metadata->starts_over;
	metadata->starts_over = false;
	if (!metadata->has_text)
		look_for_name(metadata);
	metadata->has_text = true;
	metadata->batch.complete = !live || !metadata->feed->torn;
	return metadata->batch.complete;
}

static bool file_is_ending(struct metadata_stream *metadata)
{
	return metadata->finishing || metadata->stream.snapshot ||
	       nd_lttng_stream_next_rotation(&metadata->stream);
}

static void move_on(struct metadata_stream *metadata)
{
	struct nd_lttng_stream *stream = &metadata->stream;
	struct nd_rotation *rotation = nd_lttng_stream_next_rotation(stream);

	drop_batch(metadata);
	if (stream->snapshot) {
		nd_stream_switch_sink(&stream->base, NULL);
	} else if (rotation) {
		nd_lttng_stream_pass_rotation(stream, rotation);
		metadata->feed->ops->rewind(metadata->feed);
		metadata->starts_over = false;
		nd_stream_wake(&stream->base);
	} else {
		nd_lttng_stream_end(stream);
	}
}

/* A file is finished before the next is begun. Later text would be useless after a gap, so a batch
 * that the sink gave up is offered again, for as long as the file is open. */
static bool take(struct nd_stream *base, struct nd_packet *packet)
{
	struct metadata_stream *metadata = metadata_of_base(base);
	bool ending = file_is_ending(metadata);

	if (metadata->paused)
		return false;
	if (metadata->refused)
		nd_waiters_wake(&metadata->waiters);
	if (!base->sink || (ending && metadata->refused) || !has_batch(metadata)) {
		if (ending)
			move_on(metadata);
		if (base->ending || (!ending && metadata->batch.size == 0) || !base->sink)
			nd_waiters_wake(&metadata->waiters);
		return false;
	}
	if (ending)
		nd_stream_request_flush(base);
	packet->data = metadata->batch.bytes;
	packet->size = metadata->batch.size;
	packet->restarts = metadata->batch.restarts;
	return true;
}

static void release(struct nd_stream *base, struct nd_packet *packet)
{
	struct metadata_stream *metadata = metadata_of_base(base);

	nd_stream_cancel_flush(base);
	if (packet->stored) {
		drop_batch(metadata);
		return;
	}
	metadata->refused = true;
	if (!file_is_ending(metadata))
		nd_stream_lift_deadline(base); /* the next offer waits for room */
}

static void finish(struct nd_lttng_stream *stream)
{
	if (stream->base.ending)
		return;
	metadata_of(stream)->finishing = true;
	nd_stream_request_flush(&stream->base);
}

static void signalled(struct nd_watch *watch, uint32_t events)
{
	struct nd_lttng_stream *stream = ND_CONTAINER_OF(watch, struct nd_lttng_stream, watch);

	nd_stream_wake(&stream->base);
	if (events & EPOLLHUP)
		finish(stream);
}

static int start(struct nd_lttng_stream *stream, struct nd_sink *sink, struct nd_error *err)
{
	nd_stream_start(&stream->base, sink);
	if (!stream->monitored)
		return 0;
	return nd_loop_watch(stream->base.loop, &stream->watch, metadata_of(stream)->feed->wait_fd,
			     EPOLLIN | EPOLLET, err);
}

/* Parts that had been left have all their text, and only need closing. */
static void resume(struct nd_lttng_stream *stream)
{
	struct metadata_stream *metadata = metadata_of(stream);
	const struct metadata_slot *slot = slot_of(metadata);
	struct nd_metadata_feed *feed = metadata->feed;
	const struct nd_stream_part *part = NULL;
	struct nd_rotation *rotation;

	while ((!part || part->is_left) && (rotation = nd_lttng_stream_next_rotation(stream))) {
		part = rotation->sink ? rotation->sink->part : NULL;
		nd_lttng_stream_pass_rotation(stream, rotation);
	}
	feed->position = slot->position;
	if (part && slot->exact_in == nd_slot_as_parent(part).id &&
	    slot->sink == stream->base.sink->continues) {
		metadata->has_text = feed->position.offset > 0;
	} else {
		feed->position.offset = 1;
		feed->ops->rewind(feed);
		metadata->starts_over = part;
	}
	if (nd_lttng_stream_next_rotation(stream))
		nd_stream_request_flush(&stream->base);
}

static void rotate(struct nd_lttng_stream *stream, struct nd_rotation *rotation)
{
	nd_lttng_stream_note_rotation(stream, rotation);
	cds_list_add_tail(&rotation->link, &stream->rotations);
	nd_stream_request_flush(&stream->base);
	if (metadata_of(stream)->refused && stream->channel->has_deadline)
		nd_stream_give_up(&stream->base); /* its stop has waited already */
}

static void take_snapshot(struct nd_lttng_stream *stream, struct nd_sink *sink)
{
	struct nd_metadata_feed *feed = metadata_of(stream)->feed;

	feed->ops->rewind(feed);
	nd_stream_switch_sink(&stream->base, sink);
	nd_stream_request_flush(&stream->base);
}

static bool pending(struct nd_lttng_stream *stream)
{
	struct metadata_stream *metadata = metadata_of(stream);
	struct nd_stream *base = &stream->base;

	if (base->ending || !base->sink)
		return !nd_stream_settled(base) || nd_lttng_stream_next_rotation(stream);
	if (metadata->refused || metadata->feed_failed)
		return false;
	if (has_batch(metadata) || !nd_stream_settled(base) ||
	    nd_lttng_stream_next_rotation(stream)) {
		nd_stream_request_flush(base);
		return true;
	}
	return !metadata->has_text;
}

static bool rest(struct nd_lttng_stream *stream, enum nd_rest_step step, bool stores_all)
{
	struct metadata_stream *metadata = metadata_of(stream);
	struct nd_stream *base = &stream->base;

	if (!stream->monitored || !(stores_all || stream->remote))
		return true;
	if (!metadata->paused && !base->ending) {
		nd_stream_request_flush(base);
		if (metadata->finishing || nd_lttng_stream_next_rotation(stream) ||
		    (base->sink && has_batch(metadata)))
			return false;
	}
	metadata->paused = true;
	return nd_stream_settled(base) && nd_lttng_stream_save_remote(stream);
}

void nd_metadata_stream_wake_when_stored(struct nd_lttng_stream *stream, struct nd_waiter *waiter)
{
	cds_list_add_tail(&waiter->link, &metadata_of(stream)->waiters);
	if (stream->base.ending)
		nd_waiters_wake(&metadata_of(stream)->waiters);
	else
		nd_stream_wake(&stream->base);
}

static void free_stream(struct nd_lttng_stream *stream)
{
	struct metadata_stream *metadata = metadata_of(stream);

	metadata->feed->ops->free(metadata->feed);
	drop_batch(metadata);
	nd_lttng_stream_deinit(stream);
	free(metadata);
}

int nd_metadata_stream_new(struct nd_lttng_stream **stream,
			   const struct nd_lttng_stream_place *place, struct nd_metadata_feed *feed,
			   struct nd_error *err)
{
	static const struct nd_source_ops source = {
		.take = take,
		.release = release,
		.sink_closed = nd_lttng_stream_sink_closed,
		.finished = nd_lttng_stream_finished,
		.finish = nd_lttng_stream_finish,
	};
	static const struct nd_lttng_stream_ops ops = {
		.start = start,
		.resume = resume,
		.rest = rest,
		.rotate = rotate,
		.take_snapshot = take_snapshot,
		.pending = pending,
		.finish = finish,
		.free = free_stream,
	};
	struct metadata_stream *metadata = calloc(1, sizeof(*metadata));

	if (!metadata) {
		feed->ops->free(feed);
		return nd_fail(err, -ENOMEM, "making a metadata stream");
	}
	metadata->feed = feed;
	CDS_INIT_LIST_HEAD(&metadata->waiters);
	if (nd_lttng_stream_init(&metadata->stream, &ops, &source, place, 1,
				 sizeof(struct metadata_slot), err) < 0) {
		free_stream(&metadata->stream);
		return err->code;
	}
	metadata->stream.watch.ready = signalled;
	*stream = &metadata->stream;
	return 0;
}
