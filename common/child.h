/* SPDX-License-Identifier: GPL-2.0-only */
/* A child process that decodes untrusted bytes, within limits of time and memory.
 *
 * The child may become a user whom the parent cannot signal, and PR_SET_PDEATHSIG needs that same
 * permission. So the child holds one end of a pipe, its lifeline, and asks the kernel for SIGKILL
 * when the other end closes. That happens when the child times out, or when the parent dies. */
#pragma once

#include "common/error.h"

#include <stdint.h>
#include <sys/types.h>

struct nd_child {
	pid_t pid;
	int lifeline; /* this process's end */
};

/* As fork, for a process with one thread. */
pid_t nd_child_fork(struct nd_child *child, struct nd_error *err);

/* Runs this program again with one argument. Its standard input is the lifeline, and its standard
 * error is /dev/null. `given[0]` becomes its standard output, and the others its descriptors from 3
 * on. */
int nd_child_spawn_self(struct nd_child *child, const char *argument, const int *given,
			size_t count, struct nd_error *err);

/* For the child, after any change of user. The limits hold across an exec, and for its children.
 * `time` is in nanoseconds of CPU, in case the parent is stopped. It may use a GiB of memory more
 * than it has now, and more for a large packet. */
void nd_child_confine(int lifeline, uint64_t time, uint64_t largest_packet);

/* The service is shielded from the OOM killer, and its children would be too. 0 is this process. */
void nd_child_offer_to_oom_killer(pid_t process);

/* Reaps the child, killing it at `deadline`. Returns its wait status, or -ETIMEDOUT. */
int nd_child_wait(struct nd_child *child, uint64_t deadline);
