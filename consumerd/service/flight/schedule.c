/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/flight/schedule.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "common/thread.h"
#include "consumerd/service/flight/snapshot.h"

enum {
	MAX_WAITING = 8 /* beyond which a firing shares the last one's snapshot */
};

struct entry {
	struct nd_flight_snapshot snapshot;
	struct nd_schedule *schedule;
	struct cds_list_head link;
	struct nd_snapshot_waiter *waiter; /* may be NULL */
	bool is_being_written;
	pthread_t writer;
	struct nd_task written;
	struct nd_error error;
};

static void advance(struct nd_schedule *schedule);

struct protection {
	struct nd_drain *drain;
	uint64_t time;
};

static void protect_node(void *argument)
{
	const struct protection *protection = argument;

	nd_drain_home(protection->drain)->histories.protected_at = protection->time;
}

static struct entry *first_of(struct nd_schedule *schedule)
{
	return ND_FIRST(&schedule->queue, struct entry, link);
}

static struct entry *last_of(struct nd_schedule *schedule)
{
	return cds_list_empty(&schedule->queue)
		       ? NULL
		       : cds_list_entry(schedule->queue.prev, struct entry, link);
}

static void protect_history(struct nd_schedule *schedule)
{
	const struct nd_engine *engine = schedule->output->engine;
	const struct entry *first = first_of(schedule);
	struct protection protection = {.time = first ? first->snapshot.firings->time : ND_NEVER};

	for (size_t i = 0; i < engine->drain_count; i++) {
		protection.drain = engine->drains[i];
		nd_loop_call(nd_drain_loop(protection.drain), protect_node, &protection);
	}
}

static double seconds_between(uint64_t earlier, uint64_t later)
{
	return (double)(int64_t)(later - earlier) / ND_SECOND;
}

static void log_result(const struct entry *entry)
{
	const struct nd_flight_snapshot *snapshot = &entry->snapshot;
	ND_CLEANUP(nd_freep) char *why = nd_printable(nd_firing_describe(snapshot->firings).text);
	uint64_t time = snapshot->firings->time;
	struct nd_window window;

	if (!*snapshot->name)
		nd_log(entry->error.code == -EDQUOT ? LOG_WARNING : LOG_ERR,
		       "no snapshot for \"%s\": %s", why ?: "", entry->error.text);
	else if (entry->error.code < 0)
		nd_log_error("snapshot %s is incomplete: %s", snapshot->name, entry->error.text);
	else if (nd_snapshot_window(snapshot, &window))
		nd_log_info("snapshot %s, complete from %+.3f s to %+.3f s: %s", snapshot->name,
			    seconds_between(time, window.begin), seconds_between(time, window.end),
			    why ?: "");
	else
		nd_log_info("snapshot %s, with no stretch known to be complete: %s", snapshot->name,
			    why ?: "");
}

static void finish_entry(struct entry *entry)
{
	struct nd_schedule *schedule = entry->schedule;

	log_result(entry);
	schedule->counts.waiting--;
	if (entry->error.code == 0)
		schedule->counts.written++;
	else if (entry->error.code == -EDQUOT && !*entry->snapshot.name)
		schedule->counts.refused++;
	else
		schedule->counts.incomplete++;
	if (entry->waiter) {
		stpcpy(entry->waiter->name, entry->snapshot.name);
		entry->waiter->error = entry->error;
		sem_post(&entry->waiter->done);
	}
	cds_list_del(&entry->link);
	free(entry);
	protect_history(schedule);
	if (!first_of(schedule))
		schedule->became_idle(schedule);
}

static void written(struct nd_task *task)
{
	struct entry *entry = ND_CONTAINER_OF(task, struct entry, written);
	struct nd_schedule *schedule = entry->schedule;

	pthread_join(entry->writer, NULL);
	finish_entry(entry);
	advance(schedule);
}

static void *write_entry(void *argument)
{
	struct entry *entry = argument;

	entry->error.code =
		nd_flight_snapshot_write(&entry->snapshot, entry->schedule->output, &entry->error);
	nd_loop_post(entry->schedule->loop, &entry->written);
	return NULL;
}

static void advance(struct nd_schedule *schedule)
{
	for (struct entry *first; (first = first_of(schedule)) && !first->is_being_written;) {
		uint64_t due = first->snapshot.firings->time + schedule->output->settings->after,
			 now = nd_now();

		if (now < due && !schedule->expedited) {
			nd_loop_set_timer(schedule->loop, &schedule->due, due - now);
			return;
		}
		first->is_being_written = true;
		if (nd_thread_start(&first->writer, "nd-snapshot", write_entry, first,
				    &first->error) < 0)
			finish_entry(first);
	}
}

static void became_due(struct nd_timer *timer)
{
	advance(ND_CONTAINER_OF(timer, struct nd_schedule, due));
}

static void add_firing(struct nd_flight_snapshot *snapshot, const struct nd_firing *firing)
{
	if (snapshot->listed_count < ND_MAX_LISTED_FIRINGS)
		snapshot->firings[snapshot->listed_count++] = *firing;
	snapshot->firing_count += firing->count;
}

static void add_entry(struct nd_schedule *schedule, const struct nd_firing *firing,
		      struct nd_snapshot_waiter *waiter)
{
	struct entry *entry = calloc(1, sizeof(*entry));

	if (!entry) {
		nd_log_error("a firing gets no snapshot: out of memory");
		schedule->counts.incomplete++;
		if (waiter) {
			nd_fail(&waiter->error, -ENOMEM, "firing");
			sem_post(&waiter->done);
		}
		return;
	}
	entry->schedule = schedule;
	entry->waiter = waiter;
	entry->written.run = written;
	entry->snapshot.held_off = schedule->held_off;
	add_firing(&entry->snapshot, firing);
	cds_list_add_tail(&entry->link, &schedule->queue);

	schedule->held_off = 0;
	if (!waiter)
		schedule->hold_off_end = firing->time + schedule->output->settings->hold_off;
	if (schedule->counts.waiting++ == 0)
		protect_history(schedule);
	advance(schedule);
}

void nd_schedule_fire(struct nd_schedule *schedule, const struct nd_firing *firing,
		      struct nd_snapshot_waiter *waiter)
{
	struct entry *last = last_of(schedule);
	bool is_held_off =
		schedule->output->settings->hold_off > 0 && firing->time < schedule->hold_off_end;

	schedule->counts.firings += firing->count;
	if (waiter || (!is_held_off && schedule->counts.waiting < MAX_WAITING)) {
		add_entry(schedule, firing, waiter);
	} else if (last && !last->is_being_written) {
		add_firing(&last->snapshot, firing);
	} else {
		schedule->held_off += firing->count;
		schedule->counts.held_off += firing->count;
	}
}

void nd_schedule_expedite(struct nd_schedule *schedule)
{
	schedule->expedited = true;
	nd_loop_cancel_timer(schedule->loop, &schedule->due);
	advance(schedule);
}

void nd_schedule_init(struct nd_schedule *schedule, struct nd_flight_output *output,
		      struct nd_loop *loop)
{
	*schedule = (struct nd_schedule){
		.output = output,
		.loop = loop,
		.queue = CDS_LIST_HEAD_INIT(schedule->queue),
		.due.expire = became_due,
	};
}

struct nd_flight_status nd_schedule_count(const struct nd_schedule *schedule)
{
	return (struct nd_flight_status){
		.configured = true,
		.firings = schedule->counts.firings,
		.held_off = schedule->counts.held_off,
		.written = schedule->counts.written,
		.incomplete = schedule->counts.incomplete,
		.refused = schedule->counts.refused,
		.waiting = schedule->counts.waiting,
	};
}
