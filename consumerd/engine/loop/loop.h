/* SPDX-License-Identifier: GPL-2.0-only */
/* An event loop: one thread's tasks, timers, descriptors and writes.
 *
 * Threads: all calls are for the loop's own thread unless they say otherwise. Callbacks never
 *          block, as everything else on the loop waits for them. */
#pragma once

#include "consumerd/engine/loop/io.h"
#include "consumerd/engine/loop/mailbox.h"
#include "consumerd/engine/loop/timers.h"

#include <sys/epoll.h>
#include <urcu/list.h>

struct nd_loop;

struct nd_watch {
	void (*ready)(struct nd_watch *watch, uint32_t events);
	int fd;
	bool watched;
};

/* Work that is ready now. Turns run in the order they were asked for, once per step each. */
struct nd_turn {
	void (*run)(struct nd_turn *turn);
	struct cds_list_head link;
	bool queued;
};

/* Takes `io`, on failure too. */
int nd_loop_new(struct nd_loop **loop, struct nd_io *io, struct nd_error *err);
void nd_loop_free(struct nd_loop *loop);

/* Sleeps until there is something to do, and does it. */
void nd_loop_step(struct nd_loop *loop);

/* Aborts if another thread is running the loop. Every call that changes a timer, a turn or a watch
 * checks this, so an object that has one needs no check of its own. */
void nd_loop_assert_owner(const struct nd_loop *loop);

/* When the current step began. */
uint64_t nd_loop_now(const struct nd_loop *loop);

/* Any thread. When the current step began; ND_NEVER while the loop sleeps. */
uint64_t nd_loop_busy_since(const struct nd_loop *loop);

struct nd_io *nd_loop_io(const struct nd_loop *loop);

/* Any thread. */
void nd_loop_post(struct nd_loop *loop, struct nd_task *task);

/* Any other thread. Runs `function` on the loop's thread and waits for it. */
void nd_loop_call(struct nd_loop *loop, void (*function)(void *argument), void *argument);

/* Any other thread. Stops the loop's thread for good, between two tasks. */
void nd_loop_freeze(struct nd_loop *loop);

/* `events` are epoll's. */
int nd_loop_watch(struct nd_loop *loop, struct nd_watch *watch, int fd, uint32_t events,
		  struct nd_error *err);

/* All of these are safe to repeat. Once cancelled, a callback does not run. */
void nd_loop_cancel_watch(struct nd_loop *loop, struct nd_watch *watch);
void nd_loop_set_timer(struct nd_loop *loop, struct nd_timer *timer, uint64_t delay);
void nd_loop_cancel_timer(struct nd_loop *loop, struct nd_timer *timer);
void nd_loop_ask_turn(struct nd_loop *loop, struct nd_turn *turn);
void nd_loop_cancel_turn(struct nd_turn *turn);

/* For periodic work: expires at the next multiple of `period`, so that timers of one period share
 * a wake-up. */
void nd_loop_set_tick(struct nd_loop *loop, struct nd_timer *timer, uint64_t period);
