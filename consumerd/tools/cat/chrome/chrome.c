/* SPDX-License-Identifier: GPL-2.0-only */
/* The Trace Event Format. Two parts of the file wait in temporary files until the end: the kernel's
 * lines, and the entries of threads whose process is not known yet. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/tools/cat/chrome/spans.h"
#include "consumerd/tools/cat/chrome/systrace.h"
#include "consumerd/tools/cat/chrome/tracks.h"
#include "consumerd/tools/cat/format.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/lttng/stand_in.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#define OPENING "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"

/* Where the ends were not recorded, the beginnings would pile up. */
#define MAX_OPEN_SPANS 256

/* All that follows from an event's name. */
struct name {
	char *text;
	struct nd_span_edge edge;
	struct nd_systrace_role role;
};

struct chrome {
	struct nd_cat_output *out;
	/* Viewers read times as doubles, which cannot hold a date to the nanosecond. */
	uint64_t origin;
	struct nd_tracks tracks;
	uint64_t gaps, gap_end; /* so far, and the latest */
	struct name names[251]; /* a cache, by the address of the text */
	struct nd_cat_output waiting, lines, scratch;
};

static void put_microseconds(struct nd_cat_output *out, const char *key, uint64_t nanoseconds)
{
	nd_put(out, key);
	nd_put_unsigned(out, nanoseconds / ND_MICROSECOND);
	nd_put(out, ".");
	nd_put_padded(out, nanoseconds % ND_MICROSECOND, 3);
}

static void put_text(struct nd_cat_output *out, const char *text)
{
	nd_put_long(out, text, strlen(text));
}

static uint64_t since_origin(const struct chrome *chrome, uint64_t time)
{
	return time - MIN(time, chrome->origin);
}

/* Up to its name. A waiting entry is a line that begins with its thread's number. */
static struct nd_cat_output *begin_entry(struct chrome *chrome, const struct nd_track *track,
					 uint64_t time, const uint64_t *end)
{
	struct nd_cat_output *out = track->pid ? chrome->out : &chrome->waiting;

	if (track->pid)
		nd_put_track(out, track);
	else
		nd_put_unsigned(out, track->tid);
	put_microseconds(out, ",\"ts\":", since_origin(chrome, time));
	if (end)
		put_microseconds(out, ",\"dur\":", *end - MIN(*end, time));
	nd_put(out, end ? ",\"ph\":\"X\",\"name\":" : ",\"ph\":\"i\",\"s\":\"t\",\"name\":");
	return out;
}

static void put_instant(struct chrome *chrome, const struct nd_track *track,
			const struct nd_event *event, const struct nd_field *marker)
{
	struct nd_cat_output *out = begin_entry(chrome, track, event->time, NULL);

	if (marker)
		nd_put_json_field(out, marker);
	else
		nd_put_json_string(out, event->name);
	nd_put(out, ",\"args\":{");
	nd_put_json_details(out, event);
	nd_put(out, "}},\n");
}

/* Viewers drop a slice that overlaps another in part. */
static void put_gap(struct chrome *chrome, struct nd_track *track, const struct nd_event *gap)
{
	const uint64_t begin = MAX(gap->time, track->gap_end);
	struct nd_cat_output *out = begin_entry(chrome, track, begin, &gap->end);

	nd_put(out, "\"GAP\",\"args\":{");
	nd_put_json_details(out, gap);
	nd_put(out, "}},\n");
	track->gap_end = MAX(begin, gap->end);
	chrome->gap_end = MAX(chrome->gap_end, gap->end);
	chrome->gaps++;
}

/* Without its end, it is an event like any other. */
static void put_span(struct chrome *chrome, const struct nd_track *track, struct nd_open_span *span,
		     const struct nd_event *end)
{
	struct nd_cat_output *out = begin_entry(chrome, track, span->time, end ? &end->time : NULL);

	put_text(out, end ? span->name : span->event_name);
	nd_put(out, ",\"args\":{");
	put_text(out, span->details);
	if (end) {
		nd_put(out,
		       span->gaps == chrome->gaps ? ",\"end\":{" : ",\"meets_gap\":true,\"end\":{");
		nd_put_json_details(out, end);
		nd_put(out, "}");
	}
	nd_put(out, "}},\n");
	free(span->stem);
	free(span->event_name);
	free(span->name);
	free(span->details);
}

static void abandon_spans(struct chrome *chrome, struct nd_track *track, size_t kept)
{
	while (track->spans.count > kept)
		put_span(chrome, track, &track->spans.items[--track->spans.count], NULL);
}

static char *take_scratch(struct chrome *chrome)
{
	return nd_allocated(strdup(nd_cat_output_take(&chrome->scratch) ?: "null"));
}

static bool open_span(struct chrome *chrome, struct nd_track *track, const struct nd_event *event,
		      const char *stem)
{
	struct nd_open_span span = {.time = event->time,
				    .gaps = chrome->gaps - (chrome->gap_end > event->time)};

	nd_put_json_details(&chrome->scratch, event);

	const char *details = nd_cat_output_take(&chrome->scratch);
	if (!details)
		return false;
	span.details = nd_allocated(strdup(details));
	span.stem = nd_allocated(strdup(stem));
	nd_put_json_string(&chrome->scratch, event->name);
	span.event_name = take_scratch(chrome);
	nd_put_span_name(&chrome->scratch, event, stem);
	span.name = take_scratch(chrome);
	if (track->spans.count == MAX_OPEN_SPANS) {
		put_span(chrome, track, track->spans.items, NULL);
		memmove(track->spans.items, track->spans.items + 1,
			--track->spans.count * sizeof(span));
	}
	*nd_list_add(&track->spans) = span;
	return true;
}

static bool close_span(struct chrome *chrome, struct nd_track *track, const struct nd_event *event,
		       const char *stem)
{
	size_t depth = track->spans.count;

	while (depth > 0 && strcmp(track->spans.items[depth - 1].stem, stem) != 0)
		depth--;
	if (depth == 0)
		return false;
	abandon_spans(chrome, track, depth);
	put_span(chrome, track, &track->spans.items[--track->spans.count], event);
	return true;
}

/* LTTng's kernel events have no thread unless a context was added, but the last switch tells. */
static bool find_thread(struct chrome *chrome, size_t host, const struct nd_event *event,
			struct nd_event_thread *thread)
{
	if (nd_event_thread(event, thread))
		return true;
	if (strchr(event->name, ':'))
		return false;

	struct nd_track *cpu = nd_tracks_cpu(&chrome->tracks, host, event);
	const struct nd_field *next =
		strcmp(event->name, "sched_switch") == 0 ? nd_event_find(event, "next_tid") : NULL;
	thread->tid = cpu->running;
	if (next)
		cpu->running = next->integer;
	return thread->tid > 0;
}

static void learn_process(const struct nd_field *marker, struct nd_event_thread *thread)
{
	char start[16] = "";

	if (marker)
		memcpy(start, marker->string.bytes, MIN(marker->string.length, sizeof(start) - 1));
	if (start[0] == 'B' && start[1] == '|')
		thread->pid = strtoul(start + 2, NULL, 10);
}

static const struct name *look_up(struct chrome *chrome, const char *text)
{
	struct name *name = &chrome->names[(uintptr_t)text % ND_ARRAY_SIZE(chrome->names)];

	if (name->text && strcmp(name->text, text) == 0)
		return name;
	free(name->text);
	name->text = nd_allocated(strdup(text));
	name->role = nd_systrace_role_of(text);
	nd_span_edge_of(text, &name->edge);
	return name;
}

static void put_event(struct chrome *chrome, size_t host, const struct nd_event *event)
{
	struct nd_event_thread thread = {0};
	const bool has_thread = find_thread(chrome, host, event, &thread);
	const struct name *name = look_up(chrome, event->name);
	const struct nd_span_edge *edge = &name->edge;
	const struct nd_field *marker = nd_marker_text(name->role, event);

	learn_process(marker, &thread);

	struct nd_track *track = thread.tid > 0 && !edge->is_interrupt
					 ? nd_tracks_thread(&chrome->tracks, host, &thread)
					 : nd_tracks_cpu(&chrome->tracks, host, event);
	/* A viewer has the CPUs of one host only. */
	if (host == 0 && nd_put_systrace_line(&chrome->lines, name->role, event, &thread,
					      since_origin(chrome, event->time)))
		return;

	/* Without a thread, several threads' spans would be mixed up. */
	const bool is_edge = edge->kind != ND_NO_EDGE && (has_thread || edge->is_interrupt);
	if (!is_edge || !(edge->kind == ND_SPAN_BEGINS ? open_span : close_span)(chrome, track,
										 event, edge->stem))
		put_instant(chrome, track, event, marker);
}

static void open_spool(struct nd_cat_output *spool, const struct nd_cat_output *out)
{
	struct nd_error err;

	spool->interrupted = out->interrupted;
	spool->fd = nd_stand_in_new_file(&err);
	spool->error = MAX(-spool->fd, 0);
}

static void print(struct nd_printer *printer, const struct nd_event *event)
{
	struct chrome *chrome = printer->state;

	if (!chrome) {
		chrome = printer->state = nd_allocated(calloc(1, sizeof(*chrome)));
		chrome->out = &printer->out;
		chrome->origin = event->time;
		chrome->scratch.fd = -1;
		open_spool(&chrome->waiting, chrome->out);
		open_spool(&chrome->lines, chrome->out);
		nd_put(chrome->out, OPENING);
	}

	const size_t host = nd_tracks_host(&chrome->tracks, event->host);
	if (event->kind == ND_EVENT_RECORDED)
		put_event(chrome, host, event);
	else
		put_gap(chrome, nd_tracks_cpu(&chrome->tracks, host, event), event);
}

/* To be read from its start. NULL if it failed, which then is the output's failure. */
static FILE *take_spool(struct nd_cat_output *spool, struct nd_cat_output *out)
{
	ND_CLEANUP(nd_closep) int fd = spool->fd;

	nd_cat_output_flush(spool);
	if (spool->error && !out->error) {
		nd_log_error("writing to %s (TMPDIR chooses the place): %s", nd_stand_in_place(),
			     strerror(spool->error));
		out->error = spool->error;
	}
	if (spool->error)
		return NULL;
	lseek(fd, 0, SEEK_SET);
	return nd_allocated(fdopen(nd_take_fd(&fd), "r"));
}

static void put_waiting(struct chrome *chrome)
{
	ND_CLEANUP(nd_input_closep) FILE *file = take_spool(&chrome->waiting, chrome->out);
	ND_CLEANUP(nd_freep) char *line = NULL;
	char *rest;

	for (size_t room = 0; file && getline(&line, &room, file) > 0;) {
		nd_put_track(chrome->out,
			     nd_tracks_find(&chrome->tracks, strtoull(line, &rest, 10)));
		put_text(chrome->out, rest);
	}
}

static void put_lines(struct chrome *chrome)
{
	ND_CLEANUP(nd_input_closep) FILE *file = take_spool(&chrome->lines, chrome->out);
	char *bytes = chrome->scratch.bytes;

	nd_put(chrome->out, ",\"systemTraceEvents\":\"# tracer: nop\\n");
	for (size_t size; file && (size = fread(bytes, 1, ND_CAT_OUTPUT_SIZE, file)) > 0;)
		nd_put_long(chrome->out, bytes, size);
	nd_put(chrome->out, "\"");
}

static void end_track(struct nd_track *track, void *chrome)
{
	abandon_spans(chrome, track, 0);
}

static void finish(struct nd_printer *printer)
{
	ND_CLEANUP(nd_freep) struct chrome *chrome = printer->state;
	struct nd_cat_output *out = &printer->out;

	if (!chrome) {
		nd_put(out, OPENING "]}\n");
		return;
	}
	nd_tracks_for_each(&chrome->tracks, end_track, chrome);
	put_waiting(chrome);
	nd_put_track_names(out, &chrome->tracks);
	/* The last entry has no comma. */
	nd_put_track(out, &(struct nd_track){.tid = INT32_MAX});
	nd_put(out, ",\"ph\":\"M\",\"name\":\"producer\",\"args\":{\"name\":\"numadrain\"}}\n]");
	put_lines(chrome);
	nd_put(out, ",\"otherData\":{\"origin_ns\":\"");
	nd_put_unsigned(out, chrome->origin);
	nd_put(out, "\"}}\n");
	nd_tracks_deinit(&chrome->tracks);
	for (size_t i = 0; i < ND_ARRAY_SIZE(chrome->names); i++)
		free(chrome->names[i].text);
}

const struct nd_format nd_format_chrome = {.name = "chrome", .print = print, .finish = finish};
