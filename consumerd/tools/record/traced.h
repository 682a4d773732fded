/* SPDX-License-Identifier: GPL-2.0-only */
/* The traced command. It shares the terminal and process group of `record`. */
#pragma once

#include "consumerd/tools/record/recorder.h"

#include <signal.h>
#include <sys/signalfd.h>

struct nd_traced {
	const struct nd_record_options *options;
	unsigned cpus;
	sigset_t signal_mask;
	pid_t pid;
	int socket;
};

/* Makes its process, which waits, so that ftrace can be limited to it. Fills in `pid`. */
int nd_traced_prepare(struct nd_traced *command, struct nd_error *err);

/* One of these two follows. The first fails with -ENOENT if there is no such program. */
int nd_traced_start(struct nd_traced *command, const struct nd_home *home,
		    const struct nd_recorder *recorder, struct nd_error *err);
void nd_traced_cancel(struct nd_traced *command);

/* Sends the command a signal that `record` received, unless it has had its own. */
void nd_traced_pass_signal(const struct nd_traced *command, const struct signalfd_siginfo *info);

/* The exit status as a shell gives it, once, and then `pid` is 0; or -1 while the command runs. */
int nd_traced_reap(struct nd_traced *command);

/* surroundings.c: what the command needs in order to be recorded. */

struct nd_surroundings {
	struct nd_home home;
	struct nd_recorder recorder;
};

/* In the command's process. Sets errno if it returns false. */
bool nd_surroundings_enter(const struct nd_surroundings *surroundings,
			   const struct nd_traced *command);
