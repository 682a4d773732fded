/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/trigger/probe.h"

#include "common/text.h"
#include "consumerd/formats/dat/page.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* A read that races with a writer gives 0, although there is more. From Linux 6.8, so can one of
 * an empty ring. */
#define MAX_EMPTY_READS 1000

static int make_instance(struct nd_probe *probe, const struct nd_plan *plan, const char *name,
			 const struct nd_trigger_end *event, uint64_t buffer, struct nd_error *err)
{
	struct nd_ftrace_settings settings;

	nd_ftrace_settings_init(&settings);
	settings.buffer = buffer;
	snprintf(settings.events, sizeof(settings.events), "%s:%s", event->system, event->event);
	if (*event->filter &&
	    nd_ftrace_add_filter(&settings, settings.events, event->filter, err) < 0)
		return err->code;

	int r = nd_ftrace_instance_init(&probe->instance, plan, &settings, name, err);
	nd_ftrace_events_deinit(&probe->instance.events); /* they point into the settings */
	return r ?: nd_tracefs_write(probe->instance.handle, "buffer_percent", "0", err);
}

/* From malloc, or NULL. */
static char *read_settings(const struct nd_probe *probe)
{
	struct tracefs_instance *handle = probe->instance.handle;
	const char *system = probe->event.system, *event = probe->event.event;
	ND_CLEANUP(nd_freep) char *clock = tracefs_get_clock(handle);
	ND_CLEANUP(nd_freep)
	char *cpus = tracefs_instance_file_read(handle, "tracing_cpumask", NULL);
	ND_CLEANUP(nd_freep)
	char *enable = tracefs_event_file_read(handle, system, event, "enable", NULL);
	ND_CLEANUP(nd_freep)
	char *filter = tracefs_event_file_read(handle, system, event, "filter", NULL);
	char *all;

	if (!clock || !cpus || !enable || !filter ||
	    asprintf(&all, "%d %s %s %c %s", tracefs_trace_is_on(handle), clock, cpus, *enable,
		     filter) < 0)
		return NULL;
	return all;
}

bool nd_probe_is_intact(const struct nd_probe *probe)
{
	ND_CLEANUP(nd_freep) char *settings = read_settings(probe);

	/* Running out of descriptors is no change. */
	return !settings || !probe->settings || strcmp(settings, probe->settings) == 0;
}

int nd_probe_init(struct nd_probe *probe, const struct nd_plan *plan, const char *name,
		  const struct nd_trigger_end *event, uint64_t buffer, struct nd_error *err)
{
	const struct nd_ftrace_ring_info *rings = &probe->instance.rings;
	char file[64];

	*probe = (struct nd_probe){.event = *event};
	if (nd_event_field_find(&probe->key, event->system, event->event, event->key, err) < 0 ||
	    make_instance(probe, plan, name, event, buffer, err) < 0)
		return err->code;
	probe->pipes = calloc(rings->cpu_count, sizeof(*probe->pipes));
	for (unsigned cpu = 0; probe->pipes && cpu < rings->cpu_count; cpu++)
		probe->pipes[cpu] = -1;
	probe->polled = calloc(rings->cpu_count + 1, sizeof(*probe->polled));
	probe->page = malloc(rings->page_size);
	if (!probe->pipes || !probe->polled || !probe->page)
		return nd_fail(err, -ENOMEM, "preparing to read it");

	for (unsigned cpu = 0; cpu < rings->cpu_count; cpu++) {
		snprintf(file, sizeof(file), "per_cpu/cpu%u/trace_pipe_raw", cpu);
		probe->pipes[cpu] =
			nd_tracefs_open(probe->instance.handle, file, O_RDONLY | O_NONBLOCK, err);
		if (probe->pipes[cpu] < 0)
			return err->code;
		probe->polled[cpu] = (struct pollfd){.fd = probe->pipes[cpu], .events = POLLIN};
	}
	if (nd_ftrace_instance_switch(&probe->instance, true, err) < 0)
		return err->code;
	probe->settings = read_settings(probe);
	return 0;
}

void nd_probe_deinit(struct nd_probe *probe)
{
	for (unsigned cpu = 0; probe->pipes && cpu < probe->instance.rings.cpu_count; cpu++)
		nd_closep(&probe->pipes[cpu]);
	if (probe->instance.handle)
		nd_ftrace_instance_deinit(&probe->instance, false);
	free(probe->pipes);
	free(probe->polled);
	free(probe->page);
	free(probe->settings);
	*probe = (struct nd_probe){0};
}

/* Returns the time of its last event. libtraceevent's kbuffer would hide the loss before a page
 * that begins with a time stamp or padding. */
static uint64_t walk_page(struct nd_probe *probe, unsigned cpu, nd_probe_visitor *visit,
			  void *context)
{
	size_t size = probe->instance.rings.page_size;
	struct nd_ftrace_records records;
	struct nd_ftrace_record record;

	nd_ftrace_records_init(&records, ND_THIS_MACHINE, probe->page, size, size);

	bool found = nd_ftrace_records_next(&records, &record) > 0;
	if (records.lost > 0)
		visit(context, probe, cpu, records.time, NULL);
	for (; found; found = nd_ftrace_records_next(&records, &record) > 0)
		visit(context, probe, cpu, records.time, record.bytes);
	return records.time;
}

static bool has_events(const struct nd_probe *probe, unsigned cpu)
{
	char file[64];

	snprintf(file, sizeof(file), "per_cpu/cpu%u/stats", cpu);

	ND_CLEANUP(nd_freep)
	char *stats = tracefs_instance_file_read(probe->instance.handle, file, NULL);
	return !stats || nd_number_after(stats, "entries:") > 0;
}

void nd_probe_read(struct nd_probe *probe, uint64_t time, nd_probe_visitor *visit, void *context)
{
	for (unsigned cpu = 0; cpu < probe->instance.rings.cpu_count; cpu++) {
		unsigned empty_reads = 0;
		ssize_t size;

		do
			size = read(probe->pipes[cpu], probe->page,
				    probe->instance.rings.page_size);
		while (size > 0 ? walk_page(probe, cpu, visit, context) <= time
				: size == 0 && (empty_reads > 0 || has_events(probe, cpu)) &&
					  ++empty_reads < MAX_EMPTY_READS);
		probe->polled[cpu].fd = size < 0 && errno != EAGAIN ? -1 : probe->pipes[cpu];
	}
}
