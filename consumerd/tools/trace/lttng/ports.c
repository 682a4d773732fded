/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/lttng/trace.h"

#include "consumerd/decode/graph.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Only packets say which CPU a stream is of, and gaps come outside them. */
struct stream_cpu {
	const bt_stream *stream;
	uint32_t cpu;
};

struct source {
	struct nd_reading *reading;
	char *name;		  /* its URL or folder */
	struct nd_stand_in batch; /* its files, if it is part of a live session */
	struct nd_graph *graph;
	unsigned references;
};

struct port_cursor {
	struct nd_cursor cursor;
	struct source *source;
	int port;
	ND_LIST(struct stream_cpu) streams;
	const bt_stream *named; /* whose channel this is */
	char channel[256];
	bool has_had_packet;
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

static struct stream_cpu *find_stream(struct port_cursor *port, const bt_stream *stream)
{
	for (ND_EACH(known, &port->streams))
		if (known->stream == stream)
			return known;

	struct stream_cpu *added = nd_list_add(&port->streams);
	*added = (struct stream_cpu){stream, ND_UNKNOWN_CPU};
	return added;
}

/* Returns the stream of an event or a gap, and NULL for other messages. */
static const bt_stream *follow_streams(struct port_cursor *port, const bt_message *message)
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
		port->has_had_packet = true;
		find_stream(port, bt_packet_borrow_stream_const(packet))->cpu =
			cpu_of_packet(packet);
		return NULL;
	case BT_MESSAGE_TYPE_STREAM_END:
		ended = find_stream(port, bt_message_stream_end_borrow_stream_const(message));
		*ended = port->streams.items[--port->streams.count];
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

/* The library names a stream after its first file: CHANNEL_CPU, for an old LTTng. */
static void name_channel(struct port_cursor *port, const bt_stream *stream, uint32_t cpu)
{
	char suffix[16];

	snprintf(port->channel, sizeof(port->channel), "%s",
		 basename(bt_stream_get_name(stream) ?: ""));
	snprintf(suffix, sizeof(suffix), "_%u", cpu);

	char *end = strrchr(port->channel, '_');
	if (end && strcmp(end, suffix) == 0)
		*end = '\0';
	nd_names_add_once(&port->source->reading->channels, port->channel);
}

static enum nd_step step(struct nd_cursor *cursor)
{
	struct port_cursor *port = ND_CONTAINER_OF(cursor, struct port_cursor, cursor);
	const struct source *source = port->source;
	const struct nd_selection *selection = source->reading->selection;
	struct nd_event *event = &cursor->event;
	const bt_message *message;
	struct nd_error err;
	int r = nd_graph_next(source->graph, port->port, &message, &err);

	if (r < 0)
		nd_reading_add_fault(source->reading, source->name, &err);
	if (r <= 0)
		return ND_STEP_END;

	const bt_stream *stream = follow_streams(port, message);
	if (!stream) /* it may still move the time */
		return nd_message_decode(message, selection, event);
	if (source->batch.path && !port->has_had_packet) /* live.c knows what came before */
		return ND_STEP_PASSED;
	event->host = host_of(stream);
	event->cpu = find_stream(port, stream)->cpu;
	if (stream != port->named)
		name_channel(port, stream, event->cpu);
	port->named = stream;

	bool has_cpu = nd_selection_has_cpu(selection, event->cpu);
	enum nd_step decoded = nd_message_decode(message, selection, event);
	return has_cpu && nd_selection_has_channel(selection, port->channel) ? decoded
									     : ND_STEP_PASSED;
}

static void release(struct source *source)
{
	if (--source->references > 0)
		return;
	nd_graph_free(source->graph);
	nd_stand_in_remove(&source->batch);
	free(source->name);
	free(source);
}

static void free_cursor(struct nd_cursor *cursor)
{
	struct port_cursor *port = ND_CONTAINER_OF(cursor, struct port_cursor, cursor);

	release(port->source);
	nd_event_deinit(&cursor->event);
	free(port->streams.items);
	free(port);
}

static void add_source(struct nd_reading *reading, const char *name, struct nd_graph *graph,
		       struct nd_stand_in batch, uint64_t begin)
{
	struct source *source = nd_allocated(malloc(sizeof(*source)));

	*source = (struct source){.reading = reading,
				  .name = nd_allocated(strdup(name)),
				  .batch = batch,
				  .graph = graph,
				  .references = 1};
	for (size_t i = 0; i < nd_graph_port_count(source->graph); i++) {
		struct port_cursor *port = nd_allocated(malloc(sizeof(*port)));

		*port = (struct port_cursor){
			.cursor = {.step = step,
				   .free = free_cursor,
				   .event = {.time = begin, .channel = port->channel}},
			.source = source,
			.port = (int)i,
		};
		port->cursor.event.bookmark =
			nd_bookmark_open(batch.path ? NULL : reading->bookmarks, name, i, 0);
		source->references++;
		reading->has_nanoseconds = true;
		nd_merge_add(&reading->merge, &port->cursor);
	}
	release(source);
}

void nd_ports_open(struct nd_reading *reading, const char *name)
{
	struct nd_error err;
	struct nd_graph *graph = nd_graph_open_folders((char *const *)&name, 1, &err);

	if (graph)
		add_source(reading, name, graph, (struct nd_stand_in){0}, 0);
	else
		nd_reading_add_fault(reading, name, &err);
}

int nd_ports_open_batch(struct nd_reading *reading, const char *url, struct nd_stand_in *batch,
			uint64_t begin, struct nd_error *err)
{
	struct nd_graph *graph = nd_graph_open_folders(&batch->path, 1, err);

	if (!graph)
		return err->code;
	add_source(reading, url, graph, *batch, begin);
	*batch = (struct nd_stand_in){0};
	return 0;
}

bool nd_trace_open_with_functions(struct nd_reading *reading, char *const *folders, size_t count)
{
	struct nd_error err;
	struct nd_graph *graph = nd_graph_open_with_functions(folders, count, &err);

	if (graph)
		add_source(reading, *folders, graph, (struct nd_stand_in){0}, 0);
	else
		nd_reading_add_note(reading, "%s: its functions have no names: %s", *folders,
				    err.text);
	return graph;
}
