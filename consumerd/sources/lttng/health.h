/* SPDX-License-Identifier: GPL-2.0-only */
/* The socket on which liblttng-ctl asks whether a consumer is well. It has a thread of its own, so
 * that it can tell of any other that is stuck. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/sources/lttng/protocol.h"

struct nd_health;

/* Under root, members of `group` may ask too. */
int nd_health_start(struct nd_health **health, struct nd_engine *engine, struct nd_loop *control,
		    enum nd_lttng_domain domain, const char *group, struct nd_error *err);

/* Removes the socket. Accepts NULL. */
void nd_health_stop(struct nd_health *health);
