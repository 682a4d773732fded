/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/loop/loop.h"

#include "common/cleanup.h"
#include "common/clock.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

enum {
	EVENTS_PER_STEP = 64
};

struct nd_loop {
	struct nd_io *io;
	int epoll;
	uint64_t now;
	_Atomic uint64_t busy_since;
	_Atomic pthread_t owner; /* 0 between steps */
	struct nd_timers timers;
	struct cds_list_head turns;
	struct nd_watch mail;
	int event_count;
	struct epoll_event events[EVENTS_PER_STEP];
	struct nd_mailbox mailbox; /* last, away from the busy fields: other threads write to it */
};

static void mail_arrived(struct nd_watch *watch, uint32_t events)
{
	nd_mailbox_run(&ND_CONTAINER_OF(watch, struct nd_loop, mail)->mailbox);
}

static int open_descriptors(struct nd_loop *loop, struct nd_error *err)
{
	if (nd_mailbox_init(&loop->mailbox, err) < 0)
		return err->code;
	loop->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (loop->epoll < 0)
		return nd_fail(err, -errno, "making an event loop");
	loop->mail.ready = mail_arrived;
	return nd_loop_watch(loop, &loop->mail, loop->mailbox.doorbell, EPOLLIN, err);
}

int nd_loop_new(struct nd_loop **result, struct nd_io *io, struct nd_error *err)
{
	struct nd_loop *loop = malloc(sizeof(*loop));

	if (!loop) {
		io->ops->free(io);
		return nd_fail(err, -ENOMEM, "making an event loop");
	}
	*loop = (struct nd_loop){.io = io, .epoll = -1, .now = nd_now(), .busy_since = ND_NEVER};
	CDS_INIT_LIST_HEAD(&loop->turns);
	if (open_descriptors(loop, err) < 0) {
		nd_loop_free(loop);
		return err->code;
	}
	*result = loop;
	return 0;
}

void nd_loop_free(struct nd_loop *loop)
{
	if (!loop)
		return;
	loop->io->ops->free(loop->io);
	nd_closep(&loop->epoll);
	nd_mailbox_deinit(&loop->mailbox);
	free(loop);
}

static void run_watches(struct nd_loop *loop)
{
	loop->event_count = epoll_wait(loop->epoll, loop->events, EVENTS_PER_STEP, 0);
	for (int i = 0; i < loop->event_count; i++) {
		struct nd_watch *watch = loop->events[i].data.ptr;

		if (watch)
			watch->ready(watch, loop->events[i].events);
	}
	loop->event_count = 0;
}

static void run_turns(struct nd_loop *loop)
{
	CDS_LIST_HEAD(due);

	cds_list_splice(&loop->turns, &due);
	CDS_INIT_LIST_HEAD(&loop->turns);
	while (!cds_list_empty(&due)) {
		struct nd_turn *turn = cds_list_first_entry(&due, struct nd_turn, link);

		nd_loop_cancel_turn(turn);
		turn->run(turn);
	}
}

void nd_loop_assert_owner(const struct nd_loop *loop)
{
	pthread_t owner = atomic_load_explicit(&loop->owner, memory_order_relaxed);

	assert(owner == 0 || pthread_equal(owner, pthread_self()));
}

void nd_loop_step(struct nd_loop *loop)
{
	uint64_t deadline = cds_list_empty(&loop->turns) ? nd_timers_next(&loop->timers) : 0;

	nd_loop_assert_owner(loop);
	atomic_store_explicit(&loop->owner, pthread_self(), memory_order_relaxed);
	loop->io->ops->wait(loop->io, loop->epoll, deadline);
	loop->now = nd_now();
	atomic_store_explicit(&loop->busy_since, loop->now, memory_order_relaxed);

	if (loop->io->ops->reap(loop->io))
		run_watches(loop);
	nd_timers_expire(&loop->timers, loop->now);
	run_turns(loop);

	atomic_store_explicit(&loop->busy_since, ND_NEVER, memory_order_relaxed);
	atomic_store_explicit(&loop->owner, 0, memory_order_relaxed);
}

uint64_t nd_loop_now(const struct nd_loop *loop)
{
	return loop->now;
}

uint64_t nd_loop_busy_since(const struct nd_loop *loop)
{
	return atomic_load_explicit(&loop->busy_since, memory_order_relaxed);
}

struct nd_io *nd_loop_io(const struct nd_loop *loop)
{
	return loop->io;
}

void nd_loop_post(struct nd_loop *loop, struct nd_task *task)
{
	nd_mailbox_post(&loop->mailbox, task);
}

struct call {
	struct nd_task task;
	void (*function)(void *argument);
	void *argument;
	sem_t returned;
};

static void run_call(struct nd_task *task)
{
	struct call *call = ND_CONTAINER_OF(task, struct call, task);

	call->function(call->argument);
	sem_post(&call->returned);
}

static void freeze(struct nd_task *task)
{
	sem_post(&ND_CONTAINER_OF(task, struct call, task)->returned);
	for (;;)
		pause();
}

static void post_and_wait(struct nd_loop *loop, struct call *call)
{
	sem_init(&call->returned, 0, 0);
	nd_loop_post(loop, &call->task);
	TEMP_FAILURE_RETRY(sem_wait(&call->returned));
	sem_destroy(&call->returned);
}

void nd_loop_call(struct nd_loop *loop, void (*function)(void *argument), void *argument)
{
	post_and_wait(
		loop,
		&(struct call){.task.run = run_call, .function = function, .argument = argument});
}

void nd_loop_freeze(struct nd_loop *loop)
{
	post_and_wait(loop, &(struct call){.task.run = freeze});
}

int nd_loop_watch(struct nd_loop *loop, struct nd_watch *watch, int fd, uint32_t events,
		  struct nd_error *err)
{
	struct epoll_event event = {.events = events, .data.ptr = watch};

	nd_loop_assert_owner(loop);
	if (epoll_ctl(loop->epoll, EPOLL_CTL_ADD, fd, &event) < 0)
		return nd_fail(err, -errno, "watching a descriptor");
	watch->fd = fd;
	watch->watched = true;
	return 0;
}

void nd_loop_cancel_watch(struct nd_loop *loop, struct nd_watch *watch)
{
	if (!watch->watched)
		return;
	nd_loop_assert_owner(loop);
	watch->watched = false;
	epoll_ctl(loop->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
	for (int i = 0; i < loop->event_count; i++)
		if (loop->events[i].data.ptr == watch)
			loop->events[i].data.ptr = NULL;
}

void nd_loop_set_timer(struct nd_loop *loop, struct nd_timer *timer, uint64_t delay)
{
	nd_loop_assert_owner(loop);
	nd_timers_set(&loop->timers, timer, loop->now + delay);
}

void nd_loop_set_tick(struct nd_loop *loop, struct nd_timer *timer, uint64_t period)
{
	nd_loop_assert_owner(loop);
	nd_timers_set(&loop->timers, timer, ND_ROUND_UP(loop->now + 1, period));
}

void nd_loop_cancel_timer(struct nd_loop *loop, struct nd_timer *timer)
{
	nd_loop_assert_owner(loop);
	nd_timers_cancel(&loop->timers, timer);
}

void nd_loop_ask_turn(struct nd_loop *loop, struct nd_turn *turn)
{
	nd_loop_assert_owner(loop);
	if (!turn->queued)
		cds_list_add_tail(&turn->link, &loop->turns);
	turn->queued = true;
}

void nd_loop_cancel_turn(struct nd_turn *turn)
{
	if (turn->queued)
		cds_list_del(&turn->link);
	turn->queued = false;
}
