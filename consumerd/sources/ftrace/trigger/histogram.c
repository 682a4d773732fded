/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/trigger/histogram.h"

#include "common/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define START "$nd_start"
#define PAIRING_ACTION "onmatch("

/* The least that the kernel takes. A full table does not keep a histogram from cancelling. */
#define CANCEL_KEYS 128

int nd_synthetic_event_add(const char *name, const struct nd_event_field *key, struct nd_error *err)
{
	char line[256];

	snprintf(line, sizeof(line), "%s u64 delay; %c%u key", name, key->is_signed ? 's' : 'u',
		 8 * key->size);
	if (!tracefs_file_exists(NULL, "synthetic_events"))
		return nd_reject(err, -ENOTSUP, "this kernel lacks CONFIG_SYNTH_EVENTS");
	/* It is still there if somebody had its instance open when we last tried to remove both. */
	if (tracefs_instance_file_append(NULL, "synthetic_events", line) < 0 && errno != EEXIST)
		return nd_fail(err, -errno, "adding the synthetic event '%s'", line);
	return 0;
}

void nd_synthetic_event_remove(const char *name)
{
	char line[256];

	snprintf(line, sizeof(line), "!%s", name);
	tracefs_instance_file_append(NULL, "synthetic_events", line);
}

static int add(struct tracefs_instance *instance, const struct nd_trigger_end *end, int keys,
	       const char *work, struct nd_error *err)
{
	char line[2048];

	snprintf(line, sizeof(line), "hist:keys=%s:size=%d:clock=mono:%s%s%s", end->key, keys, work,
		 *end->filter ? " if " : "", end->filter);
	if (!tracefs_event_file_exists(instance, end->system, end->event, "hist"))
		return nd_reject(err, -ENOTSUP, "this kernel lacks CONFIG_HIST_TRIGGERS");
	if (tracefs_event_file_append(instance, end->system, end->event, "trigger", line) < 0)
		return nd_fail(err, -errno, "adding '%s' to %s:%s", line, end->system, end->event);
	return 0;
}

int nd_histograms_add(struct tracefs_instance *instance, const struct nd_trigger_settings *trigger,
		      const char *event, struct nd_error *err)
{
	struct nd_cancels cancels;
	char work[512];

	/* Passed as a field, the key would lose its sign, and then not match the event's type. */
	snprintf(work, sizeof(work),
		 "nd_key=%s,nd_delay=common_timestamp-" START ":" PAIRING_ACTION
		 "%s.%s).trace(%s,$nd_delay,$nd_key)",
		 trigger->to.key, trigger->from.system, trigger->from.event, event);
	if (add(instance, &trigger->from, ND_HISTOGRAM_KEYS, "nd_start=common_timestamp", err) <
		    0 ||
	    add(instance, &trigger->to, ND_HISTOGRAM_KEYS, work, err) < 0)
		return err->code;
	nd_cancels_init(&cancels, trigger);
	for (size_t i = 0; i < cancels.count; i++) {
		snprintf(work, sizeof(work), "nd_stale%zu=common_timestamp-" START, i);
		if (add(instance, &cancels.events[i], CANCEL_KEYS, work, err) < 0)
			return err->code;
	}
	return 0;
}

bool nd_histograms_exist(struct tracefs_instance *instance,
			 const struct nd_trigger_settings *trigger)
{
	ND_CLEANUP(nd_freep)
	char *text = tracefs_event_file_read(instance, trigger->to.system, trigger->to.event,
					     "trigger", NULL);

	return text && strstr(text, PAIRING_ACTION);
}

/* A trigger is removed by its own text. */
static void remove_matching(struct tracefs_instance *instance, const char *system,
			    const char *event, const char *part)
{
	ND_CLEANUP(nd_freep)
	char *text = tracefs_event_file_read(instance, system, event, "trigger", NULL);
	char removal[4096];

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *state = strrchr(line, '[');

		if (*line == '#' || !state || !strstr(line, part))
			continue;
		snprintf(removal, sizeof(removal), "!%.*s", (int)(state - 1 - line), line);
		tracefs_event_file_append(instance, system, event, "trigger", removal);
	}
}

/* The histogram on `from` goes last, because the others read its variable. */
void nd_histograms_remove(struct tracefs_instance *instance,
			  const struct nd_trigger_settings *trigger)
{
	struct nd_cancels cancels;

	nd_cancels_init(&cancels, trigger);
	for (size_t i = 0; i < cancels.count; i++)
		remove_matching(instance, cancels.events[i].system, cancels.events[i].event, START);
	remove_matching(instance, trigger->to.system, trigger->to.event, START);
	remove_matching(instance, trigger->from.system, trigger->from.event, "hist:");
}

static void remove_everywhere(struct tracefs_instance *instance, const char *part)
{
	ND_CLEANUP(nd_tracefs_list_freep) char **systems = tracefs_event_systems(NULL);

	for (char **system = systems; system && *system; system++) {
		ND_CLEANUP(nd_tracefs_list_freep)
		char **events = tracefs_system_events(NULL, *system);

		for (char **event = events; event && *event; event++)
			remove_matching(instance, *system, *event, part);
	}
}

void nd_histograms_remove_all(struct tracefs_instance *instance)
{
	remove_everywhere(instance, START);
	remove_everywhere(instance, "hist:");
}

/* The file has all the histograms of its event, each with its totals at the end. */
static uint64_t total_of(const char *text, const char *label)
{
	const char *ours = text ? strstr(text, ":nd_start=") : NULL;

	return ours ? nd_number_after(ours, label) : 0;
}

struct nd_histogram_use nd_histograms_measure(struct tracefs_instance *instance,
					      const struct nd_trigger_settings *trigger)
{
	ND_CLEANUP(nd_freep)
	char *table = tracefs_event_file_read(instance, trigger->from.system, trigger->from.event,
					      "hist", NULL);

	return (struct nd_histogram_use){total_of(table, "Entries:"), total_of(table, "Dropped:")};
}
