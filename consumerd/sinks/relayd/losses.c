/* SPDX-License-Identifier: GPL-2.0-only */
/* What becomes of a stream's packets once its session has failed, or their chunk is cleared. */
#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/sinks/relayd/stream.h"

#include <inttypes.h>

/* Nothing says how many unconfirmed packets lttng-relayd wrote, so all count as lost. */
static void write_off_unconfirmed(struct nd_relayd_stream *stream, struct nd_stream *base)
{
	nd_log_error("%s: %s/%s may lack the last %" PRIu64 " packets that were sent",
		     stream->session->label, stream->facts.path, stream->facts.name,
		     stream->sent - stream->confirmed);

	for (; stream->confirmed < stream->sent; stream->confirmed++) {
		/* Beyond the indexes that are kept, a later packet stands in. */
		const struct nd_relayd_index *index =
			&stream->indexes[stream->confirmed % ND_RELAYD_WAITING_INDEXES];

		nd_stream_count_loss(base, ND_CAUSE_RELAY_FAILED,
				     (struct nd_loss_count){.packets = 1});
		if (base->source->dropped)
			base->source->dropped(base, &(struct nd_packet){.size = index->size,
									.facts = index->facts});
	}
	stream->indexed = stream->queried = stream->sent;
}

/* Packets stay in the ring until a flush, because a full ring makes the tracer count each later
 * event, whereas a dropped packet's events cannot be counted. Parked packets are dropped at once,
 * as they only take reserve from other sessions. */
static void drop_packets(struct nd_relayd_stream *stream, struct nd_relayd_sink *sink)
{
	struct nd_packet *packet, *next;

	cds_list_for_each_entry_safe(packet, next, &sink->packets, link) {
		packet->pinned = true;
		if (!sink->sink.flush_requested && !nd_packet_is_parked(packet))
			continue;
		stream->unlogged_packets++;
		stream->unlogged_bytes += packet->size;
		cds_list_del(&packet->link);
		nd_packet_dropped(packet, ND_CAUSE_RELAY_FAILED);
	}
}

void nd_relayd_stream_give_up(struct nd_relayd_stream *stream)
{
	struct nd_relayd_sink *sink = nd_relayd_stream_sink(stream);

	if (stream->has_handle) {
		nd_disk_queue_counters(stream->disk_queue)->failed_writes++;
		nd_disk_queue_counters(stream->disk_queue)->error = stream->session->failure;
	}
	stream->has_handle = false;
	nd_relayd_chunk_unref(ND_TAKE(stream->chunk));

	if (stream->confirmed < stream->sent)
		write_off_unconfirmed(stream, sink->sink.stream);
	cds_list_for_each_entry(sink, &stream->sinks, link) {
		sink->entered = true;
		drop_packets(stream, sink);
	}
}

/* A packet that is half sent must be finished. A live stream's packets are counted by its source,
 * and metadata is read by the control connection. */
void nd_relayd_stream_drop_cleared(struct nd_relayd_stream *stream, struct nd_relayd_sink *sink)
{
	struct nd_packet *packet, *next;
	const struct nd_packet *begun =
		stream->sender.mid_packet ? nd_relayd_next_packet(sink) : NULL;

	if (stream->live || stream->content == ND_CONTENT_METADATA)
		return;
	cds_list_for_each_entry_safe(packet, next, &sink->packets, link) {
		if (packet == begun)
			continue;
		cds_list_del(&packet->link);
		nd_packet_dropped(packet, ND_CAUSE_RELAY_FAILED);
	}
}

void nd_relayd_stream_log_losses(struct nd_relayd_stream *stream)
{
	if (stream->unlogged_packets == 0)
		return;
	nd_log_error("%s: %s/%s lost %" PRIu64 " packets (%s) that could not be sent",
		     stream->session->label, stream->facts.path, stream->facts.name,
		     stream->unlogged_packets, nd_size_format(stream->unlogged_bytes).text);
	stream->unlogged_packets = stream->unlogged_bytes = 0;
}
