/* SPDX-License-Identifier: GPL-2.0-only */
/* The traced command. It shares the terminal, process group and namespaces of `record`. */
#pragma once

#include "common/error.h"
#include "consumerd/tools/record/home.h"

#include <signal.h>
#include <sys/signalfd.h>

struct nd_traced {
	char **argv;
	const struct nd_home *home; /* NULL to leave its LTTng-UST alone */
	unsigned cpus;
	sigset_t signal_mask;
	pid_t pid;
};

/* Fills in `pid`. Fails with -ENOENT if there is no such program. */
int nd_traced_start(struct nd_traced *command, struct nd_error *err);

/* Sends the command a signal that `record` received, unless it has had its own. */
void nd_traced_pass_signal(const struct nd_traced *command, const struct signalfd_siginfo *info);

/* The exit status as a shell gives it, once; or -1 while the command runs. */
int nd_traced_reap(struct nd_traced *command);
