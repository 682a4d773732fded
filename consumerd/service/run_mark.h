/* SPDX-License-Identifier: GPL-2.0-only */
/* Loss counters die with the process, so a marker file beside the control socket tells the next
 * engine that a recording was cut. The file is there while the engine records, and stays if
 * the engine is killed, lets go, or leaves streams cut. It holds "numadrain-recording 1", then a
 * line with the process ID of a session daemon, or 0.
 *
 * Threads: any, but for a drain's. */
#pragma once

#include "consumerd/service/control/control_client.h"

#include <pthread.h>
#include <stdatomic.h>

/* With a zeroed mark, the calls do nothing. */
struct nd_run_mark {
	char path[sizeof(struct nd_control_path) + 16];
	atomic_bool inherited; /* from the engine before this one */
	_Atomic pid_t inherited_daemon;

	pthread_mutex_t lock;
	unsigned holders;
	bool stays;
};

void nd_run_mark_init(struct nd_run_mark *mark, const char *control_path);

/* Around each recording: a session daemon's attachment, or ftrace, whose `daemon` is 0. */
void nd_run_mark_hold(struct nd_run_mark *mark, pid_t daemon);
void nd_run_mark_release(struct nd_run_mark *mark, bool streams_were_cut);

/* That daemon's keeper has come back, so nothing was cut. */
void nd_run_mark_note_resumption(struct nd_run_mark *mark, pid_t daemon);

/* Call it on a clean exit. */
void nd_run_mark_deinit(struct nd_run_mark *mark);

/* The session daemon that lost its consumer with the last engine, if it still runs; or else 0. */
pid_t nd_run_mark_orphan(const struct nd_run_mark *mark);
