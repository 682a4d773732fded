/* SPDX-License-Identifier: GPL-2.0-only */
/* One reason for a snapshot. */
#pragma once

#include "config/flight.h"
#include "consumerd/include/numadrain/fire.h"
#include "consumerd/sources/ftrace/trigger/pairing.h"

struct nd_firing {
	enum nd_firing_cause {
		ND_FIRED_BY_COMMAND,
		ND_FIRED_BY_SIGNAL,
		ND_FIRED_BY_CALL,
		ND_FIRED_BY_LATENCY,
	} cause;
	uint64_t time;	/* monotonic */
	uint64_t count; /* firings merged into this one */
	pid_t pid;	/* who asked */
	char reason[NUMADRAIN_MAX_REASON + 1];

	const struct nd_trigger_settings *trigger;
	struct nd_late_pair pair;
};

/* Such as "process 812 fired: late cycle". The reason is untrusted, and not escaped. */
struct nd_firing_text {
	char text[1024];
};

struct nd_firing_text nd_firing_describe(const struct nd_firing *firing);

/* Unix nanoseconds less monotonic ones, as they are now. */
uint64_t nd_wall_clock_offset(void);

/* fire_socket.c: the other end of numadrain/fire.h. */

#define ND_NO_GROUP ((gid_t)-1)

/* Returns a descriptor that does not block. This user may send to it, and `group`. */
int nd_fire_socket_open(const char *path, gid_t group, struct nd_error *err);

/* False if none is waiting. */
bool nd_fire_socket_receive(int socket, struct nd_firing *firing);
