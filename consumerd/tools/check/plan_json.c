/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/check/check.h"

#include "common/cleanup.h"
#include "common/json.h"
#include "consumerd/service/control/control_client.h"

#include <string.h>

static void put_set(bool *ok, json_object *object, const char *key, const struct nd_cpuset *set)
{
	json_object *array = nd_json_put_array(ok, object, key);

	nd_cpuset_for_each(member, set)
		nd_json_put_count(ok, array, NULL, member);
}

/* Null unless it is configured. */
static json_object *put_section(bool *ok, json_object *object, const char *key, bool configured)
{
	if (configured)
		return nd_json_put_object(ok, object, key);
	nd_json_put_null(ok, object, key);
	return NULL;
}

static void describe_node(bool *ok, json_object *object, const struct nd_plan *plan,
			  const struct nd_plan_node *node)
{
	const struct nd_plan_drain *drain = &plan->drains[node->drain];

	nd_json_put_int(ok, object, "node", node->id);
	put_set(ok, object, "cpus", &node->cpus);
	put_set(ok, object, "offline_cpus", &node->offline_cpus);

	json_object *thread = nd_json_put_object(ok, object, "thread");
	nd_json_put_int(ok, thread, "node", drain->node);
	put_set(ok, thread, "cpus", &drain->runs_on);
	nd_json_put_count_or_null(ok, thread, "reserve_bytes", drain->reserve.given,
				  drain->reserve.bytes);

	json_object *memory = nd_json_put_object(ok, object, "memory");
	nd_json_put_count_or_null(ok, memory, "node", node->memory_node != ND_NO_NODE,
				  (uint64_t)node->memory_node);
	nd_json_put_count(ok, memory, "total_bytes", node->memory_bytes);

	json_object *disks = nd_json_put_array(ok, object, "disks");
	for (size_t i = 0; i < node->disks.count; i++)
		nd_json_put_nonempty(ok, disks, NULL, plan->disks[node->disks.items[i]].path);

	json_object *interfaces = nd_json_put_array(ok, object, "interfaces");
	for (unsigned i = 0; i < node->interface_count; i++)
		nd_json_put_nonempty(ok, interfaces, NULL,
				     plan->interfaces[node->interfaces[i]].name);
}

static void describe_disk(bool *ok, json_object *object, const struct nd_plan_disk *disk)
{
	nd_json_put_nonempty(ok, object, "path", disk->path);
	nd_json_put_nonempty(ok, object, "device", disk->storage.device);
	put_set(ok, object, "attached_nodes", &disk->storage.nodes);
	nd_json_put_count(ok, object, "free_bytes", disk->free_bytes);
}

static void put_relay(bool *ok, json_object *parent, const struct nd_relay_settings *relay)
{
	json_object *object = put_section(ok, parent, "relay", relay->collector_count > 0);

	if (!object)
		return;
	nd_json_put_nonempty(ok, object, "to", nd_peer_name_format(relay->collectors).text);

	json_object *collectors = nd_json_put_array(ok, object, "collectors");
	for (size_t i = 0; i < relay->collector_count; i++)
		nd_json_put_text(ok, collectors, NULL,
				 nd_peer_name_format(&relay->collectors[i]).text);
	nd_json_put_flag(ok, object, "tls", relay->tls.mode == ND_TLS_ON);
	nd_json_put_nonempty(ok, object, "compression", nd_compression_name(relay->compression));
	nd_json_put_nonempty(ok, object, "spool",
			     relay->spool.limit > 0 ? relay->spool.path : NULL);
	nd_json_put_count(ok, object, "spool_limit_bytes", relay->spool.limit);
}

static void put_collect(bool *ok, json_object *parent, const struct nd_collect_settings *collect)
{
	json_object *object = put_section(ok, parent, "collect", *collect->output);

	if (!object)
		return;
	nd_json_put_nonempty(ok, object, "listen", nd_listen_address_format(&collect->listen).text);
	nd_json_put_flag(ok, object, "tls", collect->tls.mode == ND_TLS_ON);
	nd_json_put_nonempty(ok, object, "output", collect->output);
	nd_json_put_count(ok, object, "quota_bytes", collect->limits.quota);
	nd_json_put_count(ok, object, "host_quota_bytes", collect->limits.host_quota);
	nd_json_put_count(ok, object, "retention_ns", collect->limits.retention);
}

static void put_ftrace(bool *ok, json_object *parent, const struct nd_ftrace_settings *ftrace)
{
	json_object *object = put_section(ok, parent, "ftrace", *ftrace->events);

	if (!object)
		return;
	nd_json_put_nonempty(ok, object, "events", ftrace->events);
	nd_json_put_count(ok, object, "buffer_bytes", ftrace->buffer);
	nd_json_put_nonempty(ok, object, "clock", ftrace->clock);
	nd_json_put_nonempty(ok, object, "output", ftrace->output);
	nd_json_put_count(ok, object, "rotate_bytes", ftrace->rotate.size);
	nd_json_put_count(ok, object, "rotate_ns", ftrace->rotate.time);
	nd_json_put_count(ok, object, "quota_bytes", ftrace->quota);
}

static void put_flight(bool *ok, json_object *parent, const struct nd_flight_settings *flight)
{
	json_object *object = put_section(ok, parent, "flight_recorder", nd_flight_is_on(flight));

	if (!object)
		return;
	nd_json_put_nonempty(ok, object, "output", flight->output);
	nd_json_put_count(ok, object, "before_ns", flight->before);
	nd_json_put_count(ok, object, "after_ns", flight->after);
	nd_json_put_count(ok, object, "hold_off_ns", flight->hold_off);

	json_object *sessions = nd_json_put_array(ok, object, "sessions");
	for (size_t i = 0; i < flight->session_count; i++)
		nd_json_put_nonempty(ok, sessions, NULL, flight->sessions[i]);
	nd_json_put_count(ok, object, "trigger_count", flight->trigger_count);
}

static void put_service(bool *ok, json_object *object, const struct nd_service_settings *service)
{
	json_object *rings = nd_json_put_array(ok, object, "ring_bytes");

	for (size_t i = 0; i < service->rings.count; i++)
		nd_json_put_count(ok, rings, NULL, service->rings.sizes[i]);
	put_ftrace(ok, object, &service->ftrace);
	put_flight(ok, object, &service->flight);
	put_relay(ok, object, &service->relay);
	put_collect(ok, object, &service->collect);
	nd_json_put_nonempty(ok, object, "archive", service->archive.to);
	nd_json_put_nonempty(ok, object, "control", nd_usual_control_path(service).text);
	nd_json_put_nonempty(ok, object, "metrics",
			     nd_listen_address_format(&service->metrics).text);
}

json_object *nd_plan_to_json(const struct nd_plan *plan)
{
	ND_CLEANUP(nd_json_putp) json_object *object = json_object_new_object();
	bool ok = true;

	nd_json_put_nonempty(&ok, object, "config", plan->config_path);
	nd_json_put_nonempty(&ok, object, "io", nd_io_mode_name(plan->io));
	nd_json_put_nonempty(&ok, object, "priority", nd_priority_format(plan->fifo_priority).text);
	put_service(&ok, object, &plan->service);

	json_object *nodes = nd_json_put_array(&ok, object, "nodes");
	for (size_t i = 0; i < plan->node_count; i++)
		describe_node(&ok, nd_json_put_object(&ok, nodes, NULL), plan, &plan->nodes[i]);

	json_object *disks = nd_json_put_array(&ok, object, "disks");
	for (size_t i = 0; i < plan->disk_count; i++)
		describe_disk(&ok, nd_json_put_object(&ok, disks, NULL), &plan->disks[i]);

	json_object *notes = nd_json_put_array(&ok, object, "notes");
	for (const char *line = plan->notes, *end; (end = strchr(line, '\n')); line = end + 1)
		nd_json_put(&ok, notes, NULL, json_object_new_string_len(line, (int)(end - line)));
	return ok ? ND_TAKE(object) : NULL;
}
