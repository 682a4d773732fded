/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/writer_check.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/units.h"
#include "consumerd/engine/status.h"
#include "consumerd/sources/lttng/stall/thread_state.h"

#include <errno.h>
#include <stdio.h>

/* No event takes this much time in user mode. The first is three clock ticks, so over 20 ms. */
#define MAX_EVENT_TIME (30 * ND_MILLISECOND)
#define MAX_EVENT_TIME_PER_MIB (2 * ND_MILLISECOND)

#define FIRST_PAUSE (20 * ND_MILLISECOND)
#define MAX_PAUSE (500 * ND_MILLISECOND)
#define MAX_PAUSE_FOR_UNSEEN (2 * ND_SECOND) /* each look reads every process's map */
#define OVERDUE (500 * ND_MILLISECOND)
#define PAUSE_AFTER_FAILURE (5 * ND_SECOND)

struct suspect {
	struct nd_thread_id id;
	enum nd_sharing sharing;
	struct nd_thread_state first, last;
};

struct nd_writer_check {
	struct nd_stall_workers *stall_workers;
	struct nd_ring_mappers_query query;
	uint64_t max_event_time;

	/* The drain thread's. */
	struct nd_loop *home;
	struct nd_timer *notify; /* NULL once closed */
	struct nd_timer pause, overdue;
	uint64_t pause_length;
	bool lent, vacated;
	char obstacle[ND_STALL_REASON_SIZE];

	/* The worker's, while lent. */
	struct nd_job round;
	_Atomic pid_t examined; /* or 0; the drain thread may look */
	bool listed;
	struct nd_error err; /* why not */
	struct suspect *suspects;
	size_t suspect_count;
};

static int add_threads(struct nd_writer_check *check, const struct nd_sharer *sharer)
{
	struct nd_pids threads = {0};
	int r = nd_proc_list_threads(sharer->pid, &threads);

	for (size_t i = 0; r == 0 && i < threads.count; i++) {
		struct suspect *suspects =
			nd_grow_by_one(check->suspects, check->suspect_count, sizeof(*suspects));

		if (!suspects) {
			r = -ENOMEM;
			break;
		}
		check->suspects = suspects;
		suspects[check->suspect_count++] = (struct suspect){
			.id = {sharer->pid, threads.items[i]},
			.sharing = sharer->sharing,
			.first.activity = ND_THREAD_UNREADABLE,
		};
	}
	free(threads.items);
	if (r < 0 && !nd_proc_says_gone(r))
		return nd_fail(&check->err, r, "listing the threads of process %d", sharer->pid);
	return 0;
}

static int list_suspects(struct nd_writer_check *check)
{
	ND_CLEANUP(nd_freep) struct nd_sharer *sharers = NULL;
	size_t count;
	int r = nd_ring_mappers_find(&check->stall_workers->mappers, &check->query, &sharers,
				     &count, &check->err);

	if (r == -EUSERS)
		check->query.since = nd_now();
	check->suspect_count = 0;
	for (size_t i = 0; r == 0 && i < count; i++)
		r = add_threads(check, &sharers[i]);
	return r;
}

static bool has_left(const struct nd_writer_check *check, struct suspect *suspect)
{
	const struct nd_thread_state now = suspect->last = nd_thread_state_read(suspect->id);

	if (now.activity == ND_THREAD_EXITED || now.activity == ND_THREAD_OF_KERNEL ||
	    now.activity == ND_THREAD_IN_SYSTEM_CALL)
		return true;
	if (now.activity == ND_THREAD_ASLEEP_UNSEEN && suspect->sharing == ND_UNLIKELY_SHARER)
		return true;
	if (now.activity == ND_THREAD_UNREADABLE)
		return false;

	/* Stepping through an event takes any amount of time, and so can a handler that sleeps. */
	if (suspect->first.activity == ND_THREAD_UNREADABLE || now.activity == ND_THREAD_TRACED ||
	    now.activity == ND_THREAD_IN_HANDLER || suspect->first.activity == ND_THREAD_TRACED)
		suspect->first = now;

	return now.born != suspect->first.born ||
	       now.user_time >= suspect->first.user_time + check->max_event_time;
}

static void examine(struct nd_job *job)
{
	struct nd_writer_check *check = ND_CONTAINER_OF(job, struct nd_writer_check, round);
	size_t kept = 0;

	nd_stall_worker_drop_priority();
	check->listed = check->listed || list_suspects(check) == 0;
	if (!check->listed)
		return;
	for (size_t i = 0; i < check->suspect_count; i++) {
		check->examined = check->suspects[i].id.process;
		if (!has_left(check, &check->suspects[i]))
			check->suspects[kept++] = check->suspects[i];
	}
	check->examined = 0;
	check->suspect_count = kept;
}

/* A runnable thread usually clears itself, so another is more worth naming. */
static void describe_obstacle(struct nd_writer_check *check)
{
	static const char *const words[] = {
		[ND_THREAD_RUNNABLE] = "has yet to run",
		[ND_THREAD_STOPPED] = "is stopped",
		[ND_THREAD_TRACED] = "is traced",
		[ND_THREAD_FROZEN] = "is frozen",
		[ND_THREAD_MAYBE_FROZEN] = "may be frozen, in a cgroup that cannot be read",
		[ND_THREAD_IN_HANDLER] = "sleeps in a signal handler",
		[ND_THREAD_IN_FAULT] = "is frozen, or waits for a page",
		[ND_THREAD_HELD_IN_KERNEL] = "is in an uninterruptible wait",
		[ND_THREAD_ASLEEP_UNSEEN] = "sleeps, and /proc may not say where",
		[ND_THREAD_UNREADABLE] = "cannot be read in /proc",
	};
	const struct suspect *named = check->suspects;

	for (size_t i = 1; i < check->suspect_count; i++)
		if (named->last.activity == ND_THREAD_RUNNABLE)
			named = &check->suspects[i];
	snprintf(check->obstacle, sizeof(check->obstacle), "thread %d of process %d %s",
		 named->id.thread, named->id.process, words[named->last.activity]);
}

/* A process that is stuck with its memory locked holds up whoever reads its map or its stack. */
static void describe_delay(struct nd_timer *timer)
{
	struct nd_writer_check *check = ND_CONTAINER_OF(timer, struct nd_writer_check, overdue);
	pid_t process = check->examined;

	process = process ?: check->stall_workers->mappers.reading;
	if (process)
		snprintf(check->obstacle, sizeof(check->obstacle),
			 "reading process %d in /proc is overdue", process);
	else
		snprintf(check->obstacle, sizeof(check->obstacle), "reading /proc is overdue");
	nd_loop_set_timer(check->home, timer, OVERDUE);
}

static void start_round(struct nd_timer *timer)
{
	struct nd_writer_check *check = ND_CONTAINER_OF(timer, struct nd_writer_check, pause);

	check->lent = true;
	nd_loop_set_timer(check->home, &check->overdue, OVERDUE);
	nd_disk_queue_run(check->stall_workers->proc_readers, &check->round, check->home);
}

static void look_again(struct nd_writer_check *check, uint64_t max_pause)
{
	check->pause_length = MIN(check->pause_length, max_pause);
	nd_loop_set_timer(check->home, &check->pause, check->pause_length);
	check->pause_length = check->pause_length * 5 / 4;
}

static void round_ended(struct nd_task *task)
{
	struct nd_writer_check *check = ND_CONTAINER_OF(task, struct nd_writer_check, round.done);

	check->lent = false;
	nd_loop_cancel_timer(check->home, &check->overdue);
	if (!check->notify) {
		nd_writer_check_close(check);
	} else if (!check->listed) {
		snprintf(check->obstacle, sizeof(check->obstacle), "%.*s", ND_STALL_REASON_SIZE - 1,
			 check->err.text);
		if (check->err.code == -EUSERS)
			look_again(check, MAX_PAUSE_FOR_UNSEEN);
		else
			nd_loop_set_timer(check->home, &check->pause, PAUSE_AFTER_FAILURE);
	} else if (check->suspect_count > 0) {
		describe_obstacle(check);
		look_again(check, MAX_PAUSE);
	} else {
		check->vacated = true;
		nd_loop_set_timer(check->home, check->notify, 0);
	}
}

struct nd_writer_check *nd_writer_check_open(struct nd_stall_workers *stall_workers,
					     const struct nd_ring *ring, uid_t writers,
					     struct nd_loop *home, struct nd_timer *notify)
{
	struct nd_writer_check *check = malloc(sizeof(*check));

	if (!check)
		return NULL;
	*check = (struct nd_writer_check){
		.stall_workers = stall_workers,
		.query = {.address = ring->address, .uid = writers, .since = nd_now()},
		.max_event_time =
			MAX_EVENT_TIME + ring->packet_size / ND_MIB * MAX_EVENT_TIME_PER_MIB,
		.home = home,
		.notify = notify,
		.pause.expire = start_round,
		.overdue.expire = describe_delay,
		.pause_length = FIRST_PAUSE,
		.round = {.work = examine, .done.run = round_ended},
	};
	start_round(&check->pause);
	return check;
}

bool nd_writer_check_found_vacated(const struct nd_writer_check *check)
{
	return check->vacated;
}

const char *nd_writer_check_obstacle(const struct nd_writer_check *check)
{
	return check->obstacle;
}

void nd_writer_check_close(struct nd_writer_check *check)
{
	if (!check)
		return;
	check->notify = NULL;
	nd_loop_cancel_timer(check->home, &check->overdue);
	if (check->lent)
		return;
	nd_loop_cancel_timer(check->home, &check->pause);
	free(check->suspects);
	free(check);
}
