/* SPDX-License-Identifier: GPL-2.0-only */
/* The lttng-sessiond of a recording: a private one for a command, and else the usual one, which is
 * all that running programs know. One that we start has this very program as its consumer. */
#pragma once

#include "consumerd/tools/record/home.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Has liblttng-ctl in this process talk to a private daemon and to no other. To that end, it
 * changes the environment and perhaps the namespaces. */
int nd_sessiond_prepare(const struct nd_home *home, const char *config, struct nd_error *err);

/* Returns the daemon's pid once it is ready, and changes the signal mask. Its consumer attaches to
 * the control socket `engine`, unless that is "". Both write to `log`, and end if this process
 * dies.
 */
pid_t nd_sessiond_start(const struct nd_home *home, const char *engine, int log,
			struct nd_error *err);

/* Returns once the daemon and its consumer have exited. */
void nd_sessiond_stop(pid_t sessiond);

/* Returns the usual daemon's pid once it is ready, or 0 if it was running. */
pid_t nd_sessiond_join_usual(const struct nd_home *home, const char *config, int log,
			     struct nd_error *err);

/* Stops one that we started, unless somebody has made a session in it. */
void nd_sessiond_leave_usual(pid_t sessiond);

/* isolate.c: root's session daemon ignores LTTNG_HOME: it always lives in /run/lttng, where members
 * of the tracing group look first too. For them and for root, a second daemon needs a mount
 * namespace. */

/* Moves this process to a mount namespace where LTTng's files are private, and all others are as
 * before. Fails with -EPERM, having mounted nothing, where namespaces are denied. */
int nd_isolate(const struct nd_home *home, struct nd_error *err);

/* daemon_log.c: passes on what the session daemon and the consumer print, with its source. */

struct nd_daemon_log {
	int fd; /* non-blocking; closed, and -1, after its end */
	bool consumer_failed;
	size_t used;
	char line[4096];
};

/* Copies what has arrived to standard error. */
void nd_daemon_log_relay(struct nd_daemon_log *log);
