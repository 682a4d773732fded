/* SPDX-License-Identifier: GPL-2.0-only */
/* A private lttng-sessiond, with this very program as its consumer. */
#pragma once

#include "consumerd/tools/record/home.h"

#include <sys/types.h>

/* Has liblttng-ctl in this process talk to that daemon and to no other. To that end, it changes the
 * environment and perhaps the namespaces. */
int nd_sessiond_prepare(const struct nd_home *home, const char *config, struct nd_error *err);

/* Returns the daemon's pid once it is ready, and changes the signal mask. Its consumer attaches to
 * the control socket `engine`, unless that is "". Both write to `log`, and end if this process
 * dies.
 */
pid_t nd_sessiond_start(const struct nd_home *home, const char *engine, int log,
			struct nd_error *err);

/* Returns once the daemon and its consumer have exited. */
void nd_sessiond_stop(pid_t sessiond);
