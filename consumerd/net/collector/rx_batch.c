/* SPDX-License-Identifier: GPL-2.0-only */
/* When a stream's packets go to the disk. A write costs about the same CPU whatever its size. */
#include "consumerd/net/collector/rx_stream.h"

#define MAX_BYTES (8 * ND_MIB)

/* However often a sender pushes, its stream is not synced more often than this. */
#define MIN_SYNC_PERIOD (15 * ND_MILLISECOND)

void nd_rx_batch_release(struct nd_rx_stream *stream)
{
	struct nd_rx_batch *batch = &stream->batch;

	nd_loop_cancel_timer(stream->connection->loop, &batch->timer);
	if (cds_list_empty(&batch->records))
		return;
	cds_list_splice(&batch->records, stream->waiting.prev);
	CDS_INIT_LIST_HEAD(&batch->records);
	batch->bytes = 0;
	if (stream->state == ND_RX_STREAMING)
		nd_stream_wake(&stream->base);
}

static void release_with_sync(struct nd_rx_stream *stream)
{
	struct nd_rx_batch *batch = &stream->batch;

	batch->synced_at = nd_loop_now(stream->connection->loop);
	stream->durability.awaited_records =
		cds_list_entry(batch->records.prev, struct nd_rx_record, link)->number + 1;
	nd_rx_batch_release(stream);
}

static void sync_is_due(struct nd_timer *timer)
{
	release_with_sync(ND_CONTAINER_OF(timer, struct nd_rx_stream, batch.timer));
}

void nd_rx_batch_init(struct nd_rx_stream *stream)
{
	CDS_INIT_LIST_HEAD(&stream->batch.records);
	stream->batch.timer.expire = sync_is_due;
}

static bool can_wait(const struct nd_rx_stream *stream, const struct nd_rx_record *rx)
{
	return stream->state == ND_RX_STREAMING && !stream->leaving &&
	       stream->record.fields.content != ND_CONTENT_METADATA &&
	       rx->start.kind == ND_RECORD_PACKET && rx->before + rx->after == 0;
}

static void sync_within(struct nd_rx_stream *stream, uint64_t period)
{
	struct nd_loop *loop = stream->connection->loop;
	struct nd_rx_batch *batch = &stream->batch;
	const uint64_t due = batch->synced_at + period;

	if (due <= nd_loop_now(loop))
		release_with_sync(stream);
	else if (!batch->timer.set || due < batch->timer.due)
		nd_loop_set_timer(loop, &batch->timer, due - nd_loop_now(loop));
}

/* Acknowledgements are cumulative, so any stream's batch would hold this one's up. */
static void push(struct nd_rx_connection *connection)
{
	struct nd_rx_stream *stream;

	cds_list_for_each_entry_reverse(stream, &connection->streams, link) {
		if (stream->used_at < connection->pushed_at)
			break;
		if (!cds_list_empty(&stream->batch.records))
			sync_within(stream, MIN_SYNC_PERIOD);
	}
	connection->pushed_at = nd_loop_now(connection->loop);
}

void nd_rx_batch_add(struct nd_rx_stream *stream, struct nd_rx_record *rx)
{
	struct nd_rx_batch *batch = &stream->batch;

	cds_list_add_tail(&rx->link, &batch->records);
	batch->bytes += rx->size;
	if (!can_wait(stream, rx)) {
		nd_rx_batch_release(stream);
		return;
	}
	sync_within(stream, ND_SYNC_PERIOD);
	if (rx->start.flags & ND_RECORD_PUSH)
		push(stream->connection);
	if (batch->bytes >= MAX_BYTES || !nd_host_share_has_spare_room(stream->connection))
		nd_rx_batch_release(stream);
}
