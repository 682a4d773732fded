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
	struct nd_disk_queue *disk_queue;
	pthread_t thread;
	uint64_t busy_since;
};

struct nd_disk_queue {
	struct nd_loop *loop;
	const struct nd_worker_place *place;

	/* The loop's. */
	struct cds_list_head started, waiting;
	struct nd_disk_queue_counters counters;
	_Atomic uint64_t oldest_start;

	/* Posted for each job, and for each worker at the end. Signalling a condition variable can
	 * wait for a worker that is not running. */
	sem_t wanted;

	/* A leaf lock, never held across a job. It covers all that follows. */
	pthread_mutex_t lock;
	struct cds_list_head jobs;
	unsigned job_count; /* queued and running */
	unsigned worker_count;
	struct worker workers[ND_DISK_QUEUE_MAX_WORKERS];

	char path[];
};

/* NULL once the disk queue closes. */
static struct nd_job *wait_for_job(struct worker *worker)
{
	struct nd_disk_queue *disk_queue = worker->disk_queue;
	struct nd_job *job = NULL;

	TEMP_FAILURE_RETRY(sem_wait(&disk_queue->wanted));
	pthread_mutex_lock(&disk_queue->lock);
	if (!cds_list_empty(&disk_queue->jobs)) {
		job = cds_list_first_entry(&disk_queue->jobs, struct nd_job, link);
		cds_list_del(&job->link);
		worker->busy_since = nd_now();
	}
	pthread_mutex_unlock(&disk_queue->lock);
	return job;
}

static void *run_worker(void *argument)
{
	struct worker *worker = argument;
	struct nd_disk_queue *disk_queue = worker->disk_queue;
	struct nd_job *job;

	nd_thread_pin(pthread_self(), disk_queue->place->cpus);
	/* A thread that a real-time one starts has lost the process's nice value. */
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, (id_t)getpid()));
	nd_thread_wake_promptly();
	nd_thread_set_fifo(disk_queue->place->fifo_priority);
	while ((job = wait_for_job(worker))) {
		job->work(job);

		pthread_mutex_lock(&disk_queue->lock);
		disk_queue->job_count--;
		worker->busy_since = ND_NEVER;
		pthread_mutex_unlock(&disk_queue->lock);

		nd_loop_post(job->home, &job->done);
	}
	return NULL;
}

static int add_worker(struct nd_disk_queue *disk_queue, struct nd_error *err)
{
	struct worker *worker = &disk_queue->workers[disk_queue->worker_count];

	*worker = (struct worker){.disk_queue = disk_queue, .busy_since = ND_NEVER};
	if (nd_thread_start(&worker->thread, disk_queue->place->name, run_worker, worker, err) < 0)
		return err->code;
	disk_queue->worker_count++;
	return 0;
}

int nd_disk_queue_new(struct nd_disk_queue **result, struct nd_loop *loop,
		      const struct nd_worker_place *place, const char *path, struct nd_error *err)
{
	struct nd_disk_queue *disk_queue = malloc(sizeof(*disk_queue) + strlen(path) + 1);

	if (!disk_queue)
		return nd_fail(err, -ENOMEM, "starting %s", place->name);
	*disk_queue = (struct nd_disk_queue){
		.loop = loop,
		.place = place,
		.started = CDS_LIST_HEAD_INIT(disk_queue->started),
		.waiting = CDS_LIST_HEAD_INIT(disk_queue->waiting),
		.oldest_start = ND_NEVER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.jobs = CDS_LIST_HEAD_INIT(disk_queue->jobs),
	};
	stpcpy(disk_queue->path, path);
	sem_init(&disk_queue->wanted, 0, 0);
	if (add_worker(disk_queue, err) < 0) {
		free(disk_queue);
		return err->code;
	}
	*result = disk_queue;
	return 0;
}

void nd_disk_queue_free(struct nd_disk_queue *disk_queue)
{
	for (unsigned i = 0; i < disk_queue->worker_count; i++)
		sem_post(&disk_queue->wanted);
	for (unsigned i = 0; i < disk_queue->worker_count; i++)
		pthread_join(disk_queue->workers[i].thread, NULL);
	free(disk_queue);
}

struct nd_loop *nd_disk_queue_loop(const struct nd_disk_queue *disk_queue)
{
	return disk_queue->loop;
}

const char *nd_disk_queue_path(const struct nd_disk_queue *disk_queue)
{
	return disk_queue->path;
}

struct nd_disk_queue_counters *nd_disk_queue_counters(struct nd_disk_queue *disk_queue)
{
	return &disk_queue->counters;
}

void nd_disk_queue_run(struct nd_disk_queue *disk_queue, struct nd_job *job, struct nd_loop *home)
{
	struct nd_error ignored; /* the workers there are will get to it */

	job->home = home;
	pthread_mutex_lock(&disk_queue->lock);
	cds_list_add_tail(&job->link, &disk_queue->jobs);
	if (++disk_queue->job_count > disk_queue->worker_count &&
	    disk_queue->worker_count < ND_DISK_QUEUE_MAX_WORKERS)
		add_worker(disk_queue, &ignored);
	pthread_mutex_unlock(&disk_queue->lock);
	sem_post(&disk_queue->wanted);
}

void nd_disk_queue_pin(struct nd_disk_queue *disk_queue)
{
	pthread_mutex_lock(&disk_queue->lock);
	for (unsigned i = 0; i < disk_queue->worker_count; i++)
		nd_thread_pin(disk_queue->workers[i].thread, disk_queue->place->cpus);
	pthread_mutex_unlock(&disk_queue->lock);
}

uint64_t nd_disk_queue_busy_since(struct nd_disk_queue *disk_queue)
{
	uint64_t since = atomic_load_explicit(&disk_queue->oldest_start, memory_order_relaxed);

	pthread_mutex_lock(&disk_queue->lock);
	for (unsigned i = 0; i < disk_queue->worker_count; i++)
		since = MIN(since, disk_queue->workers[i].busy_since);
	pthread_mutex_unlock(&disk_queue->lock);
	return since;
}

static void start_waiting_writes(struct nd_disk_queue *disk_queue)
{
	struct nd_io *io = nd_loop_io(disk_queue->loop);
	uint64_t oldest = ND_NEVER;

	while (disk_queue->counters.writes_in_flight < ND_DISK_QUEUE_MAX_WRITES &&
	       !cds_list_empty(&disk_queue->waiting)) {
		struct nd_write *write =
			cds_list_first_entry(&disk_queue->waiting, struct nd_write, link);

		cds_list_del(&write->link);
		cds_list_add_tail(&write->link, &disk_queue->started);
		disk_queue->counters.writes_in_flight++;
		write->started = nd_loop_now(disk_queue->loop);
		io->ops->write(io, write);
	}
	if (disk_queue->counters.writes_in_flight > 0)
		oldest = cds_list_first_entry(&disk_queue->started, struct nd_write, link)->started;
	atomic_store_explicit(&disk_queue->oldest_start, oldest, memory_order_relaxed);
}

void nd_disk_queue_write(struct nd_disk_queue *disk_queue, struct nd_write *write)
{
	nd_loop_assert_owner(disk_queue->loop);
	write->disk_queue = disk_queue;
	cds_list_add_tail(&write->link, &disk_queue->waiting);
	start_waiting_writes(disk_queue);
}

void nd_disk_queue_write_ended(struct nd_write *write)
{
	cds_list_del(&write->link);
	write->disk_queue->counters.writes_in_flight--;
	start_waiting_writes(write->disk_queue);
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
	nd_disk_queue_write_ended(ND_CONTAINER_OF(task, struct nd_write, job.done));
}

void nd_disk_queue_write_on_worker(struct nd_write *write)
{
	write->job.work = write_on_worker;
	write->job.done.run = write_returned;
	nd_disk_queue_run(write->disk_queue, &write->job, write->disk_queue->loop);
}
