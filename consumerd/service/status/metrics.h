/* SPDX-License-Identifier: GPL-2.0-only */
/* Serves GET /metrics for Prometheus, on a thread that sleeps between scrapes.
 *
 * The thread inherits the caller's signal mask. Stop it before the engine. */
#pragma once

#include "common/error.h"
#include "config/config.h"

struct nd_control_server;
struct MHD_Daemon;

/* Fails with -EADDRINUSE if another program listens there. */
int nd_metrics_start(struct MHD_Daemon **metrics, struct nd_control_server *server,
		     const union nd_listen_address *address, struct nd_error *err);

/* Accepts NULL. */
void nd_metrics_stop(struct MHD_Daemon *metrics);
