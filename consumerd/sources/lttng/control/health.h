/* SPDX-License-Identifier: GPL-2.0-only */
/* The socket on which liblttng-ctl asks whether a consumer is well. It has a thread of its own, so
 * that it can tell of any other that is stuck. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/sources/lttng/wire/protocol.h"

struct nd_health;

/* Where clients look for this process's consumer, wherever its other sockets are. */
void nd_health_find_path(char path[PATH_MAX], enum nd_lttng_domain domain);

/* Under root, members of `group` may ask too. */
int nd_health_start(struct nd_health **health, struct nd_engine *engine, struct nd_loop *control,
		    const char *path, gid_t group, struct nd_error *err);

/* Removes the socket. Accepts NULL. */
void nd_health_stop(struct nd_health *health);
