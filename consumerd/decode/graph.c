/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/decode/graph.h"

#include "common/list.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct port {
	bt_self_component_port_input *input;
	bt_message_iterator *iterator;
	bt_message_array_const batch; /* we own its messages from `given` - 1 on */
	uint64_t count, given;
};

struct nd_graph {
	bt_graph *graph;
	const bt_component_source *source;
	const bt_component_filter *filter; /* the last, if any lie before the sink */
	struct port *ports;
	size_t port_count;

	/* A request to the sink, and its answer. */
	struct port *wanted;
	int result;
	struct nd_error *err;
};

/* The deepest cause says the most. */
static int take_error(struct nd_error *err)
{
	const bt_error *error = bt_current_thread_take_error();
	const char *text = "it gave no reason";

	if (error && bt_error_get_cause_count(error) > 0)
		text = bt_error_cause_get_message(bt_error_borrow_cause_by_index(error, 0));
	nd_reject(err, -EBADMSG, "libbabeltrace2: %s", text);
	if (error)
		bt_error_release(error);
	return err->code;
}

static bt_component_class_initialize_method_status
add_ports(bt_self_component_sink *sink, bt_self_component_sink_configuration *configuration,
	  const bt_value *parameters, void *context)
{
	struct nd_graph *graph = context;

	bt_self_component_set_data(bt_self_component_sink_as_self_component(sink), graph);
	for (size_t i = 0; i < graph->port_count; i++) {
		char name[24];

		snprintf(name, sizeof(name), "%zu", i);
		if (bt_self_component_sink_add_input_port(sink, name, NULL, &graph->ports[i].input))
			return BT_COMPONENT_CLASS_INITIALIZE_METHOD_STATUS_ERROR;
	}
	return BT_COMPONENT_CLASS_INITIALIZE_METHOD_STATUS_OK;
}

static int fetch_batch(bt_self_component_sink *sink, struct port *port, struct nd_error *err)
{
	if (!port->iterator &&
	    bt_message_iterator_create_from_sink_component(sink, port->input, &port->iterator))
		return take_error(err);

	switch (bt_message_iterator_next(port->iterator, &port->batch, &port->count)) {
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_OK:
		return 1;
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_END:
		return 0;
	default:
		return take_error(err);
	}
}

/* Never fails, as that would make the whole graph useless. */
static bt_component_class_sink_consume_method_status consume(bt_self_component_sink *sink)
{
	struct nd_graph *graph =
		bt_self_component_get_data(bt_self_component_sink_as_self_component(sink));

	graph->result = fetch_batch(sink, graph->wanted, graph->err);
	return BT_COMPONENT_CLASS_SINK_CONSUME_METHOD_STATUS_OK;
}

static size_t output_count(const struct nd_graph *graph)
{
	return graph->filter ? 1 : bt_component_source_get_output_port_count(graph->source);
}

static const bt_port_output *output(const struct nd_graph *graph, size_t index)
{
	return graph->filter
		       ? bt_component_filter_borrow_output_port_by_index_const(graph->filter, index)
		       : bt_component_source_borrow_output_port_by_index_const(graph->source,
									       index);
}

static int add_sink(struct nd_graph *graph, struct nd_error *err)
{
	bt_component_class_sink *class =
		nd_allocated(bt_component_class_sink_create("numadrain", consume));
	const bt_component_sink *sink;

	graph->port_count = output_count(graph);
	graph->ports = nd_allocated(calloc(graph->port_count + 1, sizeof(*graph->ports)));
	bt_component_class_sink_set_initialize_method(class, add_ports);

	bool failed = bt_graph_add_sink_component_with_initialize_method_data(
		graph->graph, class, "sink", NULL, graph, BT_LOGGING_LEVEL_NONE, &sink);
	for (size_t i = 0; i < graph->port_count && !failed; i++)
		failed = bt_graph_connect_ports(
			graph->graph, output(graph, i),
			bt_component_sink_borrow_input_port_by_index_const(sink, i), NULL);
	if (failed)
		take_error(err);
	bt_component_class_sink_put_ref(class);
	return failed ? err->code : 0;
}

/* Each is loaded once, and kept: finding it means opening every installed plug-in. */
static const bt_plugin *find_plugin(const bt_plugin **kept, const char *name, struct nd_error *err)
{
	bt_logging_set_global_level(BT_LOGGING_LEVEL_NONE);
	if (!*kept)
		bt_plugin_find(name, BT_TRUE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, kept);
	bt_current_thread_clear_error();
	if (!*kept)
		nd_reject(err, -ENOENT, "libbabeltrace2's %s plug-in is not installed", name);
	return *kept;
}

static const bt_component_class_source *find_source_class(const char *name, struct nd_error *err)
{
	static const bt_plugin *ctf;

	if (!find_plugin(&ctf, "ctf", err))
		return NULL;

	const bt_component_class_source *class =
		bt_plugin_borrow_source_component_class_by_name_const(ctf, name);
	if (!class)
		nd_reject(err, -ENOENT, "libbabeltrace2 has no %s", name);
	return class;
}

static int add_filter(struct nd_graph *graph, const bt_plugin *plugin, const char *name,
		      struct nd_error *err)
{
	const bt_component_class_filter *class =
		plugin ? bt_plugin_borrow_filter_component_class_by_name_const(plugin, name) : NULL;
	const bt_component_filter *filter;

	if (!class)
		return plugin ? nd_reject(err, -ENOENT, "libbabeltrace2 has no %s", name)
			      : err->code;
	if (bt_graph_add_filter_component(graph->graph, class, name, NULL, BT_LOGGING_LEVEL_NONE,
					  &filter))
		return take_error(err);
	for (size_t i = 0; i < output_count(graph); i++)
		if (bt_graph_connect_ports(
			    graph->graph, output(graph, i),
			    bt_component_filter_borrow_input_port_by_index_const(filter, i), NULL))
			return take_error(err);
	graph->filter = filter;
	return 0;
}

static int add_debug_info(struct nd_graph *graph, struct nd_error *err)
{
	static const bt_plugin *utils, *lttng_utils;

	return add_filter(graph, find_plugin(&utils, "utils", err), "muxer", err)
		       ?: add_filter(graph, find_plugin(&lttng_utils, "lttng-utils", err),
				     "debug-info", err);
}

static bt_value *new_parameters(char *const *inputs, size_t count)
{
	bt_value *parameters = nd_allocated(bt_value_map_create()), *array;

	if (bt_value_map_insert_empty_array_entry(parameters, "inputs", &array))
		nd_allocated(NULL);
	for (size_t i = 0; i < count; i++)
		if (bt_value_array_append_string_element(array, inputs[i]))
			nd_allocated(NULL);
	return parameters;
}

int nd_graph_check_ctf_2(struct nd_error *err)
{
	if (ND_DECODES_CTF_2)
		return 0;
	return nd_reject(
		err, -EPROTONOSUPPORT,
		"it is CTF 2, which libbabeltrace2 " ND_BABELTRACE_VERSION
		" cannot decode; that takes numadrain built with libbabeltrace2 2.1 or later");
}

/* CTF 2 needs version 1 of the library's message protocol. */
static struct nd_graph *open_graph(char *const *folders, size_t count, bool names_code,
				   struct nd_error *err)
{
	const bt_component_class_source *class = find_source_class("fs", err);
	bt_value *parameters = new_parameters(folders, count);
	struct nd_graph *graph = nd_allocated(calloc(1, sizeof(*graph)));
	int r;

	graph->graph = nd_allocated(bt_graph_create(ND_DECODES_CTF_2));
	if (!class)
		r = err->code;
	else if (bt_graph_add_source_component(graph->graph, class, "source", parameters,
					       BT_LOGGING_LEVEL_NONE, &graph->source))
		r = take_error(err);
	else
		r = (names_code ? add_debug_info(graph, err) : 0) ?: add_sink(graph, err);
	bt_value_put_ref(parameters);
	if (r == 0)
		return graph;
	nd_graph_free(graph);
	return NULL;
}

struct nd_graph *nd_graph_open_folders(char *const *folders, size_t count, struct nd_error *err)
{
	return open_graph(folders, count, false, err);
}

struct nd_graph *nd_graph_open_with_functions(char *const *folders, size_t count,
					      struct nd_error *err)
{
	return open_graph(folders, count, true, err);
}

static void close_port(struct port *port)
{
	for (uint64_t i = port->given ? port->given - 1 : 0; i < port->count; i++)
		bt_message_put_ref(port->batch[i]);
	bt_message_iterator_put_ref(port->iterator);
	*port = (struct port){0};
}

void nd_graph_free(struct nd_graph *graph)
{
	if (!graph)
		return;
	for (size_t i = 0; i < graph->port_count; i++)
		close_port(&graph->ports[i]);
	bt_graph_put_ref(graph->graph);
	free(graph->ports);
	free(graph);
}

size_t nd_graph_port_count(const struct nd_graph *graph)
{
	return graph->port_count;
}

int nd_graph_find_port(const struct nd_graph *graph, uint64_t stream_class, uint64_t instance)
{
	char suffix[64];
	size_t length = snprintf(suffix, sizeof(suffix), " | %" PRIu64 " | %" PRIu64, stream_class,
				 instance);

	for (size_t i = 0; i < graph->port_count; i++) {
		const char *name = bt_port_get_name(bt_port_output_as_port_const(output(graph, i)));

		if (strlen(name) >= length && strcmp(name + strlen(name) - length, suffix) == 0)
			return (int)i;
	}
	return -ENOENT;
}

int nd_graph_next(struct nd_graph *graph, int number, const bt_message **message,
		  struct nd_error *err)
{
	struct port *port = &graph->ports[number];

	if (port->given > 0)
		bt_message_put_ref(port->batch[port->given - 1]);
	if (port->given == port->count) {
		port->given = port->count = 0;
		graph->wanted = port;
		graph->err = err;
		if (bt_graph_run_once(graph->graph) != BT_GRAPH_RUN_ONCE_STATUS_OK)
			return take_error(err);
		if (graph->result != 1) {
			port->count = 0;
			close_port(port);
			return graph->result;
		}
	}
	*message = port->batch[port->given++];
	return 1;
}
