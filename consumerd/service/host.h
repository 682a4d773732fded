/* SPDX-License-Identifier: GPL-2.0-only */
/* A process that has an engine: the service, a collector, or a drop-in that found none. Its main
 * thread takes signals and admits clients, and never waits for a disk or a session daemon.
 *
 * Threads: the main thread, which must be the only one at the start. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/net/collector/collector.h"
#include "consumerd/service/control/control_client.h"
#include "consumerd/service/control/control_server.h"
#include "consumerd/service/ftrace_output.h"
#include "consumerd/service/holder.h"
#include "consumerd/service/outputs.h"
#include "consumerd/service/process.h"
#include "consumerd/service/reload.h"

#define ND_DEFAULT_SHUTDOWN_TIMEOUT (30 * ND_SECOND)

enum nd_host_kind {
	ND_HOST_SERVICE,	 /* lasts until it is told to stop */
	ND_HOST_COLLECTOR,	 /* likewise, and serves senders rather than session daemons */
	ND_HOST_RECORDER,	 /* the service of one `record` with -k or --flight */
	ND_HOST_DROP_IN,	 /* lasts as long as its session daemon */
	ND_HOST_PRIVATE_DROP_IN, /* likewise, and leaves the usual control socket to others */
};

struct nd_host_setup {
	enum nd_host_kind kind;
	struct nd_plan *plan;
	const char *config_path; /* for reloading; NULL to look in the usual places */
	int log_level;		 /* unless the configuration has one */
	int signal_fd;		 /* borrowed, from nd_process_take_over_signals */
	pid_t daemon;		 /* the session daemon of a drop-in */
	pid_t predecessor;	 /* an engine that may not have ended yet, or 0 */
	bool takes_over;	 /* from a service that is running */
};

struct nd_host {
	struct nd_host_setup setup;
	struct nd_service_settings settings; /* as last loaded */
	struct nd_control_server server;     /* with the engine and the loop */
	struct nd_outputs outputs;
	struct nd_ftrace_output ftrace_output;
	struct nd_task ftrace_ended, flight_closed;
	bool ftrace_is_running, flight_is_open;
	struct nd_control_socket control;
	struct MHD_Daemon *metrics;
	struct nd_watchdog watchdog;
	struct nd_reload reload;

	struct nd_watch signals;
	struct nd_holder holder;

	/* What only one engine can have is claimed once the last has given it up. */
	int predecessor; /* a pidfd, or -1 */
	unsigned claimed;
	bool sender_is_running;
	struct nd_timer claim_timer, stand_in_timer;
	struct nd_error failure;

	bool interrupted, stopping;
	struct nd_timer finish_deadline, stop_deadline;
};

/* Claims the memory and starts the threads. Stop it after a failure too. */
int nd_host_start(struct nd_host *host, const struct nd_host_setup *setup, struct nd_error *err);

/* Returns once every file is finished. If a signal asked for that and it takes too long, this says
 * what is left and ends the process. It also ends the process to leave sessions to their keepers.
 */
int nd_host_run(struct nd_host *host, struct nd_error *err);

void nd_host_stop(struct nd_host *host);
