/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "common/clock.h"
#include "consumerd/engine/engine.h"
#include "tests/unit/wrap.h"

/* Runs real engines on the test's thread alone, under a clock that only the test moves. Drain and
 * link threads start, and are then held while the test steps their loops. Jobs run at once.
 *
 * For a test's setup and teardown functions, which include those of scratch.h: */
int stepper_enter(void **state);
int stepper_leave(void **state);

/* The loop of the main thread, and of control. */
extern struct nd_loop *stepper_home;

/* `keys` are those of a YAML flow mapping. The teardown stops the engine. */
struct nd_engine *stepper_start_engine(const char *keys);

/* Steps every loop until none has anything to do. */
void stepper_settle(void);

/* Moves the clock on by a millisecond at a time, and settles after each. */
void stepper_pass(uint64_t time);

/* A frozen loop is not stepped, like that of a stopped process. NULL thaws it. */
void stepper_freeze(struct nd_loop *loop);

/* Lets the threads and the clock run by themselves, for calls that wait for a thread to end. */
void stepper_release(void);
