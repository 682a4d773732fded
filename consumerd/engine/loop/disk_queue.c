/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/loop/disk_queue.h"

#include "common/clock.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

struct worker {
	struct nd_lane *lane;
	pthread_t thread;
	uint64_t busy_since;
};

struct nd_lane {
	struct nd_loop *loop;
	const struct nd_worker_place *place;

	/* The loop's. */
	struct cds_list_head started, waiting;
	struct nd_lane_counters counters;
	_Atomic uint64_t oldest_start;

	/* Posted for each job, and for each worker at the end. Signalling a condition variable can
	 * wait for a worker that is not running. */
	sem_t wanted;

	/* A leaf lock, never held across a job. It covers all that follows. */
	pthread_mutex_t lock;
	struct cds_list_head jobs;
	unsigned job_count; /* queued and running */
	unsigned worker_count;
	struct worker workers[ND_LANE_MAX_WORKERS];

	char path[];
};

/* NULL once the lane closes. */
static struct nd_job *wait_for_job(struct worker *worker)
{
	struct nd_lane *lane = worker->lane;
	struct nd_job *job = NULL;

	TEMP_FAILURE_RETRY(sem_wait(&lane->wanted));
	pthread_mutex_lock(&lane->lock);
	if (!cds_list_empty(&lane->jobs)) {
		job = cds_list_first_entry(&lane->jobs, struct nd_job, link);
		cds_list_del(&job->link);
		worker->busy_since = nd_now();
	}
	pthread_mutex_unlock(&lane->lock);
	return job;
}

static void *run_worker(void *argument)
{
	struct worker *worker = argument;
	struct nd_lane *lane = worker->lane;
	struct nd_job *job;

	nd_thread_pin(pthread_self(), lane->place->cpus);
	/* A thread that a real-time one starts has lost the process's nice value. */
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, (id_t)getpid()));
	nd_thread_wake_promptly();
	nd_thread_set_fifo(lane->place->fifo_priority);
	while ((job = wait_for_job(worker))) {
		job->work(job);

		pthread_mutex_lock(&lane->lock);
		lane->job_count--;
		worker->busy_since = ND_NEVER;
		pthread_mutex_unlock(&lane->lock);

		nd_loop_post(job->home, &job->done);
	}
	return NULL;
}

static int add_worker(struct nd_lane *lane, struct nd_error *err)
{
	struct worker *worker = &lane->workers[lane->worker_count];

	*worker = (struct worker){.lane = lane, .busy_since = ND_NEVER};
	if (nd_thread_start(&worker->thread, lane->place->name, run_worker, worker, err) < 0)
		return err->code;
	lane->worker_count++;
	return 0;
}

int nd_lane_new(struct nd_lane **result, struct nd_loop *loop, const struct nd_worker_place *place,
		const char *path, struct nd_error *err)
{
	struct nd_lane *lane = malloc(sizeof(*lane) + strlen(path) + 1);

	if (!lane)
		return nd_fail(err, -ENOMEM, "starting %s", place->name);
	*lane = (struct nd_lane){
		.loop = loop,
		.place = place,
		.started = CDS_LIST_HEAD_INIT(lane->started),
		.waiting = CDS_LIST_HEAD_INIT(lane->waiting),
		.oldest_start = ND_NEVER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.jobs = CDS_LIST_HEAD_INIT(lane->jobs),
	};
	stpcpy(lane->path, path);
	sem_init(&lane->wanted, 0, 0);
	if (add_worker(lane, err) < 0) {
		free(lane);
		return err->code;
	}
	*result = lane;
	return 0;
}

void nd_lane_free(struct nd_lane *lane)
{
	for (unsigned i = 0; i < lane->worker_count; i++)
		sem_post(&lane->wanted);
	for (unsigned i = 0; i < lane->worker_count; i++)
		pthread_join(lane->workers[i].thread, NULL);
	free(lane);
}

struct nd_loop *nd_lane_loop(const struct nd_lane *lane)
{
	return lane->loop;
}

const char *nd_lane_path(const struct nd_lane *lane)
{
	return lane->path;
}

struct nd_lane_counters *nd_lane_counters(struct nd_lane *lane)
{
	return &lane->counters;
}

void nd_lane_run(struct nd_lane *lane, struct nd_job *job, struct nd_loop *home)
{
	struct nd_error ignored; /* the workers there are will get to it */

	job->home = home;
	pthread_mutex_lock(&lane->lock);
	cds_list_add_tail(&job->link, &lane->jobs);
	if (++lane->job_count > lane->worker_count && lane->worker_count < ND_LANE_MAX_WORKERS)
		add_worker(lane, &ignored);
	pthread_mutex_unlock(&lane->lock);
	sem_post(&lane->wanted);
}

void nd_lane_pin(struct nd_lane *lane)
{
	pthread_mutex_lock(&lane->lock);
	for (unsigned i = 0; i < lane->worker_count; i++)
		nd_thread_pin(lane->workers[i].thread, lane->place->cpus);
	pthread_mutex_unlock(&lane->lock);
}

uint64_t nd_lane_busy_since(struct nd_lane *lane)
{
	uint64_t since = atomic_load_explicit(&lane->oldest_start, memory_order_relaxed);

	pthread_mutex_lock(&lane->lock);
	for (unsigned i = 0; i < lane->worker_count; i++)
		since = MIN(since, lane->workers[i].busy_since);
	pthread_mutex_unlock(&lane->lock);
	return since;
}

static void start_waiting_writes(struct nd_lane *lane)
{
	struct nd_io *io = nd_loop_io(lane->loop);
	uint64_t oldest = ND_NEVER;

	while (lane->counters.writes_in_flight < ND_LANE_MAX_WRITES &&
	       !cds_list_empty(&lane->waiting)) {
		struct nd_write *write =
			cds_list_first_entry(&lane->waiting, struct nd_write, link);

		cds_list_del(&write->link);
		cds_list_add_tail(&write->link, &lane->started);
		lane->counters.writes_in_flight++;
		write->started = nd_loop_now(lane->loop);
		io->ops->write(io, write);
	}
	if (lane->counters.writes_in_flight > 0)
		oldest = cds_list_first_entry(&lane->started, struct nd_write, link)->started;
	atomic_store_explicit(&lane->oldest_start, oldest, memory_order_relaxed);
}

void nd_lane_write(struct nd_lane *lane, struct nd_write *write)
{
	write->lane = lane;
	cds_list_add_tail(&write->link, &lane->waiting);
	start_waiting_writes(lane);
}

void nd_lane_write_ended(struct nd_write *write)
{
	cds_list_del(&write->link);
	write->lane->counters.writes_in_flight--;
	start_waiting_writes(write->lane);
	write->ended(write);
}

static void write_on_worker(struct nd_job *job)
{
	struct nd_write *write = ND_CONTAINER_OF(job, struct nd_write, job);
	ssize_t written = pwritev(write->fd, write->parts, write->part_count, (off_t)write->offset);

	write->result = written < 0 ? -errno : written;
}

static void write_returned(struct nd_task *task)
{
	nd_lane_write_ended(ND_CONTAINER_OF(task, struct nd_write, job.done));
}

void nd_lane_write_on_worker(struct nd_write *write)
{
	write->job.work = write_on_worker;
	write->job.done.run = write_returned;
	nd_lane_run(write->lane, &write->job, write->lane->loop);
}
