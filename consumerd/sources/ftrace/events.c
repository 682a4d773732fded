/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/events.h"

#include "config/spelling.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* "SYSTEM:NAME", or either alone. */
static bool matches(const char *pattern, const struct nd_ftrace_event *event)
{
	const char *colon = strchr(pattern, ':');

	if (!colon)
		return fnmatch(pattern, event->system, 0) == 0 ||
		       fnmatch(pattern, event->name, 0) == 0;
	return fnmatch(*(colon + 1) ? colon + 1 : "*", event->name, 0) == 0 &&
	       fnmatch(colon > pattern ? strndupa(pattern, (size_t)(colon - pattern)) : "*",
		       event->system, 0) == 0;
}

static bool matches_any(const char *patterns, const struct nd_ftrace_event *event)
{
	for (char *rest = strdupa(patterns), *pattern; (pattern = strsep(&rest, ","));)
		if (matches(pattern, event))
			return true;
	return false;
}

static int by_name(const void *first, const void *second)
{
	const struct nd_ftrace_event *a = first, *b = second;

	return strcmp(a->system, b->system) ?: strcmp(a->name, b->name);
}

static int list_all(struct nd_ftrace_events *events, struct nd_error *err)
{
	size_t lines = 1;

	events->text = nd_tracefs_read(NULL, "available_events", err);
	if (!events->text)
		return err->code;
	for (const char *at = events->text; *at; at++)
		lines += *at == '\n';
	events->items = calloc(lines, sizeof(*events->items));
	if (!events->items)
		return nd_fail(err, -ENOMEM, "listing the events");

	for (char *rest = events->text, *name; (name = strsep(&rest, "\n"));) {
		const char *system = strsep(&name, ":");

		if (name)
			events->items[events->count++] =
				(struct nd_ftrace_event){system, name, NULL};
	}
	qsort(events->items, events->count, sizeof(*events->items), by_name);
	return 0;
}

static int reject_pattern(const struct nd_ftrace_events *events, const char *pattern,
			  struct nd_error *err)
{
	const char *colon = strchr(pattern, ':');
	bool of_system = !colon || !colon[1] || colon[1] == '*';
	struct nd_spelling spelling = {.typed = of_system ? strndupa(pattern, strcspn(pattern, ":"))
							  : colon + 1};
	char guess[256] = "";

	for (const struct nd_ftrace_event *event = events->items;
	     event < events->items + events->count; event++) {
		const char *before = spelling.nearest;

		if (of_system)
			nd_spelling_offer(&spelling, event->system);
		if (!of_system || !colon)
			nd_spelling_offer(&spelling, event->name);
		if (spelling.nearest != before)
			snprintf(guess, sizeof(guess), "did you mean '%s:%s'? ", event->system,
				 spelling.nearest == event->name ? event->name : "*");
	}
	return nd_reject(err, -ENOENT,
			 "no kernel event matches '%.200s'; %s%s/available_events lists them, for "
			 "the modules that are loaded",
			 pattern, guess, tracefs_tracing_dir());
}

static bool any_matches(const struct nd_ftrace_events *events, const char *pattern)
{
	for (size_t i = 0; i < events->count; i++)
		if (matches(pattern, &events->items[i]))
			return true;
	return false;
}

static int choose(struct nd_ftrace_events *events, const char *patterns, struct nd_error *err)
{
	size_t kept = 0;

	for (char *rest = strdupa(patterns), *pattern; (pattern = strsep(&rest, ","));)
		if (!any_matches(events, pattern))
			return reject_pattern(events, pattern, err);
	for (size_t i = 0; i < events->count; i++)
		if (matches_any(patterns, &events->items[i]))
			events->items[kept++] = events->items[i];
	events->count = kept;
	return 0;
}

static int attach_filter(struct nd_ftrace_events *events, const struct nd_ftrace_filter *filter,
			 struct nd_error *err)
{
	for (char *rest = strdupa(filter->events), *pattern; (pattern = strsep(&rest, ","));)
		if (!any_matches(events, pattern))
			return nd_reject(
				err, -ENOENT,
				"there is a filter for '%s', but no such event is recorded",
				pattern);

	for (struct nd_ftrace_event *event = events->items; event < events->items + events->count;
	     event++) {
		if (!matches_any(filter->events, event))
			continue;
		if (event->filter)
			return nd_reject(err, -EINVAL,
					 "%s:%s has two filters; join them with && or ||",
					 event->system, event->name);
		event->filter = filter->text;
	}
	return 0;
}

int nd_ftrace_events_find(struct nd_ftrace_events *events,
			  const struct nd_ftrace_settings *settings, struct nd_error *err)
{
	*events = (struct nd_ftrace_events){0};
	if (list_all(events, err) < 0 || choose(events, settings->events, err) < 0)
		return err->code;
	for (size_t i = 0; i < settings->filter_count; i++)
		if (attach_filter(events, &settings->filters[i], err) < 0)
			return err->code;
	return 0;
}

void nd_ftrace_events_deinit(struct nd_ftrace_events *events)
{
	free(ND_TAKE(events->items));
	free(ND_TAKE(events->text));
}

/* After a refusal, the file says why. */
static int set_filter(const struct nd_ftrace_event *event, struct tracefs_instance *instance,
		      struct nd_error *err)
{
	static const char mark[] = "parse_error: ";

	if (tracefs_event_file_write(instance, event->system, event->name, "filter",
				     event->filter) >= 0)
		return 0;

	ND_CLEANUP(nd_freep)
	char *answer =
		tracefs_event_file_read(instance, event->system, event->name, "filter", NULL);
	const char *reason = answer ? strstr(answer, mark) : NULL;

	reason = reason ? reason + strlen(mark) : "it gives no reason";
	return nd_reject(
		err, -EINVAL,
		"the kernel refuses the filter '%.200s' for %s:%s: %.*s; the fields are in "
		"%s/events/%s/%s/format",
		event->filter, event->system, event->name, (int)strcspn(reason, "\n"), reason,
		tracefs_tracing_dir(), event->system, event->name);
}

int nd_ftrace_events_enable(const struct nd_ftrace_events *events,
			    struct tracefs_instance *instance, struct nd_error *err)
{
	for (const struct nd_ftrace_event *event = events->items;
	     event < events->items + events->count; event++) {
		if (event->filter && set_filter(event, instance, err) < 0)
			return err->code;
		if (tracefs_event_file_write(instance, event->system, event->name, "enable", "1") <
		    0)
			return nd_fail(err, -errno, "enabling %s:%s", event->system, event->name);
	}
	return 0;
}
