/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/check/check.h"

#include "common/clock.h"
#include "common/units.h"
#include "consumerd/service/control/control_client.h"

#include <string.h>
#include <sys/param.h>

enum column {
	NODE,
	CPUS,
	THREAD,
	MEMORY,
	COLUMNS, /* the disks come after them, and need no padding */
};

struct row {
	char cells[COLUMNS][2 * sizeof(struct nd_cpuset_text) + 32];
};

#define SET_CELL(row, column, ...) snprintf((row).cells[column], sizeof(*(row).cells), __VA_ARGS__)

static const struct row heading = {{"NODE", "CPUS", "THREAD RUNS ON", "RING MEMORY"}};

static struct row describe_node(const struct nd_plan *plan, const struct nd_plan_node *node)
{
	const struct nd_plan_drain *drain = &plan->drains[node->drain];
	struct row row;

	SET_CELL(row, NODE, "%d", node->id);
	if (nd_cpuset_is_empty(&node->offline_cpus))
		SET_CELL(row, CPUS, "%s", nd_cpuset_format(&node->cpus).text);
	else
		SET_CELL(row, CPUS, "%s (offline: %s)", nd_cpuset_format(&node->cpus).text,
			 nd_cpuset_format(&node->offline_cpus).text);

	if (drain->node == node->id)
		SET_CELL(row, THREAD, "%s", nd_cpuset_format(&drain->runs_on).text);
	else
		SET_CELL(row, THREAD, "(node %d's thread)", drain->node);

	if (node->memory_node == ND_NO_NODE)
		SET_CELL(row, MEMORY, "any (no NUMA)");
	else
		SET_CELL(row, MEMORY, "node %d (%s)", node->memory_node,
			 nd_size_format(node->memory_bytes).text);
	return row;
}

static void widen(int widths[COLUMNS], struct row row)
{
	for (int column = 0; column < COLUMNS; column++)
		widths[column] = MAX(widths[column], (int)strlen(row.cells[column]));
}

static void print_cells(const int widths[COLUMNS], struct row row, FILE *out)
{
	for (int column = 0; column < COLUMNS; column++)
		fprintf(out, "%-*s  ", widths[column], row.cells[column]);
}

static void print_disk(const struct nd_plan *plan, const struct nd_plan_disk *disk, FILE *out)
{
	unsigned nodes = nd_cpuset_count(&disk->storage.nodes);

	fprintf(out, "%s (%s", disk->path,
		*disk->storage.device ? disk->storage.device : "no block device");
	if (nodes > 0)
		fprintf(out, " on node%s %s", nodes > 1 ? "s" : "",
			nd_cpuset_format(&disk->storage.nodes).text);
	else if (plan->node_count > 1)
		fputs(", node unknown", out);
	fprintf(out, ", %s free)\n", nd_size_format(disk->free_bytes).text);
}

static void print_table(const struct nd_plan *plan, FILE *out)
{
	int widths[COLUMNS] = {0};

	widen(widths, heading);
	for (size_t i = 0; i < plan->node_count; i++)
		widen(widths, describe_node(plan, &plan->nodes[i]));

	print_cells(widths, heading, out);
	fputs("DISKS\n", out);
	for (size_t i = 0; i < plan->node_count; i++) {
		const struct nd_plan_node *node = &plan->nodes[i];

		print_cells(widths, describe_node(plan, node), out);
		if (node->disks.count == 0)
			fputs("the trace's own folder\n", out);
		for (size_t turn = 0; turn < node->disks.count; turn++) {
			if (turn > 0)
				print_cells(widths, (struct row){0}, out);
			print_disk(plan, &plan->disks[node->disks.items[turn]], out);
		}
	}
}

void nd_plan_print(const struct nd_plan *plan, FILE *out)
{
	fprintf(out, "Plan from %s (io: %s, priority: %s)\n",
		plan->config_path ?: "the built-in defaults", nd_io_mode_name(plan->io),
		nd_priority_format(plan->fifo_priority).text);
	print_table(plan, out);
	if (*plan->notes)
		fprintf(out, "\n%s", plan->notes);
}

static void print_reserve(const struct nd_plan_drain *drain, FILE *out)
{
	fprintf(out, "node %d: ", drain->node);
	if (!drain->reserve.given)
		fputs("the default, taken only when needed\n", out);
	else if (drain->reserve.bytes == 0)
		fputs("off\n", out);
	else
		fprintf(out, "%s, claimed at start\n", nd_size_format(drain->reserve.bytes).text);
}

static void print_interfaces(const struct nd_plan *plan, FILE *out)
{
	for (size_t i = 0; plan->interface_count > 0 && i < plan->node_count; i++) {
		const struct nd_plan_node *node = &plan->nodes[i];

		fprintf(out, "%snode %d: ", i == 0 ? "Network  " : "         ", node->id);
		for (unsigned turn = 0; turn < node->interface_count; turn++)
			fprintf(out, "%s%s", turn > 0 ? ", " : "",
				plan->interfaces[node->interfaces[turn]].name);
		fputs(node->interface_count > 0 ? "\n" : "as the routing table says\n", out);
	}
}

static const char *describe_tls(const struct nd_tls_settings *tls)
{
	return tls->mode == ND_TLS_ON ? "with TLS" : "in plain text";
}

static void print_destinations(const struct nd_service_settings *settings, FILE *out)
{
	const struct nd_relay_settings *relay = &settings->relay;
	const struct nd_collect_settings *collect = &settings->collect;

	if (relay->collector_count > 0) {
		for (size_t i = 0; i < relay->collector_count; i++)
			fprintf(out, "%s %s", i ? " or" : "Relay    to",
				nd_peer_name_format(&relay->collectors[i]).text);
		fprintf(out, ", %s; compression: %s\n", describe_tls(&relay->tls),
			nd_compression_name(relay->compression));
		if (relay->spool.limit > 0)
			fprintf(out, "Spool    %s, up to %s\n", relay->spool.path,
				nd_size_format(relay->spool.limit).text);
		else
			fputs("Spool    off\n", out);
	}
	if (*collect->output)
		fprintf(out, "Collect  from %s, %s, into %s\n",
			nd_listen_address_format(&collect->listen).text,
			describe_tls(&collect->tls), collect->output);
	if (collect->limits.quota)
		fprintf(out, "Quota    %s in all\n", nd_size_format(collect->limits.quota).text);
	if (collect->limits.host_quota)
		fprintf(out, "Quota    %s for each host\n",
			nd_size_format(collect->limits.host_quota).text);
	if (collect->limits.retention)
		fprintf(out, "Delete   finished chunks after %g days\n",
			(double)collect->limits.retention / ND_SECOND / ND_DAY_SECONDS);
	if (*settings->archive.to)
		fprintf(out, "Archive  to %s, %s local files\n", settings->archive.to,
			settings->archive.keep_local ? "keeping" : "then deleting");
}

static void print_ftrace(const struct nd_service_settings *service, FILE *out)
{
	const struct nd_ftrace_settings *ftrace = &service->ftrace;
	const char *use = *service->flight.output ? "for snapshots" : "only for cat --follow";

	if (!*ftrace->events)
		return;
	fprintf(out, "ftrace   %s; %s per CPU; clock %s\n", ftrace->events,
		nd_size_format(ftrace->buffer).text, ftrace->clock);
	fprintf(out, "         %s%s", *ftrace->output ? "into " : use, ftrace->output);
	if (ftrace->rotate.size > 0)
		fprintf(out, ", in chunks of %s", nd_size_format(ftrace->rotate.size).text);
	if (ftrace->rotate.time > 0)
		fprintf(out, ", anew every %g s", (double)ftrace->rotate.time / ND_SECOND);
	if (ftrace->quota > 0)
		fprintf(out, ", within %s", nd_size_format(ftrace->quota).text);
	fputc('\n', out);
}

static void print_flight(const struct nd_flight_settings *flight, FILE *out)
{
	if (!nd_flight_is_on(flight))
		return;
	fprintf(out, "History  %g s", (double)flight->before / ND_SECOND);
	if (*flight->output)
		fprintf(out, ", and %g s after a firing, into %s\n",
			(double)flight->after / ND_SECOND, flight->output);
	else
		fputs(", only for lttng snapshot record\n", out);
	for (size_t i = 0; i < flight->session_count; i++)
		fprintf(out, "         with session %s\n", flight->sessions[i]);
	for (const struct nd_trigger_settings *trigger = flight->triggers;
	     trigger < flight->triggers + flight->trigger_count; trigger++)
		fprintf(out, "         fires at over %g ms from %s.%s to %s.%s\n",
			(double)trigger->over / ND_MILLISECOND, trigger->from.event,
			trigger->from.key, trigger->to.event, trigger->to.key);
}

void nd_plan_print_service(const struct nd_plan *plan, FILE *out)
{
	const struct nd_ring_claims *rings = &plan->service.rings;
	const struct nd_address_text metrics = nd_listen_address_format(&plan->service.metrics);

	for (size_t i = 0; i < plan->drain_count; i++) {
		fputs(i == 0 ? "Reserve  " : "         ", out);
		print_reserve(&plan->drains[i], out);
	}
	fputs("Rings    ", out);
	for (size_t i = 0; i < rings->count; i++)
		fprintf(out, "%s%s", i > 0 ? ", " : "", nd_size_format(rings->sizes[i]).text);
	fputs(rings->count > 0 ? " per CPU, claimed at start\n" : "none claimed\n", out);
	print_ftrace(&plan->service, out);
	print_flight(&plan->service.flight, out);
	print_interfaces(plan, out);
	print_destinations(&plan->service, out);
	fprintf(out, "Control  %s\n", nd_usual_control_path(&plan->service).text);
	if (*metrics.text)
		fprintf(out, "Metrics  http://%s/metrics\n", metrics.text);
	else
		fputs("Metrics  off\n", out);
}
