/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/trigger/trigger.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "consumerd/sources/ftrace/trigger/histogram.h"
#include "consumerd/sources/ftrace/trigger/probe.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#define FIRINGS_BUFFER (64 * ND_KIB)
#define EVENTS_BUFFER ND_MIB

/* Time allowed between an event's timestamp and its commit. */
#define COMMIT_MARGIN (5 * ND_MILLISECOND)
/* Arming anew removes our instances, and `trace-cmd reset -a` fails if one vanishes under it. */
#define SETTLING_TIME (2 * ND_SECOND)
#define TABLE_CHECK_PERIOD (10 * ND_SECOND)

enum {
	PAUSE_MS = 20,	       /* between two reads */
	CHECK_PERIOD_MS = 1000 /* for CPUs that have come online, and for outside changes */
};

struct nd_trigger {
	const struct nd_trigger_settings *settings;
	struct nd_trigger_listener *listener;
	const struct nd_plan *plan;
	char name[64], label[512];
	int stop;
	pthread_t thread;
	bool has_thread;
	enum nd_pairing pairing;
	bool is_armed;
	uint64_t armed_at, checked_at;
	uint64_t changed_at; /* when a change by others was found; 0 if there is none */

	/* If the kernel pairs. */
	char event[128]; /* "" until it has been added */
	struct nd_probe firings;
	struct nd_event_field delay;
	uint64_t table_checked_at;

	/* If numadrain pairs. One event can then be both ends, each with its own filter. */
	struct nd_probe ends[2 + ND_MAX_CANCELS]; /* `to`, those that cancel, then `from` */
	size_t end_count;
	struct nd_pairer pairer;

	struct nd_late_pair longest;
	uint64_t count;
};

static bool kernel_pairs(const struct nd_trigger *trigger)
{
	return trigger->firings.instance.handle;
}

static void note_pair(struct nd_pairer *pairer, const struct nd_late_pair *pair)
{
	struct nd_trigger *trigger = ND_CONTAINER_OF(pairer, struct nd_trigger, pairer);

	/* While the trigger was being armed, a `from` could be seen and its real `to` missed. */
	if (pair->time - pair->delay < trigger->armed_at)
		return;
	if (trigger->count++ == 0 || pair->delay > trigger->longest.delay)
		trigger->longest = *pair;
}

static void take_firing(void *context, const struct nd_probe *probe, unsigned cpu, uint64_t time,
			const uint8_t *record)
{
	struct nd_trigger *trigger = context;

	if (record)
		note_pair(&trigger->pairer,
			  &(struct nd_late_pair){
				  time, (uint64_t)nd_event_field_read(&trigger->delay, record),
				  nd_event_field_read(&probe->key, record), cpu});
}

static void take_end(void *context, const struct nd_probe *probe, unsigned cpu, uint64_t time,
		     const uint8_t *record)
{
	struct nd_trigger *trigger = context;
	struct nd_pairing_event event = {.time = time, .cpu = cpu, .kind = ND_PAIRING_GAP};

	if (record) {
		event.key = nd_event_field_read(&probe->key, record);
		event.kind = probe == trigger->ends			       ? ND_PAIRING_TO
			     : probe == &trigger->ends[trigger->end_count - 1] ? ND_PAIRING_FROM
									       : ND_PAIRING_CANCEL;
	}
	nd_pairer_add(&trigger->pairer, event);
}

static bool is_intact(const struct nd_trigger *trigger)
{
	if (kernel_pairs(trigger))
		return nd_probe_is_intact(&trigger->firings) &&
		       nd_histograms_exist(trigger->firings.instance.handle, trigger->settings);
	for (size_t i = 0; i < trigger->end_count; i++)
		if (!nd_probe_is_intact(&trigger->ends[i]))
			return false;
	return true;
}

static void read_events(struct nd_trigger *trigger, bool is_last)
{
	uint64_t now = nd_now();
	bool had_missed = trigger->pairer.has_missed;

	if (kernel_pairs(trigger)) {
		nd_probe_read(&trigger->firings, now, take_firing, trigger);
	} else {
		for (size_t i = 0; i < trigger->end_count; i++)
			nd_probe_read(&trigger->ends[i], now, take_end, trigger);
		nd_pairer_advance(&trigger->pairer, is_last ? now : now - COMMIT_MARGIN);
	}
	if (trigger->pairer.has_missed && !had_missed)
		nd_log_warning("%s misses pairs, as its events come too fast; give it filters",
			       trigger->label);
	if (trigger->count > 0 && !trigger->changed_at && is_intact(trigger))
		trigger->listener->fired(trigger->listener, trigger->settings, &trigger->longest,
					 trigger->count);
	trigger->count = 0;
}

static void await_firing(struct nd_trigger *trigger)
{
	struct nd_probe *firings = &trigger->firings;
	unsigned cpu_count = firings->instance.rings.cpu_count;

	firings->polled[cpu_count] = (struct pollfd){.fd = trigger->stop, .events = POLLIN};
	poll(firings->polled, cpu_count + 1, CHECK_PERIOD_MS);
}

int nd_trigger_check(const struct nd_trigger_settings *settings, struct nd_error *err)
{
	const struct nd_trigger_end *from = &settings->from, *to = &settings->to;
	struct nd_event_field field;

	return nd_event_field_find(&field, from->system, from->event, from->key, err)
		       ?: nd_event_field_find(&field, to->system, to->event, to->key, err);
}

static int pair_in_kernel(struct nd_trigger *trigger, struct nd_error *err)
{
	const char *name = trigger->name;
	const struct nd_trigger_end *from = &trigger->settings->from, *to = &trigger->settings->to;
	struct nd_trigger_end firing = {.system = ND_SYNTHETIC_SYSTEM, .key = "key"};
	struct nd_event_field key;

	if (strcmp(from->event, to->event) == 0 && strcmp(from->key, to->key) == 0)
		return nd_reject(err, -ENOTSUP, "the kernel would pair each event with itself");
	for (size_t i = 0; name[i]; i++)
		firing.event[i] = (char)(strchr("-.", name[i]) ? '_' : name[i]);
	snprintf(firing.filter, sizeof(firing.filter), "delay > %" PRIu64, trigger->settings->over);
	if (nd_event_field_find(&key, to->system, to->event, to->key, err) < 0 ||
	    nd_synthetic_event_add(firing.event, &key, err) < 0)
		return err->code;
	stpcpy(trigger->event, firing.event);
	if (nd_event_field_find(&trigger->delay, firing.system, firing.event, "delay", err) < 0 ||
	    nd_probe_init(&trigger->firings, trigger->plan, name, &firing, FIRINGS_BUFFER, err) < 0)
		return err->code;
	trigger->table_checked_at = nd_now();
	return nd_histograms_add(trigger->firings.instance.handle, trigger->settings,
				 trigger->event, err);
}

static int add_end(struct nd_trigger *trigger, const struct nd_trigger_end *end,
		   struct nd_error *err)
{
	char name[128];

	snprintf(name, sizeof(name), "%s-%zu", trigger->name, trigger->end_count);
	return nd_probe_init(&trigger->ends[trigger->end_count++], trigger->plan, name, end,
			     EVENTS_BUFFER, err);
}

/* `from` is enabled last, so that it stamps an event last. */
static int pair_in_user_space(struct nd_trigger *trigger, struct nd_error *err)
{
	struct nd_cancels cancels;
	int r = add_end(trigger, &trigger->settings->to, err);

	nd_cancels_init(&cancels, trigger->settings);
	for (size_t i = 0; i < cancels.count && r == 0; i++)
		r = add_end(trigger, &cancels.events[i], err);
	trigger->pairer = (struct nd_pairer){.over = trigger->settings->over, .found = note_pair};
	return r ?: add_end(trigger, &trigger->settings->from, err);
}

static void disarm(struct nd_trigger *trigger)
{
	if (kernel_pairs(trigger))
		nd_histograms_remove(trigger->firings.instance.handle, trigger->settings);
	nd_probe_deinit(&trigger->firings);
	if (*trigger->event)
		nd_synthetic_event_remove(trigger->event);
	*trigger->event = '\0';
	while (trigger->end_count > 0)
		nd_probe_deinit(&trigger->ends[--trigger->end_count]);
	nd_pairer_deinit(&trigger->pairer);
	trigger->pairer = (struct nd_pairer){0};
}

static int start_pairing(struct nd_trigger *trigger, struct nd_error *err)
{
	enum nd_pairing pairing = trigger->pairing;
	struct nd_error refusal;

	if (pairing != ND_PAIRING_AUTO)
		return (pairing == ND_PAIRING_KERNEL ? pair_in_kernel : pair_in_user_space)(trigger,
											    err);
	if (pair_in_kernel(trigger, &refusal) == 0)
		return 0;
	disarm(trigger);
	if (pair_in_user_space(trigger, err) < 0)
		return err->code;
	nd_log_info("%s is paired by numadrain, which costs more CPU: %s", trigger->label,
		    refusal.text);
	return 0;
}

static int arm(struct nd_trigger *trigger, struct nd_error *err)
{
	trigger->is_armed = start_pairing(trigger, err) == 0;
	trigger->changed_at = 0;
	trigger->armed_at = trigger->checked_at = nd_now();
	if (trigger->is_armed)
		return 0;
	disarm(trigger);
	return err->code;
}

static void undo_outside_changes(struct nd_trigger *trigger)
{
	bool was_armed = trigger->is_armed;
	struct nd_error err;

	if (nd_now() - trigger->checked_at < CHECK_PERIOD_MS * ND_MILLISECOND)
		return;
	trigger->checked_at = nd_now();
	if (was_armed && !trigger->changed_at && !is_intact(trigger))
		trigger->changed_at = trigger->checked_at;
	if (was_armed && (!trigger->changed_at || nd_now() - trigger->changed_at < SETTLING_TIME))
		return;
	disarm(trigger);
	if (arm(trigger, &err) == 0)
		nd_log_warning(
			"%s was switched off or changed from outside, and could not fire; it is armed again",
			trigger->label);
	else if (was_armed)
		nd_log_error(
			"%s was switched off or changed from outside, and cannot be armed again yet: %s",
			trigger->label, err.text);
}

static void renew_crowded_table(struct nd_trigger *trigger)
{
	struct tracefs_instance *instance = trigger->firings.instance.handle;
	struct nd_error err;

	if (nd_now() - trigger->table_checked_at < TABLE_CHECK_PERIOD)
		return;
	trigger->table_checked_at = nd_now();

	const struct nd_histogram_use use = nd_histograms_measure(instance, trigger->settings);
	bool gives_up = use.ignored_events > 0 && trigger->pairing == ND_PAIRING_AUTO;
	if (use.ignored_events > 0)
		nd_log_warning("%s missed %" PRIu64
			       " events, as the kernel's table of keys was full; %s",
			       trigger->label, use.ignored_events,
			       gives_up ? "numadrain pairs them from now on, which costs more CPU"
					: "give it a filter, or `pairing: numadrain`");
	if (gives_up) {
		read_events(trigger, false);
		disarm(trigger);
		trigger->pairing = ND_PAIRING_NUMADRAIN;
		if (arm(trigger, &err) < 0)
			nd_log_error("%s cannot be armed again yet: %s", trigger->label, err.text);
		return;
	}
	if (use.keys < ND_HISTOGRAM_KEYS / 2)
		return;
	nd_histograms_remove(instance, trigger->settings);
	read_events(trigger, false);
	if (nd_histograms_add(instance, trigger->settings, trigger->event, &err) < 0)
		nd_log_warning("renewing %s: %s", trigger->label, err.text);
	trigger->armed_at = nd_now();
}

static void *run(void *argument)
{
	struct nd_trigger *trigger = argument;

	while (poll(&(struct pollfd){.fd = trigger->stop, .events = POLLIN}, 1, PAUSE_MS) <= 0) {
		undo_outside_changes(trigger);
		if (kernel_pairs(trigger))
			renew_crowded_table(trigger);
		if (kernel_pairs(trigger))
			await_firing(trigger);
		read_events(trigger, false);
	}
	read_events(trigger, true);
	return NULL;
}

int nd_trigger_start(struct nd_trigger **result, const struct nd_plan *plan,
		     const struct nd_trigger_settings *settings, const char *name,
		     struct nd_trigger_listener *listener, struct nd_error *err)
{
	struct nd_trigger *trigger = *result = malloc(sizeof(*trigger));

	if (!trigger)
		return nd_fail(err, -ENOMEM, "making a trigger");
	*trigger = (struct nd_trigger){
		.settings = settings,
		.listener = listener,
		.stop = eventfd(0, EFD_CLOEXEC),
		.plan = plan,
		.pairing = settings->pairing,
	};
	if (trigger->stop < 0)
		return nd_fail(err, -errno, "making a trigger");
	snprintf(trigger->name, sizeof(trigger->name), "%s", name);
	snprintf(trigger->label, sizeof(trigger->label), "the trigger from %s to %s",
		 settings->from.event, settings->to.event);
	trigger->has_thread =
		arm(trigger, err) == 0 &&
		nd_thread_start(&trigger->thread, "nd-trigger", run, trigger, err) == 0;
	return trigger->has_thread ? 0 : nd_wrap(err, "%s", trigger->label);
}

void nd_trigger_stop(struct nd_trigger *trigger)
{
	if (!trigger || !trigger->has_thread)
		return;
	eventfd_write(trigger->stop, 1);
	pthread_join(trigger->thread, NULL);
	trigger->has_thread = false;
}

void nd_trigger_free(struct nd_trigger *trigger)
{
	if (!trigger)
		return;
	nd_trigger_stop(trigger);
	disarm(trigger);
	nd_closep(&trigger->stop);
	free(trigger);
}
