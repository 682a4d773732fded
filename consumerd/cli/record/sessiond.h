/* SPDX-License-Identifier: GPL-2.0-only */
/* A private lttng-sessiond, with this very program as its consumer. */
#pragma once

#include "consumerd/cli/record/home.h"

#include <sys/types.h>

/* Returns the daemon's pid once it is ready. From then on, liblttng-ctl in this process talks to it
 * and to no other; to that end this changes the environment, the signal mask and perhaps
 * the namespaces. The daemon and its consumer write to `log`, and end if this process dies. */
pid_t nd_sessiond_start(const struct nd_home *home, const char *config, int log,
			struct nd_error *err);

/* Returns once the daemon and its consumer have exited. */
void nd_sessiond_stop(pid_t sessiond);
