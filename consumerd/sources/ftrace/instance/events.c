/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/instance/events.h"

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

/* Reads available_events, and grows `events->items` to fit every line of it. */
static char *read_list(struct nd_ftrace_events *events, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *text = nd_tracefs_read(NULL, "available_events", err);
	size_t lines = 1;

	if (!text)
		return NULL;
	for (const char *at = text; *at; at++)
		lines += *at == '\n';

	char **texts = (char **)reallocarray((void *)events->texts, events->text_count + 1,
					     sizeof(*texts));
	events->texts = texts ?: events->texts;

	struct nd_ftrace_event *items =
		reallocarray(events->items, events->count + lines, sizeof(*items));
	events->items = items ?: events->items;
	if (!texts || !items) {
		nd_fail(err, -ENOMEM, "listing the events");
		return NULL;
	}
	return texts[events->text_count++] = ND_TAKE(text);
}

static bool take_event(char **text, struct nd_ftrace_event *event)
{
	for (char *name; (name = strsep(text, "\n"));) {
		const char *system = strsep(&name, ":");

		*event = (struct nd_ftrace_event){.system = system, .name = name};
		if (name)
			return true;
	}
	return false;
}

static int list_all(struct nd_ftrace_events *events, struct nd_error *err)
{
	char *text = read_list(events, err);

	if (!text)
		return err->code;
	while (take_event(&text, &events->items[events->count]))
		events->count++;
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
	for (size_t i = 0; *settings->stacks && i < events->count; i++)
		events->items[i].has_stack = matches_any(settings->stacks, &events->items[i]);
	return 0;
}

bool nd_ftrace_events_have(const struct nd_ftrace_events *events,
			   const struct nd_ftrace_event *event)
{
	return bsearch(event, events->items, events->count, sizeof(*event), by_name);
}

/* Synthetic events are skipped: no module brings them, and some belong to our triggers. */
int nd_ftrace_events_add_new(struct nd_ftrace_events *events,
			     const struct nd_ftrace_settings *settings, struct nd_error *err)
{
	char *text = read_list(events, err);
	size_t count = events->count;
	struct nd_ftrace_event event;

	if (!text)
		return err->code;
	while (take_event(&text, &event)) {
		if (!matches_any(settings->events, &event) ||
		    nd_ftrace_events_have(events, &event) || strcmp(event.system, "synthetic") == 0)
			continue;
		for (size_t i = 0; i < settings->filter_count; i++)
			if (matches_any(settings->filters[i].events, &event))
				event.filter = settings->filters[i].text;
		events->items[count++] = event;
	}
	if (count == events->count)
		free(events->texts[--events->text_count]);
	events->count = count;
	qsort(events->items, count, sizeof(event), by_name);
	return 0;
}

void nd_ftrace_events_deinit(struct nd_ftrace_events *events)
{
	while (events->count > 0)
		free(events->items[--events->count].shown_filter);
	while (events->text_count > 0)
		free(events->texts[--events->text_count]);
	free(ND_TAKE(events->items));
	free((void *)ND_TAKE(events->texts));
}

/* After a refusal, the file says why. */
int nd_ftrace_event_set_filter(struct nd_ftrace_event *event, struct tracefs_instance *instance,
			       struct nd_error *err)
{
	static const char mark[] = "parse_error: ";
	int r = tracefs_event_file_write(instance, event->system, event->name, "filter",
					 event->filter ?: "0");

	free(event->shown_filter);

	const char *answer = event->shown_filter =
		tracefs_event_file_read(instance, event->system, event->name, "filter", NULL);
	if (r >= 0)
		return 0;

	const char *reason = answer ? strstr(answer, mark) : NULL;

	reason = reason ? reason + strlen(mark) : "it gives no reason";
	return nd_reject(
		err, -EINVAL,
		"the kernel refuses the filter '%.200s' for %s:%s: %.*s; the fields are in "
		"%s/events/%s/%s/format",
		event->filter ?: "0", event->system, event->name, (int)strcspn(reason, "\n"),
		reason, tracefs_tracing_dir(), event->system, event->name);
}

/* A trigger does not heed its event's filter. */
static int add_stack(const struct nd_ftrace_event *event, struct tracefs_instance *instance,
		     struct nd_error *err)
{
	char trigger[sizeof(struct nd_ftrace_filter)];

	snprintf(trigger, sizeof(trigger), ND_STACK_TRIGGER "%s%s", event->filter ? " if " : "",
		 event->filter ?: "");
	if (tracefs_event_file_append(instance, event->system, event->name, "trigger", trigger) < 0)
		return nd_fail(err, -errno, "asking for the stacks of %s:%s", event->system,
			       event->name);
	return 0;
}

int nd_ftrace_events_enable(struct nd_ftrace_events *events, struct tracefs_instance *instance,
			    struct nd_error *err)
{
	for (struct nd_ftrace_event *event = events->items; event < events->items + events->count;
	     event++) {
		if (event->filter && nd_ftrace_event_set_filter(event, instance, err) < 0)
			return err->code;
		if (event->has_stack && add_stack(event, instance, err) < 0)
			return err->code;
		if (tracefs_event_file_write(instance, event->system, event->name, "enable", "1") <
		    0)
			return nd_fail(err, -errno, "enabling %s:%s", event->system, event->name);
	}
	return 0;
}
