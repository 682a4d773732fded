/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/metadata_stream.h"

#include "common/log.h"
#include "common/units.h"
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

struct metadata_tap {
	struct nd_tap tap;
	struct nd_metadata_feed *feed;
	struct batch batch; /* the next to write, or the one in flight */
	bool has_text;	    /* there has been some */
	bool refused;	    /* the sink gave up the batch */
	bool feed_failed;
	bool finishing;
	struct cds_list_head waiters;
};

static struct metadata_tap *metadata_of(struct nd_tap *tap)
{
	return ND_CONTAINER_OF(tap, struct metadata_tap, tap);
}

static struct metadata_tap *metadata_of_stream(struct nd_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct metadata_tap, tap.stream);
}

static void drop_batch(struct metadata_tap *metadata)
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

/* A viewer may read after any batch, so a live one takes all the text, up to a point that parses.
 */
static bool has_batch(struct metadata_tap *metadata)
{
	bool live = metadata->tap.live;
	struct nd_error err;

	if (metadata->batch.complete)
		return true;
	if (fill_batch(metadata->feed, &metadata->batch, live ? SIZE_MAX : BATCH_SIZE, &err) < 0) {
		if (!metadata->feed_failed)
			nd_log_error("%s: %s", metadata->tap.label, err.text);
		metadata->feed_failed = true;
		if (metadata->tap.snapshot)
			metadata->tap.snapshot->recall.incomplete = true;
	}
	if (metadata->batch.size == 0) {
		drop_batch(metadata);
		return false;
	}
	metadata->has_text = true;
	metadata->batch.complete = !live || !metadata->feed->torn;
	return metadata->batch.complete;
}

static bool file_is_ending(struct metadata_tap *metadata)
{
	return metadata->finishing || metadata->tap.snapshot || nd_tap_next_pivot(&metadata->tap);
}

static void move_on(struct metadata_tap *metadata)
{
	struct nd_tap *tap = &metadata->tap;
	struct nd_pivot *pivot = nd_tap_next_pivot(tap);

	drop_batch(metadata);
	if (tap->snapshot) {
		nd_stream_switch_sink(&tap->stream, NULL);
	} else if (pivot) {
		nd_tap_pass_pivot(tap, pivot);
		metadata->feed->ops->rewind(metadata->feed);
		nd_stream_wake(&tap->stream);
	} else {
		nd_tap_end(tap);
	}
}

/* A file is finished before the next is begun. Later text would be useless after a gap, so a batch
 * that the sink gave up is offered again, for as long as the file is open. */
static bool take(struct nd_stream *stream, struct nd_packet *packet)
{
	struct metadata_tap *metadata = metadata_of_stream(stream);
	bool ending = file_is_ending(metadata);

	if (metadata->refused)
		nd_waiters_wake(&metadata->waiters);
	if (!stream->sink || (ending && metadata->refused) || !has_batch(metadata)) {
		if (ending)
			move_on(metadata);
		if (stream->ending || (!ending && metadata->batch.size == 0) || !stream->sink)
			nd_waiters_wake(&metadata->waiters);
		return false;
	}
	if (ending)
		nd_stream_hurry(stream);
	packet->data = metadata->batch.bytes;
	packet->size = metadata->batch.size;
	packet->restarts = metadata->batch.restarts;
	return true;
}

static void release(struct nd_stream *stream, struct nd_packet *packet)
{
	struct metadata_tap *metadata = metadata_of_stream(stream);

	nd_stream_relax(stream);
	if (packet->stored) {
		drop_batch(metadata);
		return;
	}
	metadata->refused = true;
	if (!file_is_ending(metadata))
		nd_stream_lift_deadline(stream); /* the next offer waits for room */
}

static void finish(struct nd_tap *tap)
{
	if (tap->stream.ending)
		return;
	metadata_of(tap)->finishing = true;
	nd_stream_hurry(&tap->stream);
}

static void signalled(struct nd_watch *watch, uint32_t events)
{
	struct nd_tap *tap = ND_CONTAINER_OF(watch, struct nd_tap, watch);

	nd_stream_wake(&tap->stream);
	if (events & EPOLLHUP)
		finish(tap);
}

static int start(struct nd_tap *tap, struct nd_sink *sink, struct nd_error *err)
{
	nd_stream_start(&tap->stream, sink);
	if (!tap->monitored)
		return 0;
	return nd_loop_watch(tap->stream.loop, &tap->watch, metadata_of(tap)->feed->wait_fd,
			     EPOLLIN | EPOLLET, err);
}

static void rotate(struct nd_tap *tap, struct nd_pivot *pivot)
{
	cds_list_add_tail(&pivot->link, &tap->pivots);
	nd_stream_hurry(&tap->stream);
	if (metadata_of(tap)->refused && tap->channel->has_deadline)
		nd_stream_give_up(&tap->stream); /* its stop has waited already */
}

static void take_snapshot(struct nd_tap *tap, struct nd_sink *sink)
{
	struct nd_metadata_feed *feed = metadata_of(tap)->feed;

	feed->ops->rewind(feed);
	nd_stream_switch_sink(&tap->stream, sink);
	nd_stream_hurry(&tap->stream);
}

static bool pending(struct nd_tap *tap)
{
	struct metadata_tap *metadata = metadata_of(tap);
	struct nd_stream *stream = &tap->stream;

	if (stream->ending || !stream->sink)
		return !nd_stream_settled(stream) || nd_tap_next_pivot(tap);
	if (metadata->refused || metadata->feed_failed)
		return false;
	if (has_batch(metadata) || !nd_stream_settled(stream) || nd_tap_next_pivot(tap)) {
		nd_stream_hurry(stream);
		return true;
	}
	return !metadata->has_text;
}

void nd_metadata_tap_wake_when_stored(struct nd_tap *tap, struct nd_waiter *waiter)
{
	cds_list_add_tail(&waiter->link, &metadata_of(tap)->waiters);
	if (tap->stream.ending)
		nd_waiters_wake(&metadata_of(tap)->waiters);
	else
		nd_stream_wake(&tap->stream);
}

static void free_tap(struct nd_tap *tap)
{
	struct metadata_tap *metadata = metadata_of(tap);

	metadata->feed->ops->free(metadata->feed);
	drop_batch(metadata);
	nd_tap_deinit(tap);
	free(metadata);
}

int nd_metadata_tap_new(struct nd_tap **tap, const struct nd_tap_place *place,
			struct nd_metadata_feed *feed, struct nd_error *err)
{
	static const struct nd_source_ops source = {
		.take = take,
		.release = release,
		.sink_closed = nd_tap_sink_closed,
		.finished = nd_tap_finished,
		.finish = nd_tap_finish,
	};
	static const struct nd_tap_ops ops = {
		.start = start,
		.rotate = rotate,
		.take_snapshot = take_snapshot,
		.pending = pending,
		.finish = finish,
		.free = free_tap,
	};
	struct metadata_tap *metadata = calloc(1, sizeof(*metadata));

	if (!metadata) {
		feed->ops->free(feed);
		return nd_fail(err, -ENOMEM, "making a metadata stream");
	}
	metadata->feed = feed;
	CDS_INIT_LIST_HEAD(&metadata->waiters);
	if (nd_tap_init(&metadata->tap, &ops, &source, place, 1, err) < 0) {
		free_tap(&metadata->tap);
		return err->code;
	}
	metadata->tap.watch.ready = signalled;
	*tap = &metadata->tap;
	return 0;
}
