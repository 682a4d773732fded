/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/check/plan_json.h"

#include "consumerd/service/control/control_client.h"

#include <string.h>

static json_object *text_or_null(const char *text)
{
	return text && *text ? json_object_new_string(text) : NULL;
}

static json_object *set_to_json(const struct nd_cpuset *set)
{
	json_object *array = json_object_new_array();

	nd_cpuset_for_each(member, set)
		json_object_array_add(array, json_object_new_uint64(member));
	return array;
}

static json_object *lines_to_json(const char *text)
{
	json_object *array = json_object_new_array();

	for (const char *end; (end = strchr(text, '\n')); text = end + 1)
		json_object_array_add(array, json_object_new_string_len(text, (int)(end - text)));
	return array;
}

static json_object *thread_to_json(const struct nd_plan_drain *drain)
{
	json_object *object = json_object_new_object();

	json_object_object_add(object, "node", json_object_new_int(drain->node));
	json_object_object_add(object, "cpus", set_to_json(&drain->runs_on));
	json_object_object_add(object, "reserve_bytes",
			       drain->reserve.given ? json_object_new_uint64(drain->reserve.bytes)
						    : NULL);
	return object;
}

static json_object *memory_to_json(const struct nd_plan_node *node)
{
	json_object *object = json_object_new_object();
	bool placed = node->memory_node != ND_NO_NODE;

	json_object_object_add(object, "node",
			       placed ? json_object_new_int(node->memory_node) : NULL);
	json_object_object_add(object, "total_bytes", json_object_new_uint64(node->memory_bytes));
	return object;
}

static json_object *node_to_json(const struct nd_plan *plan, const struct nd_plan_node *node)
{
	json_object *object = json_object_new_object(), *disks = json_object_new_array();

	for (size_t i = 0; i < node->disks.count; i++)
		json_object_array_add(disks, text_or_null(plan->disks[node->disks.items[i]].path));
	json_object_object_add(object, "node", json_object_new_int(node->id));
	json_object_object_add(object, "cpus", set_to_json(&node->cpus));
	json_object_object_add(object, "offline_cpus", set_to_json(&node->offline_cpus));
	json_object_object_add(object, "thread", thread_to_json(&plan->drains[node->drain]));
	json_object_object_add(object, "memory", memory_to_json(node));
	json_object_object_add(object, "disks", disks);

	json_object *interfaces = json_object_new_array();
	for (unsigned i = 0; i < node->interface_count; i++)
		json_object_array_add(interfaces,
				      text_or_null(plan->interfaces[node->interfaces[i]].name));
	json_object_object_add(object, "interfaces", interfaces);
	return object;
}

static json_object *disk_to_json(const struct nd_plan_disk *disk)
{
	json_object *object = json_object_new_object();

	json_object_object_add(object, "path", text_or_null(disk->path));
	json_object_object_add(object, "device", text_or_null(disk->storage.device));
	json_object_object_add(object, "attached_nodes", set_to_json(&disk->storage.nodes));
	json_object_object_add(object, "free_bytes", json_object_new_uint64(disk->free_bytes));
	return object;
}

static json_object *relay_to_json(const struct nd_relay_settings *relay)
{
	if (!*relay->to.host)
		return NULL;

	json_object *object = json_object_new_object();
	json_object_object_add(object, "to", text_or_null(nd_peer_name_format(&relay->to).text));
	json_object_object_add(object, "tls",
			       json_object_new_boolean(relay->tls.mode == ND_TLS_ON));
	json_object_object_add(object, "compression",
			       text_or_null(nd_compression_name(relay->compression)));
	json_object_object_add(object, "spool",
			       text_or_null(relay->spool.limit > 0 ? relay->spool.path : NULL));
	json_object_object_add(object, "spool_limit_bytes",
			       json_object_new_uint64(relay->spool.limit));
	return object;
}

static json_object *collect_to_json(const struct nd_collect_settings *collect)
{
	if (!*collect->output)
		return NULL;

	json_object *object = json_object_new_object();
	json_object_object_add(object, "listen",
			       text_or_null(nd_listen_address_format(&collect->listen).text));
	json_object_object_add(object, "tls",
			       json_object_new_boolean(collect->tls.mode == ND_TLS_ON));
	json_object_object_add(object, "output", text_or_null(collect->output));
	return object;
}

static json_object *ftrace_to_json(const struct nd_ftrace_settings *ftrace)
{
	if (!*ftrace->events)
		return NULL;

	json_object *object = json_object_new_object();
	json_object_object_add(object, "events", text_or_null(ftrace->events));
	json_object_object_add(object, "buffer_bytes", json_object_new_uint64(ftrace->buffer));
	json_object_object_add(object, "clock", text_or_null(ftrace->clock));
	json_object_object_add(object, "output", text_or_null(ftrace->output));
	json_object_object_add(object, "rotate_bytes", json_object_new_uint64(ftrace->rotate.size));
	json_object_object_add(object, "rotate_ns", json_object_new_uint64(ftrace->rotate.time));
	json_object_object_add(object, "quota_bytes", json_object_new_uint64(ftrace->quota));
	return object;
}

static json_object *flight_to_json(const struct nd_flight_settings *flight)
{
	if (!nd_flight_is_on(flight))
		return NULL;

	json_object *object = json_object_new_object(), *sessions = json_object_new_array();
	for (size_t i = 0; i < flight->session_count; i++)
		json_object_array_add(sessions, text_or_null(flight->sessions[i]));
	json_object_object_add(object, "output", text_or_null(flight->output));
	json_object_object_add(object, "before_ns", json_object_new_uint64(flight->before));
	json_object_object_add(object, "after_ns", json_object_new_uint64(flight->after));
	json_object_object_add(object, "hold_off_ns", json_object_new_uint64(flight->hold_off));
	json_object_object_add(object, "sessions", sessions);
	json_object_object_add(object, "trigger_count",
			       json_object_new_uint64(flight->trigger_count));
	return object;
}

static void add_service(json_object *object, const struct nd_service_settings *service)
{
	json_object *rings = json_object_new_array();

	for (size_t i = 0; i < service->rings.count; i++)
		json_object_array_add(rings, json_object_new_uint64(service->rings.sizes[i]));
	json_object_object_add(object, "ring_bytes", rings);
	json_object_object_add(object, "ftrace", ftrace_to_json(&service->ftrace));
	json_object_object_add(object, "flight_recorder", flight_to_json(&service->flight));
	json_object_object_add(object, "relay", relay_to_json(&service->relay));
	json_object_object_add(object, "collect", collect_to_json(&service->collect));
	json_object_object_add(object, "archive", text_or_null(service->archive.to));
	json_object_object_add(object, "control",
			       text_or_null(nd_usual_control_path(service).text));
	json_object_object_add(object, "metrics",
			       text_or_null(nd_listen_address_format(&service->metrics).text));
}

json_object *nd_plan_to_json(const struct nd_plan *plan)
{
	json_object *object = json_object_new_object();
	json_object *nodes = json_object_new_array(), *disks = json_object_new_array();

	for (size_t i = 0; i < plan->node_count; i++)
		json_object_array_add(nodes, node_to_json(plan, &plan->nodes[i]));
	for (size_t i = 0; i < plan->disk_count; i++)
		json_object_array_add(disks, disk_to_json(&plan->disks[i]));
	json_object_object_add(object, "config", text_or_null(plan->config_path));
	json_object_object_add(object, "io", text_or_null(nd_io_mode_name(plan->io)));
	json_object_object_add(object, "priority",
			       text_or_null(nd_priority_format(plan->fifo_priority).text));
	add_service(object, &plan->service);
	json_object_object_add(object, "nodes", nodes);
	json_object_object_add(object, "disks", disks);
	json_object_object_add(object, "notes", lines_to_json(plan->notes));
	return object;
}
