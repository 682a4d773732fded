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
	struct nd_disk_queue *queue;
	pthread_t thread;
	uint64_t busy_since;
};

struct nd_disk_queue {
	struct nd_loop *loop;
	const struct nd_worker_place *place;

	/* For the loop's thread, except that any may read `oldest_start`. */
	struct cds_list_head started, waiting;
	struct nd_disk_queue_counters counters;
	_Atomic uint64_t oldest_start;

	/* Posted for each job, and for each worker at the end. Signalling a condition variable can
	 * wait for a worker that is not running. */
	sem_t wakeups;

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
	struct nd_disk_queue *queue = worker->queue;
	struct nd_job *job = NULL;

	TEMP_FAILURE_RETRY(sem_wait(&queue->wakeups));
	pthread_mutex_lock(&queue->lock);
	if (!cds_list_empty(&queue->jobs)) {
		job = cds_list_first_entry(&queue->jobs, struct nd_job, link);
		cds_list_del(&job->link);
		worker->busy_since = nd_now();
	}
	pthread_mutex_unlock(&queue->lock);
	return job;
}

static void *run_worker(void *argument)
{
	struct worker *worker = argument;
	struct nd_disk_queue *queue = worker->queue;
	struct nd_job *job;

	nd_thread_pin(pthread_self(), queue->place->cpus);
	/* A thread that a real-time one starts has lost the process's nice value. */
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, (id_t)getpid()));
	nd_thread_wake_promptly();
	nd_thread_set_fifo(queue->place->fifo_priority);
	while ((job = wait_for_job(worker))) {
		job->work(job);

		pthread_mutex_lock(&queue->lock);
		queue->job_count--;
		worker->busy_since = ND_NEVER;
		pthread_mutex_unlock(&queue->lock);

		nd_loop_post(job->home, &job->done);
	}
	return NULL;
}

static int add_worker(struct nd_disk_queue *queue, struct nd_error *err)
{
	struct worker *worker = &queue->workers[queue->worker_count];

	*worker = (struct worker){.queue = queue, .busy_since = ND_NEVER};
	if (nd_thread_start(&worker->thread, queue->place->name, run_worker, worker, err) < 0)
		return err->code;
	queue->worker_count++;
	return 0;
}

int nd_disk_queue_new(struct nd_disk_queue **result, struct nd_loop *loop,
		      const struct nd_worker_place *place, const char *path, struct nd_error *err)
{
	struct nd_disk_queue *queue = malloc(sizeof(*queue) + strlen(path) + 1);

	if (!queue)
		return nd_fail(err, -ENOMEM, "starting %s", place->name);
	*queue = (struct nd_disk_queue){
		.loop = loop,
		.place = place,
		.started = CDS_LIST_HEAD_INIT(queue->started),
		.waiting = CDS_LIST_HEAD_INIT(queue->waiting),
		.oldest_start = ND_NEVER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.jobs = CDS_LIST_HEAD_INIT(queue->jobs),
	};
	stpcpy(queue->path, path);
	sem_init(&queue->wakeups, 0, 0);
	if (add_worker(queue, err) < 0) {
		free(queue);
		return err->code;
	}
	*result = queue;
	return 0;
}

void nd_disk_queue_free(struct nd_disk_queue *queue)
{
	for (unsigned i = 0; i < queue->worker_count; i++)
		sem_post(&queue->wakeups);
	for (unsigned i = 0; i < queue->worker_count; i++)
		pthread_join(queue->workers[i].thread, NULL);
	free(queue);
}

struct nd_loop *nd_disk_queue_loop(const struct nd_disk_queue *queue)
{
	return queue->loop;
}

const char *nd_disk_queue_path(const struct nd_disk_queue *queue)
{
	return queue->path;
}

struct nd_disk_queue_counters *nd_disk_queue_counters(struct nd_disk_queue *queue)
{
	return &queue->counters;
}

void nd_disk_queue_run(struct nd_disk_queue *queue, struct nd_job *job, struct nd_loop *home)
{
	struct nd_error ignored; /* the existing workers will get to the job */

	job->home = home;
	pthread_mutex_lock(&queue->lock);
	cds_list_add_tail(&job->link, &queue->jobs);
	if (++queue->job_count > queue->worker_count &&
	    queue->worker_count < ND_DISK_QUEUE_MAX_WORKERS)
		add_worker(queue, &ignored);
	pthread_mutex_unlock(&queue->lock);
	sem_post(&queue->wakeups);
}

void nd_disk_queue_pin(struct nd_disk_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	for (unsigned i = 0; i < queue->worker_count; i++)
		nd_thread_pin(queue->workers[i].thread, queue->place->cpus);
	pthread_mutex_unlock(&queue->lock);
}

uint64_t nd_disk_queue_busy_since(struct nd_disk_queue *queue)
{
	uint64_t since = atomic_load_explicit(&queue->oldest_start, memory_order_relaxed);

	pthread_mutex_lock(&queue->lock);
	for (unsigned i = 0; i < queue->worker_count; i++)
		since = MIN(since, queue->workers[i].busy_since);
	pthread_mutex_unlock(&queue->lock);
	return since;
}

static void start_waiting_writes(struct nd_disk_queue *queue)
{
	struct nd_io *io = nd_loop_io(queue->loop);
	uint64_t oldest = ND_NEVER;

	while (queue->counters.writes_in_flight < ND_DISK_QUEUE_MAX_WRITES &&
	       !cds_list_empty(&queue->waiting)) {
		struct nd_write *write =
			cds_list_first_entry(&queue->waiting, struct nd_write, link);

		cds_list_del(&write->link);
		cds_list_add_tail(&write->link, &queue->started);
		queue->counters.writes_in_flight++;
		write->started = nd_loop_now(queue->loop);
		io->ops->write(io, write);
	}
	if (queue->counters.writes_in_flight > 0)
		oldest = cds_list_first_entry(&queue->started, struct nd_write, link)->started;
	atomic_store_explicit(&queue->oldest_start, oldest, memory_order_relaxed);
}

void nd_disk_queue_write(struct nd_disk_queue *queue, struct nd_write *write)
{
	nd_loop_assert_owner(queue->loop);
	write->disk_queue = queue;
	cds_list_add_tail(&write->link, &queue->waiting);
	start_waiting_writes(queue);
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
