/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/drain.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/thread.h"
#include "consumerd/engine/loop/priority.h"
#include "consumerd/engine/stream.h"

#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

struct disk {
	struct disk *next;
	struct nd_disk_queue_key key;
	struct nd_disk_queue *disk_queue;
};

struct nd_drain {
	const struct nd_plan *plan;
	const struct nd_plan_drain *place;
	struct nd_plan_drain unclaimed; /* the same, if its reserve could not be claimed */
	struct nd_worker_place workers;
	pthread_t thread;
	struct nd_loop *loop;
	struct nd_stream_home home;
	struct nd_auto_priority priority;
	struct nd_error *start_error;
	int start_result;
	sem_t started;
	struct nd_task stop;
	bool stopping;

	pthread_mutex_t disks_lock;
	struct disk *disks;
};

static int open_io(enum nd_io_mode mode, struct nd_io **io, struct nd_error *err)
{
	if (mode != ND_IO_SYNC) {
		if (nd_io_uring_new(io, err) == 0)
			return 0;
		if (mode == ND_IO_URING)
			return nd_wrap(err, "the configuration says 'io: io_uring'");
		nd_log_warning_once("writing from worker threads, which costs more CPU: %s",
				    err->text);
	}
	return nd_io_sync_new(io, err);
}

static void pin_io(void *argument)
{
	struct nd_drain *drain = argument;
	struct nd_io *io = nd_loop_io(drain->loop);

	if (io->ops->pin)
		io->ops->pin(io, &drain->place->runs_on);
}

/* Pinning comes first, so that the loop's memory lies on the node. */
static int set_up_thread(struct nd_drain *drain, struct nd_error *err)
{
	struct nd_io *io;
	int r = nd_thread_pin(pthread_self(), &drain->place->runs_on);

	if (r < 0)
		nd_log_warning_once("drain threads may leave their node: pinning them: %s",
				    strerror(-r));
	nd_thread_wake_promptly();
	r = nd_thread_set_fifo(drain->plan->fifo_priority);
	if (r < 0)
		nd_log_warning_once(
			"draining at normal priority: fifo:%d needs CAP_SYS_NICE or RLIMIT_RTPRIO: %s",
			drain->plan->fifo_priority, strerror(-r));
	if (open_io(drain->plan->io, &io, err) < 0 || nd_loop_new(&drain->loop, io, err) < 0)
		return err->code;
	pin_io(drain);
	drain->home.loop = drain->loop;
	CDS_INIT_LIST_HEAD(&drain->home.streams);
	CDS_INIT_LIST_HEAD(&drain->home.links);
	r = nd_reserve_init(&drain->home.reserve, drain->place, drain->plan->drain_count,
			    drain->loop, err);
	if (r < 0 && drain->plan->follows_engine && drain->place->reserve.given) {
		nd_log_warning("until the next restart, memory is taken on demand: %s", err->text);
		drain->unclaimed = *drain->place;
		drain->unclaimed.reserve.given = false;
		nd_reserve_deinit(&drain->home.reserve);
		r = nd_reserve_init(&drain->home.reserve, &drain->unclaimed,
				    drain->plan->drain_count, drain->loop, err);
	}
	drain->home.reserve.shed = nd_parking_shed;
	/* Only now, as claiming the reserve takes long. */
	if (drain->plan->fifo_priority == ND_PRIORITY_AUTO)
		nd_auto_priority_start(&drain->priority, drain->loop);
	return r;
}

static void *run_drain(void *argument)
{
	struct nd_drain *drain = argument;
	int r = set_up_thread(drain, drain->start_error);

	drain->start_result = r;
	sem_post(&drain->started);
	while (r == 0 && !drain->stopping) {
		nd_loop_step(drain->loop);
		nd_auto_priority_update(&drain->priority);
	}
	return NULL;
}

static void stop_running(struct nd_task *task)
{
	ND_CONTAINER_OF(task, struct nd_drain, stop)->stopping = true;
}

int nd_drain_start(struct nd_drain **result, const struct nd_plan *plan, size_t index,
		   struct nd_error *err)
{
	ND_CLEANUP(nd_freep) struct nd_drain *drain = malloc(sizeof(*drain));
	char name[ND_THREAD_NAME_SIZE];

	if (!drain)
		return nd_fail(err, -ENOMEM, "starting a drain thread");
	*drain = (struct nd_drain){
		.plan = plan,
		.place = &plan->drains[index],
		.workers = {.cpus = &plan->drains[index].runs_on,
			    .fifo_priority = plan->fifo_priority},
		.start_error = err,
		.stop.run = stop_running,
		.disks_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	snprintf(name, sizeof(name), "nd-drain-%d", nd_drain_node(drain));
	snprintf(drain->workers.name, sizeof(drain->workers.name), "nd-work-%d",
		 nd_drain_node(drain));
	sem_init(&drain->started, 0, 0);

	if (nd_thread_start(&drain->thread, name, run_drain, drain, err) < 0)
		return err->code;
	TEMP_FAILURE_RETRY(sem_wait(&drain->started));
	if (drain->start_result < 0) {
		pthread_join(drain->thread, NULL);
		nd_reserve_deinit(&drain->home.reserve);
		nd_loop_free(drain->loop);
		return err->code;
	}
	*result = ND_TAKE(drain);
	return 0;
}

void nd_drain_stop(struct nd_drain *drain)
{
	nd_loop_post(drain->loop, &drain->stop);
	pthread_join(drain->thread, NULL);
	while (drain->disks) {
		struct disk *disk = drain->disks;

		drain->disks = disk->next;
		nd_disk_queue_free(disk->disk_queue);
		free(disk);
	}
	nd_histories_deinit(&drain->home.histories);
	nd_reserve_deinit(&drain->home.reserve);
	nd_loop_free(drain->loop);
	free(drain);
}

struct nd_loop *nd_drain_loop(const struct nd_drain *drain)
{
	return drain->loop;
}

struct nd_stream_home *nd_drain_home(struct nd_drain *drain)
{
	return &drain->home;
}

int nd_drain_node(const struct nd_drain *drain)
{
	return MAX(drain->place->node, 0);
}

const struct nd_cpuset *nd_drain_cpus(const struct nd_drain *drain)
{
	return &drain->place->runs_on;
}

static struct disk *find_or_add_disk(struct nd_drain *drain, struct nd_disk_queue_key key,
				     const char *path, struct nd_error *err)
{
	for (struct disk *known = drain->disks; known; known = known->next)
		if (known->key.packets == key.packets && known->key.others == key.others &&
		    strcmp(nd_disk_queue_path(known->disk_queue), path) == 0)
			return known;

	ND_CLEANUP(nd_freep) struct disk *disk = malloc(sizeof(*disk));
	if (!disk) {
		nd_fail(err, -ENOMEM, "starting %s", drain->workers.name);
		return NULL;
	}
	*disk = (struct disk){.next = drain->disks, .key = key};
	if (nd_disk_queue_new(&disk->disk_queue, drain->loop, &drain->workers, path, err) < 0)
		return NULL;
	drain->disks = ND_TAKE(disk);
	return drain->disks;
}

int nd_drain_disk_queue(struct nd_drain *drain, struct nd_disk_queue_key key, const char *path,
			struct nd_disk_queue **disk_queue, struct nd_error *err)
{
	pthread_mutex_lock(&drain->disks_lock);
	struct disk *disk = find_or_add_disk(drain, key, path, err);
	pthread_mutex_unlock(&drain->disks_lock);

	if (!disk)
		return err->code;
	*disk_queue = disk->disk_queue;
	return 0;
}

/* The list only ever grows at its head, so the rest can be walked without the lock. */
static struct disk *first_disk(struct nd_drain *drain)
{
	pthread_mutex_lock(&drain->disks_lock);
	struct disk *first = drain->disks;
	pthread_mutex_unlock(&drain->disks_lock);
	return first;
}

void nd_drain_for_each_disk_queue(struct nd_drain *drain,
				  void (*visit)(struct nd_disk_queue *disk_queue, void *argument),
				  void *argument)
{
	for (struct disk *disk = first_disk(drain); disk; disk = disk->next)
		visit(disk->disk_queue, argument);
}

void nd_drain_pin(struct nd_drain *drain)
{
	if (nd_thread_pin(drain->thread, &drain->place->runs_on) < 0)
		return; /* its CPUs are still offline */
	nd_loop_call(drain->loop, pin_io, drain);
	for (struct disk *disk = first_disk(drain); disk; disk = disk->next)
		nd_disk_queue_pin(disk->disk_queue);
}

uint64_t nd_drain_busy_since(struct nd_drain *drain)
{
	uint64_t since = nd_loop_busy_since(drain->loop);

	for (struct disk *disk = first_disk(drain); disk; disk = disk->next) {
		uint64_t disk_queue_since = nd_disk_queue_busy_since(disk->disk_queue);

		since = MIN(since, disk_queue_since);
	}
	return since;
}
