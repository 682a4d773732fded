/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/reader/lttng/live.h"

#include "consumerd/reader/lttng/graph.h"
#include "consumerd/reader/lttng/messages.h"

#include <errno.h>

/* Only packets say which CPU a stream is of, and gaps come outside them. */
struct stream_cpu {
	const bt_stream *stream;
	uint32_t cpu;
};

struct live_cursor {
	struct nd_cursor cursor;
	struct nd_reading *reading;
	const char *url;
	struct nd_graph *graph;
	ND_LIST(struct stream_cpu) streams;
};

static uint32_t cpu_of_packet(const bt_packet *packet)
{
	const bt_field *context = packet ? bt_packet_borrow_context_field_const(packet) : NULL;
	const bt_field *cpu =
		context ? bt_field_structure_borrow_member_field_by_name_const(context, "cpu_id")
			: NULL;

	if (!cpu || bt_field_get_class_type(cpu) != BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER)
		return ND_UNKNOWN_CPU;
	return bt_field_integer_unsigned_get_value(cpu);
}

static struct stream_cpu *find_stream(struct live_cursor *live, const bt_stream *stream)
{
	for (ND_EACH(known, &live->streams))
		if (known->stream == stream)
			return known;

	struct stream_cpu *added = nd_list_add(&live->streams);
	*added = (struct stream_cpu){stream, ND_UNKNOWN_CPU};
	return added;
}

/* Returns the stream of an event or a gap, and NULL for other messages. */
static const bt_stream *follow_streams(struct live_cursor *live, const bt_message *message)
{
	const bt_packet *packet;
	struct stream_cpu *ended;

	switch (bt_message_get_type(message)) {
	case BT_MESSAGE_TYPE_EVENT:
		return bt_event_borrow_stream_const(bt_message_event_borrow_event_const(message));
	case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
		return bt_message_discarded_events_borrow_stream_const(message);
	case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
		return bt_message_discarded_packets_borrow_stream_const(message);
	case BT_MESSAGE_TYPE_PACKET_BEGINNING:
		packet = bt_message_packet_beginning_borrow_packet_const(message);
		find_stream(live, bt_packet_borrow_stream_const(packet))->cpu =
			cpu_of_packet(packet);
		return NULL;
	case BT_MESSAGE_TYPE_STREAM_END:
		ended = find_stream(live, bt_message_stream_end_borrow_stream_const(message));
		*ended = live->streams.items[--live->streams.count];
		return NULL;
	default:
		return NULL;
	}
}

static const char *host_of(const bt_stream *stream)
{
	const bt_value *host = bt_trace_borrow_environment_entry_value_by_name_const(
		bt_stream_borrow_trace_const(stream), "hostname");

	return host && bt_value_is_string(host) ? bt_value_string_get(host) : "";
}

static enum nd_step step(struct nd_cursor *cursor)
{
	struct live_cursor *live = ND_CONTAINER_OF(cursor, struct live_cursor, cursor);
	const struct nd_selection *selection = live->reading->selection;
	struct nd_event *event = &cursor->event;
	const bt_message *message;
	struct nd_error err;
	int r = nd_graph_next(live->graph, 0, &message, &err);

	if (r == -EAGAIN)
		return ND_STEP_IDLE;
	if (r < 0)
		nd_reading_add_fault(live->reading, live->url, &err);
	if (r <= 0)
		return ND_STEP_END;

	const bt_stream *stream = follow_streams(live, message);
	if (nd_message_decode(message, selection, event) != ND_STEP_EVENT)
		return ND_STEP_PASSED;
	event->host = host_of(stream);
	event->cpu = find_stream(live, stream)->cpu;
	if (event->cpu != ND_UNKNOWN_CPU && !nd_selection_has_cpu(selection, event->cpu))
		return ND_STEP_PASSED;
	return ND_STEP_EVENT;
}

static void free_cursor(struct nd_cursor *cursor)
{
	struct live_cursor *live = ND_CONTAINER_OF(cursor, struct live_cursor, cursor);

	nd_graph_free(live->graph);
	nd_event_deinit(&cursor->event);
	free(live->streams.items);
	free(live);
}

void nd_live_open(struct nd_reading *reading, const char *url)
{
	struct nd_error err;
	struct nd_graph *graph = nd_graph_open_live(url, &err);

	if (!graph) {
		nd_reading_add_fault(reading, url, &err);
		return;
	}

	struct live_cursor *live = nd_allocated(malloc(sizeof(*live)));
	*live = (struct live_cursor){
		/* The library does not pass on the names of channels. */
		.cursor = {.step = step, .free = free_cursor, .event.channel = ""},
		.reading = reading,
		.url = url,
		.graph = graph,
	};
	nd_merge_add(&reading->merge, &live->cursor);
}
