/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/reading.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static bool has_name(const char *pattern, const struct nd_event *event)
{
	return nd_event_name_matches(pattern, event->name);
}

static bool has_field(const char *path, const struct nd_event *event)
{
	return nd_event_find(event, path);
}

/* Returns whether all have been met. */
static bool meet(nd_names *met, const nd_words *sought, const struct nd_event *event,
		 bool (*has)(const char *, const struct nd_event *))
{
	bool all = true;

	for (ND_EACH(word, sought)) {
		if (nd_names_find(met, *word))
			continue;
		if (has(*word, event))
			nd_names_add(met, *word);
		else
			all = false;
	}
	return all;
}

enum nd_step nd_reading_step(struct nd_reading *reading, const struct nd_event **event)
{
	const struct nd_selection *selection = reading->selection;
	const enum nd_step step = nd_merge_step(&reading->merge, selection->end, event);

	if (step == ND_STEP_EVENT && reading->bookmarks && !nd_event_is_new(*event))
		return ND_STEP_PASSED;
	if (reading->has_met_all || step != ND_STEP_EVENT || (*event)->kind != ND_EVENT_RECORDED)
		return step;
	reading->has_met_all = meet(&reading->met_patterns, &selection->patterns, *event, has_name);
	reading->has_met_all &= meet(&reading->met_fields, &selection->fields, *event, has_field);
	return step;
}

uint64_t nd_reading_begin_of(const struct nd_reading *reading, const struct nd_bookmark *bookmark)
{
	return MAX(reading->selection->begin, bookmark ? bookmark->time : 0);
}

void nd_reading_reset(struct nd_reading *reading)
{
	struct nd_reading next = {.selection = reading->selection,
				  .met_patterns = reading->met_patterns,
				  .met_fields = reading->met_fields,
				  .bookmarks = reading->bookmarks,
				  .news = -1};

	reading->met_patterns = reading->met_fields = (nd_names){0};
	for (ND_EACH(fault, &reading->faults))
		if (reading->has_traces)
			nd_names_add(&next.faults, *fault);
	next.incomplete = next.faults.count > 0;
	nd_reading_deinit(reading);
	*reading = next;
}

static void log_misses(const nd_words *sought, const nd_names *met, const char *message)
{
	nd_names told = {0};

	for (ND_EACH(word, sought))
		if (!nd_names_find(met, *word) && !nd_names_find(&told, *word))
			nd_log_warning("%s '%s'", message, nd_names_add(&told, *word));
	nd_names_deinit(&told);
}

void nd_reading_log_misses(const struct nd_reading *reading)
{
	const struct nd_selection *selection = reading->selection;

	log_misses(&selection->channels, &reading->channels, "no trace has a channel named");
	log_misses(&selection->patterns, &reading->met_patterns, "no event that was read matches");
	log_misses(&selection->fields, &reading->met_fields,
		   "no event that was read has the field");
}

/* A trace that was routed to `disks` is made of links, which tar and chown -R do not follow. */
static void examine_link(struct nd_reading *reading, const char *path)
{
	struct stat status;

	if (lstat(path, &status) < 0 || !S_ISLNK(status.st_mode) ||
	    faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0)
		return;
	reading->met_dangling_link |= errno == ENOENT;
	reading->met_forbidden_link |= errno == EACCES;
}

void nd_reading_add_fault(struct nd_reading *reading, const char *path, const struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *text = NULL;

	(reading->bookmarks ? nd_names_add_once : nd_names_add)(
		&reading->faults,
		nd_allocated(asprintf(&text, "%s: %s", path, err->text) < 0 ? NULL : text));
	reading->incomplete = true;
	examine_link(reading, path);
}

void nd_reading_add_note(struct nd_reading *reading, const char *format, ...)
{
	ND_CLEANUP(nd_freep) char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	nd_names_add_once(&reading->notes,
			  nd_allocated(vasprintf(&text, format, arguments) < 0 ? NULL : text));
	va_end(arguments);
}

static void log_text(int level, const char *text)
{
	/* It may quote a damaged file. */
	ND_CLEANUP(nd_freep) char *shown = nd_allocated(nd_printable(text));

	nd_log(level, "%s", shown);
}

void nd_reading_log_faults(struct nd_reading *reading)
{
	for (ND_EACH(note, &reading->notes))
		log_text(LOG_WARNING, *note);
	nd_names_deinit(&reading->notes);
	for (ND_EACH(fault, &reading->faults))
		log_text(LOG_ERR, *fault);
	nd_names_deinit(&reading->faults);
	if (reading->met_dangling_link)
		nd_log_error(
			"the events are in the files that those links lead to; mount their disk or, if this trace was copied, run `numadrain gather --to OUT DIR` on the machine that recorded it, and send OUT");
	if (reading->met_forbidden_link)
		nd_log_error(
			"those links lead to another user's files, as chown does not follow links; run `numadrain gather DIR` as root to move the files into the trace");
	reading->met_dangling_link = reading->met_forbidden_link = false;
}

void nd_reading_deinit(struct nd_reading *reading)
{
	nd_merge_deinit(&reading->merge);
	free(reading->repeats.pages.items);
	nd_names_deinit(&reading->notes);
	nd_names_deinit(&reading->chunks);
	nd_names_deinit(&reading->met_patterns);
	nd_names_deinit(&reading->met_fields);
	nd_names_deinit(&reading->hosts);
	nd_names_deinit(&reading->channels);
	nd_names_deinit(&reading->faults);
}
