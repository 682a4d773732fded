/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/trigger.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "consumerd/sources/ftrace/histogram.h"
#include "consumerd/sources/ftrace/probe.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#define FIRINGS_BUFFER (64 * ND_KIB)
#define EVENTS_BUFFER ND_MIB

/* For an event to be committed after it was stamped. */
#define MARGIN (5 * ND_MILLISECOND)
#define TABLE_CHECK_PERIOD (10 * ND_SECOND)

enum {
	REST_MS = 20,	 /* between two readings */
	PATROL_MS = 1000 /* which finds a CPU that has come online */
};

struct nd_trigger {
	const struct nd_trigger_settings *settings;
	struct nd_trigger_listener *listener;
	char label[512];
	int stop;
	pthread_t thread;
	bool has_thread;

	/* If the kernel pairs. */
	char event[128]; /* "" until it has been added */
	struct nd_probe firings;
	struct nd_event_field delay;
	uint64_t table_checked_at;

	/* If we do. One event can then be both ends, each with its own filter. */
	struct nd_probe from, to;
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
		event.kind = probe == &trigger->from ? ND_PAIRING_FROM : ND_PAIRING_TO;
	}
	nd_pairer_add(&trigger->pairer, event);
}

static void read_events(struct nd_trigger *trigger, bool for_the_last_time)
{
	uint64_t now = nd_now();
	bool had_missed = trigger->pairer.has_missed;

	if (kernel_pairs(trigger)) {
		nd_probe_read(&trigger->firings, now, take_firing, trigger);
	} else {
		nd_probe_read(&trigger->to, now, take_end, trigger);
		nd_probe_read(&trigger->from, now, take_end, trigger);
		nd_pairer_advance(&trigger->pairer, for_the_last_time ? now : now - MARGIN);
	}
	if (trigger->pairer.has_missed && !had_missed)
		nd_log_warning("%s misses pairs, as its events come too fast; give it filters",
			       trigger->label);
	if (trigger->count > 0)
		trigger->listener->fired(trigger->listener, trigger->settings, &trigger->longest,
					 trigger->count);
	trigger->count = 0;
}

static void renew_crowded_table(struct nd_trigger *trigger)
{
	struct tracefs_instance *instance = trigger->firings.instance.handle;
	struct nd_error err;

	if (nd_now() - trigger->table_checked_at < TABLE_CHECK_PERIOD)
		return;
	trigger->table_checked_at = nd_now();

	const struct nd_histogram_use use = nd_histograms_measure(instance, trigger->settings);
	if (use.ignored_events > 0)
		nd_log_warning("%s missed %" PRIu64
			       " events, as the kernel's table of keys was full; give "
			       "it a filter, or `pairing: numadrain`",
			       trigger->label, use.ignored_events);
	if (use.keys < ND_HISTOGRAM_KEYS / 2)
		return;
	nd_histograms_remove(instance, trigger->settings);
	read_events(trigger, false);
	if (nd_histograms_add(instance, trigger->settings, trigger->event, &err) < 0)
		nd_log_error("%s will fire no more: %s", trigger->label, err.text);
}

static void await_firing(struct nd_trigger *trigger)
{
	struct nd_probe *firings = &trigger->firings;
	unsigned cpu_count = firings->instance.rings.cpu_count;

	firings->polled[cpu_count] = (struct pollfd){.fd = trigger->stop, .events = POLLIN};
	poll(firings->polled, cpu_count + 1, PATROL_MS);
}

static void *run(void *argument)
{
	struct nd_trigger *trigger = argument;

	while (poll(&(struct pollfd){.fd = trigger->stop, .events = POLLIN}, 1, REST_MS) <= 0) {
		if (kernel_pairs(trigger)) {
			renew_crowded_table(trigger);
			await_firing(trigger);
		}
		read_events(trigger, false);
	}
	read_events(trigger, true);
	return NULL;
}

int nd_trigger_check(const struct nd_trigger_settings *settings, struct nd_error *err)
{
	const struct nd_trigger_end *from = &settings->from, *to = &settings->to;
	struct nd_event_field field;

	return nd_event_field_find(&field, from->system, from->event, from->key, err)
		       ?: nd_event_field_find(&field, to->system, to->event, to->key, err);
}

static int pair_in_kernel(struct nd_trigger *trigger, const struct nd_plan *plan, const char *name,
			  struct nd_error *err)
{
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
	    nd_probe_init(&trigger->firings, plan, name, &firing, FIRINGS_BUFFER, err) < 0)
		return err->code;
	trigger->table_checked_at = nd_now();
	return nd_histograms_add(trigger->firings.instance.handle, trigger->settings,
				 trigger->event, err);
}

static void undo_kernel_pairing(struct nd_trigger *trigger)
{
	if (kernel_pairs(trigger))
		nd_histograms_remove(trigger->firings.instance.handle, trigger->settings);
	nd_probe_deinit(&trigger->firings);
	if (*trigger->event)
		nd_synthetic_event_remove(trigger->event);
	*trigger->event = '\0';
}

/* `to` is enabled first, so that it stamps an event first. */
static int pair_ourselves(struct nd_trigger *trigger, const struct nd_plan *plan, const char *name,
			  struct nd_error *err)
{
	char to[128], from[128];

	snprintf(to, sizeof(to), "%s-to", name);
	snprintf(from, sizeof(from), "%s-from", name);
	return nd_probe_init(&trigger->to, plan, to, &trigger->settings->to, EVENTS_BUFFER, err)
		       ?: nd_probe_init(&trigger->from, plan, from, &trigger->settings->from,
					EVENTS_BUFFER, err);
}

static int arm(struct nd_trigger *trigger, const struct nd_plan *plan, const char *name,
	       struct nd_error *err)
{
	enum nd_pairing pairing = trigger->settings->pairing;
	struct nd_error refusal;

	if (pairing != ND_PAIRING_AUTO)
		return (pairing == ND_PAIRING_KERNEL ? pair_in_kernel
						     : pair_ourselves)(trigger, plan, name, err);
	if (pair_in_kernel(trigger, plan, name, &refusal) == 0)
		return 0;
	undo_kernel_pairing(trigger);
	if (pair_ourselves(trigger, plan, name, err) < 0)
		return err->code;
	nd_log_info("%s is paired by numadrain, which costs more CPU: %s", trigger->label,
		    refusal.text);
	return 0;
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
		.pairer = {.over = settings->over, .found = note_pair},
	};
	if (trigger->stop < 0)
		return nd_fail(err, -errno, "making a trigger");
	snprintf(trigger->label, sizeof(trigger->label), "the trigger from %s to %s",
		 settings->from.event, settings->to.event);
	trigger->has_thread =
		arm(trigger, plan, name, err) == 0 &&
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
	undo_kernel_pairing(trigger);
	nd_probe_deinit(&trigger->from);
	nd_probe_deinit(&trigger->to);
	nd_pairer_deinit(&trigger->pairer);
	nd_closep(&trigger->stop);
	free(trigger);
}
