/* SPDX-License-Identifier: GPL-2.0-only */
/* The Trace Event Format. A channel stands as a process and each of its CPUs as a thread; events
 * are instants, and gaps are slices. */
#include "common/clock.h"
#include "common/list.h"
#include "consumerd/tools/cat/format.h"

#define OPENING "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"

struct thread {
	uint32_t cpu;
	unsigned id;
};

struct process {
	char *host, *channel;
	unsigned id;
	ND_LIST(struct thread) threads;
};

struct chrome {
	/* Viewers read times as doubles, which cannot hold a date to the nanosecond. */
	uint64_t origin;
	ND_LIST(struct process) processes;
	unsigned last_id;
};

static void put_ids(struct nd_cat_output *out, unsigned process, unsigned thread)
{
	nd_put(out, "\"pid\":");
	nd_put_unsigned(out, process);
	nd_put(out, ",\"tid\":");
	nd_put_unsigned(out, thread);
}

static void put_microseconds(struct nd_cat_output *out, uint64_t nanoseconds)
{
	nd_put_unsigned(out, nanoseconds / ND_MICROSECOND);
	nd_put(out, ".");
	nd_put_padded(out, nanoseconds % ND_MICROSECOND, 3);
}

static struct process *process_of(struct chrome *chrome, struct nd_cat_output *out,
				  const struct nd_event *event)
{
	for (ND_EACH(known, &chrome->processes))
		if (strcmp(known->channel, event->channel) == 0 &&
		    strcmp(known->host, event->host) == 0)
			return known;

	struct process *process = nd_list_add(&chrome->processes);
	process->host = nd_allocated(strdup(event->host));
	process->channel = nd_allocated(strdup(event->channel));
	process->id = ++chrome->last_id;

	nd_put(out, "{\"ph\":\"M\",\"name\":\"process_name\",");
	put_ids(out, process->id, process->id);
	nd_put(out, ",\"args\":{\"name\":\"");
	nd_put_escaped(out, event->host, strlen(event->host), ND_ESCAPES_JSON);
	nd_put(out, *event->host && *event->channel ? " " : "");
	nd_put_escaped(out, event->channel, strlen(event->channel), ND_ESCAPES_JSON);
	nd_put(out, "\"}},\n");
	return process;
}

static unsigned thread_of(struct chrome *chrome, struct nd_cat_output *out, struct process *process,
			  uint32_t cpu)
{
	for (ND_EACH(known, &process->threads))
		if (known->cpu == cpu)
			return known->id;
	*nd_list_add(&process->threads) = (struct thread){cpu, ++chrome->last_id};

	nd_put(out, "{\"ph\":\"M\",\"name\":\"thread_name\",");
	put_ids(out, process->id, chrome->last_id);
	nd_put(out, ",\"args\":{\"name\":\"CPU ");
	if (cpu == ND_UNKNOWN_CPU)
		nd_put(out, "unknown");
	else
		nd_put_unsigned(out, cpu);
	nd_put(out, "\"}},\n");
	return chrome->last_id;
}

static void print(struct nd_printer *printer, const struct nd_event *event)
{
	struct nd_cat_output *out = &printer->out;
	struct chrome *chrome = printer->state;

	nd_put(out, chrome ? ",\n" : OPENING);
	if (!chrome) {
		chrome = printer->state = nd_allocated(calloc(1, sizeof(*chrome)));
		chrome->origin = event->time;
	}

	struct process *process = process_of(chrome, out, event);
	unsigned thread = thread_of(chrome, out, process, event->cpu);
	if (event->kind == ND_EVENT_RECORDED) {
		nd_put(out, "{\"ph\":\"i\",\"s\":\"t\",\"name\":");
		nd_put_json_string(out, event->name);
	} else {
		nd_put(out, "{\"ph\":\"X\",\"name\":\"GAP\",\"dur\":");
		put_microseconds(out, event->end - event->time);
	}
	nd_put(out, ",\"ts\":");
	put_microseconds(out, event->time > chrome->origin ? event->time - chrome->origin : 0);
	nd_put(out, ",");
	put_ids(out, process->id, thread);
	nd_put(out, ",\"args\":{");
	nd_put_json_details(out, event);
	nd_put(out, "}}");
}

static void finish(struct nd_printer *printer)
{
	struct nd_cat_output *out = &printer->out;
	struct chrome *chrome = printer->state;

	if (!chrome) {
		nd_put(out, OPENING "]}\n");
		return;
	}
	nd_put(out, "\n],\"otherData\":{\"origin_ns\":\"");
	nd_put_unsigned(out, chrome->origin);
	nd_put(out, "\"}}\n");

	for (ND_EACH(process, &chrome->processes)) {
		free(process->host);
		free(process->channel);
		free(process->threads.items);
	}
	free(chrome->processes.items);
	free(chrome);
}

const struct nd_format nd_format_chrome = {.name = "chrome", .print = print, .finish = finish};
