/* SPDX-License-Identifier: GPL-2.0-only */
/* What becomes of a track's packets once its session has failed, or their chunk is cleared. */
#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/sinks/relayd/stream.h"

#include <inttypes.h>

/* Nothing says how many of them lttng-relayd wrote, so all count as lost. */
static void write_off_unconfirmed(struct nd_relayd_track *track, struct nd_stream *stream)
{
	nd_log_error("%s: %s/%s may lack the last %" PRIu64 " packets that were sent",
		     track->session->label, track->facts.path, track->facts.name,
		     track->sent - track->confirmed);

	for (; track->confirmed < track->sent; track->confirmed++) {
		/* Beyond the indexes that are kept, a later packet stands in. */
		const struct nd_relayd_index *index =
			&track->indexes[track->confirmed % ND_RELAYD_WAITING_INDEXES];

		nd_stream_count_loss(stream, ND_CAUSE_RELAY_FAILED,
				     (struct nd_loss_count){.packets = 1});
		if (stream->source->dropped)
			stream->source->dropped(stream, &(struct nd_packet){.size = index->size,
									    .facts = index->facts});
	}
	track->indexed = track->queried = track->sent;
}

/* Packets that stay in the ring make the tracer count each later event, which nobody could do for
 * a packet. Those in the reserve only take room from other sessions. */
static void drop_packets(struct nd_relayd_track *track, struct nd_relayd_sink *sink)
{
	struct nd_packet *packet, *next;

	cds_list_for_each_entry_safe(packet, next, &sink->packets, link) {
		packet->pinned = true;
		if (!sink->sink.hurried && !nd_packet_is_parked(packet))
			continue;
		track->unlogged_packets++;
		track->unlogged_bytes += packet->size;
		cds_list_del(&packet->link);
		nd_packet_dropped(packet, ND_CAUSE_RELAY_FAILED);
	}
}

void nd_relayd_track_give_up(struct nd_relayd_track *track)
{
	struct nd_relayd_sink *sink = nd_relayd_track_sink(track);

	if (track->has_handle) {
		nd_lane_counters(track->lane)->failed_writes++;
		nd_lane_counters(track->lane)->error = track->session->failure;
	}
	track->has_handle = false;
	nd_relayd_chunk_unref(ND_TAKE(track->chunk));

	if (track->confirmed < track->sent)
		write_off_unconfirmed(track, sink->sink.stream);
	cds_list_for_each_entry(sink, &track->sinks, link) {
		sink->entered = true;
		drop_packets(track, sink);
	}
}

/* A packet that is half sent must be finished. A live stream's packets are counted by its source,
 * and metadata is read by the control connection. */
void nd_relayd_track_drop_cleared(struct nd_relayd_track *track, struct nd_relayd_sink *sink)
{
	struct nd_packet *packet, *next;
	const struct nd_packet *begun =
		track->sender.mid_packet ? nd_relayd_next_packet(sink) : NULL;

	if (track->live || track->content == ND_CONTENT_METADATA)
		return;
	cds_list_for_each_entry_safe(packet, next, &sink->packets, link) {
		if (packet == begun)
			continue;
		cds_list_del(&packet->link);
		nd_packet_dropped(packet, ND_CAUSE_RELAY_FAILED);
	}
}

void nd_relayd_track_log_losses(struct nd_relayd_track *track)
{
	if (track->unlogged_packets == 0)
		return;
	nd_log_error("%s: %s/%s lost %" PRIu64 " packets (%s) that could not be sent",
		     track->session->label, track->facts.path, track->facts.name,
		     track->unlogged_packets, nd_size_format(track->unlogged_bytes).text);
	track->unlogged_packets = track->unlogged_bytes = 0;
}
