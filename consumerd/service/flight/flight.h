/* SPDX-License-Identifier: GPL-2.0-only */
/* The flight recorder: has the drain threads keep history, and takes firings from wherever they
 * come.
 *
 * Threads: that of `loop`, unless a call says otherwise. */
#pragma once

#include "consumerd/service/flight/schedule.h"

struct nd_flight;

struct nd_flight_setup {
	struct nd_engine *engine; /* which has no streams yet */
	struct nd_loop *loop;
	struct nd_output *output;
	struct nd_task *closed; /* posted after nd_flight_close, once every snapshot is written */
};

/* What a start would find wrong with the settings, on this machine. */
int nd_flight_check(const struct nd_flight_settings *settings, struct nd_error *err);

/* Free it after a failure too. */
int nd_flight_start(struct nd_flight **flight, const struct nd_flight_setup *setup,
		    struct nd_error *err);

/* Takes the output folder and the fire socket, after which it can fire. `socket` and `state` may be
 * NULL. It can be repeated after a failure. */
int nd_flight_open(struct nd_flight *flight, const char *socket, struct nd_state *state,
		   struct nd_error *err);

/* Wraps the setup's `output`, and is to be used in its place. */
struct nd_output *nd_flight_sessions_output(struct nd_flight *flight);

struct nd_trigger_listener *nd_flight_listener(struct nd_flight *flight);

/* The source must last until `closed`. */
void nd_flight_set_ftrace(struct nd_flight *flight, struct nd_ftrace *source);

void nd_flight_take_signal(struct nd_flight *flight, pid_t sender);

/* Takes no more firings, and writes pending snapshots at once. The fire socket `stays` for the
 * next engine, or not. Safe to repeat. */
void nd_flight_close(struct nd_flight *flight, bool stays);

/* After `closed`, or if `loop` never ran. Accepts NULL. */
void nd_flight_free(struct nd_flight *flight);

/* The rest are for other threads than `loop`'s and the drains'. */

/* Fires, and waits for the snapshot. `name` is "" unless it has a folder. */
int nd_flight_snapshot(struct nd_flight *flight, pid_t client, const char *reason,
		       char name[ND_CHUNK_NAME_SIZE], struct nd_error *err);

/* Closes it, and waits. */
void nd_flight_await_closing(struct nd_flight *flight);

struct nd_flight_status nd_flight_count(struct nd_flight *flight);
