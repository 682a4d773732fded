/* SPDX-License-Identifier: GPL-2.0-only */
/* Under the flight recorder, a snapshot session's ring is drained into history. A snapshot or a
 * clearing flushes the ring, and takes effect once the reader has got that far. */
#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/sources/lttng/stream/data_stream_state.h"

enum {
	/* Each snapshot of an idle stream would add a packet, for every later one to carry. */
	MAX_EMPTY_RUN = 64
};

bool nd_data_stream_can_keep_history(struct data_stream *data)
{
	const struct nd_histories *node = &data->stream.base.home->histories;
	const struct nd_ring *ring = data->reader.ring;
	uint64_t size = (ring->packet_count ?: USUAL_PACKET_COUNT) * ring->packet_size;

	if (data->stream.monitored || !node->entries)
		return false;
	if (size > node->budget)
		nd_log_warning_once(
			"%s, and any like it, keeps no history: its ring of %s holds more than "
			"the reserve has room for, which is %s",
			data->stream.label, nd_size_format(size).text,
			nd_size_format(node->budget).text);
	return size <= node->budget;
}

/* The clock is read first: an event that misses the flush is stamped later. */
void nd_data_stream_write_history(struct data_stream *data, struct nd_sink *sink)
{
	struct nd_snapshot *snapshot = ND_TAKE(data->stream.snapshot);
	struct nd_ring_reader *reader = &data->reader;

	data->request = (struct nd_history_request){
		.job = &snapshot->job,
		.sink = sink,
		.until = nd_ring_reader_time(reader),
		.byte_limit = snapshot->packet_limit * reader->ring->packet_size,
	};
	bool even_if_empty = data->tracing != TRACING_STOPPED &&
			     data->stream.base.history.empty_run < MAX_EMPTY_RUN;

	/* A full ring has no room for the packet that would count what it is discarding. */
	if (!nd_data_stream_flush(data, even_if_empty) && even_if_empty && !data->writers_gone)
		data->request.until = 0;
	nd_ring_reader_look(reader);
	data->request_end = nd_ring_reader_end(reader);
	nd_stream_wake(&data->stream.base);
}

static bool has_reached(struct data_stream *data, uint64_t position)
{
	return data->reader.cursor >= position || !nd_data_stream_has_packet(data);
}

void nd_data_stream_serve_history(struct data_stream *data)
{
	struct nd_stream *base = &data->stream.base;

	if (data->stream.drained && data->clear_end > 0 && has_reached(data, data->clear_end)) {
		data->clear_end = 0;
		nd_ring_reader_close_losses(&data->reader);
		nd_history_clear(&base->history);
		if (data->reader.leaves_packets)
			nd_ring_reader_catch_up(&data->reader);
	}
	if (data->request.sink && has_reached(data, data->request_end)) {
		nd_stream_write_history(base, &data->request);
		data->request.sink = NULL;
	}
}
