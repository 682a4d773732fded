/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/unit/stepped/stepper.h"

#include "common/log.h"
#include "consumerd/engine/loop/io.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>

enum {
	MAX_LOOPS = 256,
	MAX_ENGINES = 2,
	QUIET_ROUNDS = 2, /* a socket's peer wakes in the round after a write */
};

struct nd_loop *stepper_home;

static _Thread_local bool is_test_thread;
static atomic_bool holding;
static _Atomic uint64_t clock_time; /* while holding; afterwards what is added to the real one */
static sem_t released;

static struct {
	struct nd_loop *loop;
	bool stepping;
} loops[MAX_LOOPS];
static atomic_size_t loop_count;
static struct nd_loop *frozen;
static bool had_work;

static struct nd_engine *engines[MAX_ENGINES];
static size_t engine_count;

static bool steps_by_hand(void)
{
	return is_test_thread && holding;
}

WRAP(int, clock_gettime, (clockid_t clock, struct timespec *time))
{
	int r = REAL(clock_gettime)(clock, time);
	uint64_t real = (uint64_t)time->tv_sec * ND_SECOND + (uint64_t)time->tv_nsec;

	if (clock == CLOCK_MONOTONIC)
		*time = nd_timespec(clock_time + (holding ? 0 : real));
	return r;
}

WRAP(void, nd_loop_step, (struct nd_loop * loop))
{
	if (holding) {
		loops[loop_count].loop = loop;
		loop_count++;
		sem_wait(&released);
	} else {
		REAL(nd_loop_step)(loop);
	}
}

WRAP(int, nd_thread_start,
     (pthread_t * thread, const char *name, void *(*run)(void *), void *argument,
      struct nd_error *err))
{
	bool has_loop = strstr(name, "nd-drain") || strstr(name, "nd-link");
	size_t before = loop_count;
	int r = REAL(nd_thread_start)(thread, name, run, argument, err);

	while (r == 0 && has_loop && loop_count == before)
		sched_yield();
	return r;
}

WRAP(void, nd_loop_post, (struct nd_loop * loop, struct nd_task *task))
{
	if (is_test_thread)
		had_work = true;
	REAL(nd_loop_post)(loop, task);
}

WRAP(void, nd_loop_ask_turn, (struct nd_loop * loop, struct nd_turn *turn))
{
	if (is_test_thread)
		had_work = true;
	REAL(nd_loop_ask_turn)(loop, turn);
}

WRAP(void, nd_loop_call, (struct nd_loop * loop, void (*function)(void *), void *argument))
{
	if (steps_by_hand())
		function(argument);
	else
		REAL(nd_loop_call)(loop, function, argument);
}

WRAP(void, nd_disk_queue_run,
     (struct nd_disk_queue * queue, struct nd_job *job, struct nd_loop *home))
{
	if (!steps_by_hand()) {
		REAL(nd_disk_queue_run)(queue, job, home);
		return;
	}
	job->home = home;
	job->work(job);
	__wrap_nd_loop_post(home, &job->done);
}

static void write_returned(struct nd_task *task)
{
	nd_disk_queue_write_ended(ND_CONTAINER_OF(task, struct nd_write, job.done));
}

WRAP(void, nd_disk_queue_write_on_worker, (struct nd_write * write))
{
	ssize_t written = pwritev(write->fd, write->parts, write->part_count, (off_t)write->offset);

	write->result = written < 0 ? -errno : written;
	write->job.done.run = write_returned;
	__wrap_nd_loop_post(nd_disk_queue_loop(write->disk_queue), &write->job.done);
}

WRAP(int, sem_clockwait, (sem_t * semaphore, clockid_t clock, const struct timespec *deadline))
{
	stepper_settle();
	return sem_trywait(semaphore);
}

static void do_nothing(struct nd_turn *turn)
{
}

/* A callback may settle too, so loops that are in a step are left out. */
void stepper_settle(void)
{
	for (unsigned quiet = 0; quiet < QUIET_ROUNDS; quiet = had_work ? 0 : quiet + 1) {
		had_work = false;
		for (size_t i = 0; i < loop_count; i++) {
			struct nd_turn stay_awake = {.run = do_nothing};

			if (loops[i].stepping || loops[i].loop == frozen)
				continue;
			loops[i].stepping = true;
			REAL(nd_loop_ask_turn)(loops[i].loop, &stay_awake);
			REAL(nd_loop_step)(loops[i].loop);
			loops[i].stepping = false;
		}
	}
	had_work = true; /* for an outer call */
}

void stepper_pass(uint64_t time)
{
	stepper_settle();
	for (uint64_t end = clock_time + time; clock_time < end;) {
		clock_time += ND_MILLISECOND;
		stepper_settle();
	}
}

void stepper_freeze(struct nd_loop *loop)
{
	frozen = loop;
}

struct nd_engine *stepper_start_engine(const char *keys)
{
	struct nd_plan *plan;
	struct nd_error err;

	scratch_write("config.yaml",
		      scratch_format("{io: sync, priority: normal, reserve: 2MiB, %s}", keys));
	if (nd_plan_load(&plan, "config.yaml", &err) < 0 ||
	    nd_engine_start(&engines[engine_count], plan, stepper_home, &err) < 0)
		fail_msg("%s", err.text);
	return engines[engine_count++];
}

void stepper_release(void)
{
	struct timespec real;

	if (!holding)
		return;
	REAL(clock_gettime)(CLOCK_MONOTONIC, &real);
	clock_time -= (uint64_t)real.tv_sec * ND_SECOND + (uint64_t)real.tv_nsec;
	holding = false;
	for (size_t i = 1; i < loop_count; i++)
		sem_post(&released);
}

int stepper_enter(void **state)
{
	struct nd_error err;
	struct nd_io *io;

	nd_log_set_level(LOG_CRIT);
	sem_init(&released, 0, 0);
	is_test_thread = true;
	holding = true;
	clock_time = 1000 * ND_SECOND;
	frozen = NULL;
	if (nd_io_sync_new(&io, &err) < 0 || nd_loop_new(&stepper_home, io, &err) < 0)
		return -1;
	loops[0].loop = stepper_home;
	loop_count = 1;
	return scratch_enter(state);
}

int stepper_leave(void **state)
{
	stepper_release();
	while (engine_count > 0) {
		const struct nd_plan *plan = engines[--engine_count]->plan;

		nd_engine_stop(engines[engine_count]);
		nd_plan_free((struct nd_plan *)plan);
	}
	nd_loop_free(stepper_home);
	return scratch_leave(state);
}
