/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/instance/audit.h"

#include "common/log.h"
#include "common/text.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* In the order in which they are put back. A kernel may lack some. */
static const struct setting {
	const char *file;
	enum nd_ftrace_harm harm;
} settings[] = {
	{"current_tracer", ND_HARM_EMPTIES},	    {"trace_clock", ND_HARM_EMPTIES},
	{"buffer_subbuf_size_kb", ND_HARM_EMPTIES}, {"buffer_size_kb", ND_HARM_EMPTIES},
	{"buffer_percent", ND_HARM_DIFFERS},	    {"options/overwrite", ND_HARM_DIFFERS},
	{"options/record-cmd", ND_HARM_DIFFERS},    {"options/disable_on_free", ND_HARM_DIFFERS},
	{"options/pause-on-trace", ND_HARM_STOPS},  {"options/markers", ND_HARM_STOPS},
	{"set_event_pid", ND_HARM_STOPS},	    {"set_event_notrace_pid", ND_HARM_STOPS},
	{"tracing_cpumask", ND_HARM_STOPS},
};

_Static_assert(ND_ARRAY_SIZE(settings) == ND_INSTANCE_SETTINGS, "the instance has room for each");

struct audit {
	struct nd_ftrace_instance *instance;
	struct nd_ftrace_findings *findings;
	bool restores;
};

struct event_file {
	char text[PATH_MAX];
};

void nd_ftrace_findings_add(struct nd_ftrace_findings *findings, enum nd_ftrace_harm harm,
			    const char *file)
{
	if (harm <= findings->harm)
		return;
	findings->harm = harm;
	snprintf(findings->file, sizeof(findings->file), "%.159s", file);
}

static struct event_file file_of(const struct nd_ftrace_event *event, const char *name)
{
	struct event_file file;

	snprintf(file.text, sizeof(file.text), "events/%s/%s/%s", event->system, event->name, name);
	return file;
}

/* Returns the value to write to restore the file. For a list of choices, that is the one in
 * brackets. */
static char *read_setting(const struct nd_ftrace_instance *instance, const char *file,
			  struct nd_error *err)
{
	char *text = nd_tracefs_read(instance->handle, file, err);
	const char *choice = text && strcmp(file, "trace_clock") == 0 ? strchr(text, '[') : NULL;

	if (choice) {
		size_t length = strcspn(++choice, "]");

		memmove(text, choice, length);
		text[length] = '\0';
	}
	return text;
}

int nd_ftrace_audit_prepare(struct nd_ftrace_instance *instance, struct nd_error *err)
{
	for (size_t i = 0; i < ND_INSTANCE_SETTINGS; i++) {
		instance->settings[i] = read_setting(instance, settings[i].file, err);
		if (!instance->settings[i] && err->code != -ENOENT)
			return err->code;
		/* A list of tasks that is ours changes as they come and go. */
		if (strstr(settings[i].file, "_pid") && instance->settings[i] &&
		    *instance->settings[i])
			free(ND_TAKE(instance->settings[i]));
	}
	return 0;
}

/* True if it shows what is expected. */
static bool check(const struct audit *audit, const char *file, const char *expected,
		  const char *restored_value, enum nd_ftrace_harm harm)
{
	struct nd_error ignored; /* what cannot be read or written stays a finding */
	ND_CLEANUP(nd_freep) char *text = read_setting(audit->instance, file, &ignored);

	if (text && strcmp(text, expected) == 0)
		return true;
	nd_ftrace_findings_add(audit->findings, harm, file);
	if (audit->restores)
		nd_tracefs_write(audit->instance->handle, file, restored_value, &ignored);
	return false;
}

/* Truncating removes histograms. Any other trigger goes by its own line after a "!". */
static void check_triggers(const struct audit *audit, const char *file, bool has_stack)
{
	struct tracefs_instance *handle = audit->instance->handle;
	struct nd_error ignored; /* the kernel may have no triggers */
	ND_CLEANUP(nd_freep) char *text = nd_tracefs_read(handle, file, &ignored);
	char removal[1024];

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (*line == '#' || !strchr(line, ':') ||
		    (has_stack && nd_starts_with(line, ND_STACK_TRIGGER)))
			continue;
		nd_ftrace_findings_add(audit->findings, ND_HARM_STOPS, file);
		snprintf(removal, sizeof(removal), "!%s", line);
		if (audit->restores && tracefs_instance_file_append(handle, file, removal) < 0)
			tracefs_instance_file_clear(handle, file);
	}
}

/* A new module's event may lack the filter's fields. It is then recorded without. */
static void check_filter(const struct audit *audit, struct nd_ftrace_event *event)
{
	const struct audit read_only = {audit->instance, audit->findings, false};
	const char *expected = event->shown_filter ?: event->filter ?: "none\n";
	struct nd_error err;

	if (!check(&read_only, file_of(event, "filter").text, expected, NULL, ND_HARM_STOPS) &&
	    audit->restores && nd_ftrace_event_set_filter(event, audit->instance->handle, &err) < 0)
		nd_log_warning("ftrace: %s", err.text);
}

/* When an event goes with its module, the kernel empties the rings. */
static void check_event(const struct audit *audit, struct nd_ftrace_event *event)
{
	const struct event_file enable = file_of(event, "enable");
	const bool was_gone = event->is_gone;

	event->is_gone = !tracefs_file_exists(audit->instance->handle, enable.text);
	if (event->is_gone && !was_gone)
		nd_ftrace_findings_add(audit->findings, ND_HARM_EMPTIES, enable.text);
	if (event->is_gone)
		return;
	check_triggers(audit, file_of(event, "trigger").text, event->has_stack);
	check_filter(audit, event);
	/* The star stands for a trigger. */
	event->is_new |=
		!check(audit, enable.text, event->has_stack ? "1*\n" : "1\n", "1", ND_HARM_STOPS);
}

/* An event that somebody else enabled: trace.dat lacks its format, and a trigger on it can stop
 * ours. */
static void check_foreign_event(const struct audit *audit, const struct nd_ftrace_event *event)
{
	check_triggers(audit, file_of(event, "trigger").text, false);
	check(audit, file_of(event, "enable").text, "0\n", "0", ND_HARM_DIFFERS);
}

/* Returns how many of ours are enabled, or -1 if others are too. `audit` may be NULL. */
static ssize_t list_enabled(const struct nd_ftrace_instance *instance, const struct audit *audit)
{
	struct nd_error ignored; /* then none of ours is found */
	ND_CLEANUP(nd_freep) char *text = nd_tracefs_read(instance->handle, "set_event", &ignored);
	bool has_foreign = false;
	ssize_t count = 0;

	for (char *rest = text, *name; (name = strsep(&rest, "\n"));) {
		const char *system = strsep(&name, ":");
		const struct nd_ftrace_event event = {.system = system, .name = name};

		if (!name)
			continue;
		if (nd_ftrace_events_have(&instance->events, &event)) {
			count++;
			continue;
		}
		has_foreign = true;
		if (audit)
			check_foreign_event(audit, &event);
	}
	return has_foreign ? -1 : count;
}

bool nd_ftrace_looks_untouched(const struct nd_ftrace_instance *instance, bool on)
{
	ssize_t present = 0;

	for (size_t i = 0; i < instance->events.count; i++)
		present += !instance->events.items[i].is_gone;
	return tracefs_trace_is_on(instance->handle) == on &&
	       list_enabled(instance, NULL) == present;
}

static void check_all(const struct audit *audit, bool on)
{
	struct nd_ftrace_instance *instance = audit->instance;

	for (size_t i = 0; i < ND_INSTANCE_SETTINGS; i++)
		if (instance->settings[i])
			check(audit, settings[i].file, instance->settings[i], instance->settings[i],
			      settings[i].harm);
	check_triggers(audit, "set_ftrace_filter", false);
	list_enabled(instance, audit);
	for (size_t i = 0; i < instance->events.count; i++)
		check_event(audit, &instance->events.items[i]);
	check(audit, "tracing_on", on ? "1\n" : "0\n", on ? "1" : "0", ND_HARM_STOPS);
}

void nd_ftrace_audit(struct nd_ftrace_instance *instance, bool on,
		     struct nd_ftrace_findings *findings)
{
	check_all(&(struct audit){instance, findings, false}, on);
}

void nd_ftrace_restore(struct nd_ftrace_instance *instance, bool on)
{
	check_all(&(struct audit){instance, &(struct nd_ftrace_findings){0}, true}, on);
}
