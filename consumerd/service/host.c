/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/host.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/service/process.h"
#include "consumerd/service/status/metrics.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#define DEFAULT_SHUTDOWN_TIMEOUT (30 * ND_SECOND)
#define ALARM_MARGIN_SECONDS 3

static bool is_service(const struct nd_host *host)
{
	return host->setup.kind == ND_HOST_SERVICE || host->setup.kind == ND_HOST_COLLECTOR;
}

static bool runs_until_stopped(const struct nd_host *host)
{
	return is_service(host) || host->setup.kind == ND_HOST_RECORDER;
}

/* A drop-in has its session daemon's NOTIFY_SOCKET, and must not speak for it. */
static void notify_systemd(const struct nd_host *host, const char *state)
{
	if (is_service(host))
		sd_notify(false, state);
}

static void apply_log_level(const struct nd_host *host)
{
	nd_log_set_level(host->settings.log_level ?: host->setup.log_level);
}

static void reload_ended(struct nd_reload *reload, const struct nd_service_settings *settings)
{
	struct nd_host *host = ND_CONTAINER_OF(reload, struct nd_host, reload);

	if (settings) {
		host->settings = *settings;
		apply_log_level(host);
		nd_log_info("reloaded the configuration");
	}
	if (!host->stopping)
		notify_systemd(host, "READY=1");
}

static void reload(struct nd_host *host)
{
	notify_systemd(host, "RELOADING=1");
	nd_reload_begin(&host->reload, host->server.engine, host->server.loop,
			host->setup.config_path);
}

static void log_unfinished(const struct nd_status *status)
{
	for (size_t i = 0; i < status->sink_count; i++) {
		const struct nd_sink_status *sink = &status->sinks[i];

		if (sink->busy_for > 0)
			nd_log_error(
				"%s: node %d has waited %.1f s for it, so its files are unfinished",
				sink->path, sink->node, (double)sink->busy_for / ND_SECOND);
	}
	for (size_t i = 0; i < status->stream_count; i++) {
		const struct nd_stream_status *stream = &status->streams[i];

		nd_log_error("%s: lost up to %s that was still in memory", stream->name,
			     nd_size_format(stream->ring_used + stream->reserve_used).text);
	}
}

static void give_up(struct nd_timer *timer)
{
	struct nd_host *host = ND_CONTAINER_OF(timer, struct nd_host, stop_deadline);
	struct nd_status status;
	struct nd_error err;

	nd_log_error("giving up: shutdown_timeout has passed");
	if (nd_status_take(&status, host->server.engine, &err) == 0)
		log_unfinished(&status);
	nd_log_flush();
	_exit(EXIT_FAILURE); /* threads that wait for a disk cannot be joined */
}

/* SIGALRM handler: the give_up timer cannot run while the main loop waits for a drain thread. */
static void give_up_while_stuck(int signal)
{
	static const char message[] =
		"numadrain: error: giving up: shutdown_timeout has passed, and a thread is stuck; "
		"what was still in memory is lost\n";

	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(EXIT_FAILURE);
}

/* A control thread that waits for a snapshot to a frozen disk cannot end its other sessions. */
static void finish_remaining_streams(struct nd_timer *timer)
{
	nd_engine_finish_streams(
		ND_CONTAINER_OF(timer, struct nd_host, finish_deadline)->server.engine);
}

static void stop_sources(struct nd_host *host)
{
	nd_control_server_stop_clients(&host->server);
	if (host->collector)
		nd_collector_close(host->collector);
	if (host->ftrace_is_running)
		nd_ftrace_stop(host->server.ftrace);
}

static void flight_closed(struct nd_task *task)
{
	struct nd_host *host = ND_CONTAINER_OF(task, struct nd_host, flight_closed);

	host->flight_is_open = false;
	if (host->stopping)
		stop_sources(host);
}

/* The flight recorder closes first, as pending snapshots still need their sources. */
static void begin_stopping(struct nd_host *host)
{
	uint64_t timeout = host->settings.shutdown_timeout ?: DEFAULT_SHUTDOWN_TIMEOUT;

	if (host->stopping)
		return;
	host->stopping = true;
	signal(SIGALRM, give_up_while_stuck);
	alarm(timeout / ND_SECOND + ALARM_MARGIN_SECONDS);
	notify_systemd(host, "STOPPING=1");
	nd_control_socket_close(&host->control);
	if (host->flight_is_open)
		nd_flight_close(host->server.flight);
	else
		stop_sources(host);
	nd_loop_set_timer(host->server.loop, &host->finish_deadline, timeout / 2);
	nd_loop_set_timer(host->server.loop, &host->stop_deadline, timeout);
}

static void signal_arrived(struct nd_watch *watch, uint32_t events)
{
	struct nd_host *host = ND_CONTAINER_OF(watch, struct nd_host, signals);
	const struct nd_signal signal = nd_process_next_signal(watch->fd);

	if (signal.number == 0 || host->stopping)
		return;
	if (signal.number == SIGHUP) {
		reload(host);
	} else if (signal.number == SIGUSR1) {
		if (host->server.flight)
			nd_flight_take_signal(host->server.flight, signal.sender);
		else
			nd_log_warning("SIGUSR1 fires the flight recorder, but there is none");
	} else if (signal.number == SIGINT && !is_service(host) && !host->interrupted) {
		/* A terminal's Ctrl-C reaches the session daemon too, which needs its consumer. */
		host->interrupted = true;
	} else {
		nd_log(host->setup.kind == ND_HOST_RECORDER ? LOG_DEBUG : LOG_INFO,
		       "stopping on SIG%s", sigabbrev_np(signal.number));
		begin_stopping(host);
	}
}

static void client_connected(struct nd_acceptor *acceptor, int client)
{
	nd_control_server_admit(
		&ND_CONTAINER_OF(acceptor, struct nd_host, control.acceptor)->server, client);
}

/* A drop-in goes on without the socket. If another engine has it, drop_in.c has dealt with that. */
static int open_control(struct nd_host *host, struct nd_error *err)
{
	if (host->setup.kind == ND_HOST_PRIVATE_DROP_IN && !*host->settings.control)
		return 0;

	int r = nd_control_socket_open(&host->control, host->server.loop, &host->settings,
				       host->setup.kind == ND_HOST_COLLECTOR, err);
	if (r == 0 && (host->setup.kind == ND_HOST_SERVICE || host->setup.kind == ND_HOST_DROP_IN))
		nd_run_mark_init(&host->server.run_mark, host->control.path.text);
	if (r == 0 || runs_until_stopped(host))
		return r;
	if (r != -EADDRINUSE)
		nd_log_warning("`numadrain status` will not find this engine: %s", err->text);
	return 0;
}

static int open_metrics(struct nd_host *host, struct nd_error *err)
{
	if (host->settings.metrics.any.sa_family == AF_UNSPEC)
		return 0;

	int r = nd_metrics_start(&host->metrics, &host->server, &host->settings.metrics, err);
	if (r == 0 || is_service(host))
		return r;
	nd_log_warning("going without metrics: %s", err->text);
	return 0;
}

static pid_t daemon_served(enum nd_host_kind kind)
{
	if (kind == ND_HOST_SERVICE || kind == ND_HOST_RECORDER)
		return ND_ANY_DAEMON;
	return kind == ND_HOST_COLLECTOR ? ND_NO_DAEMON : getppid();
}

static int open_outputs(struct nd_host *host, struct nd_error *err)
{
	struct nd_control_server *server = &host->server;
	bool collects = host->setup.kind == ND_HOST_COLLECTOR;

	if (nd_outputs_start(&host->outputs, server->engine, !collects, err) < 0)
		return err->code;
	server->output = host->outputs.chosen;
	server->archive = host->outputs.archive;
	if (!collects)
		return 0;
	return nd_collector_start(&host->collector, server->engine, server->loop,
				  host->outputs.archive, err);
}

/* After a failure a drop-in goes on draining, and keeps history if it can. */
static int start_flight(struct nd_host *host, struct nd_error *err)
{
	struct nd_control_server *server = &host->server;
	const struct nd_flight_settings *settings = &host->settings.flight;
	char beside_control[sizeof(host->control.path) + sizeof(ND_FIRE_SOCKET_SUFFIX)];
	const struct nd_flight_setup setup = {
		.engine = server->engine,
		.loop = server->loop,
		.output = server->output,
		.socket = *settings->socket	     ? settings->socket
			  : *host->control.path.text ? beside_control
						     : NULL,
		.closed = &host->flight_closed,
	};

	if (!nd_flight_is_on(settings) || host->setup.kind == ND_HOST_COLLECTOR ||
	    host->setup.kind == ND_HOST_PRIVATE_DROP_IN)
		return 0;
	snprintf(beside_control, sizeof(beside_control), "%s" ND_FIRE_SOCKET_SUFFIX,
		 host->control.path.text);

	int r = nd_flight_start(&server->flight, &setup, err);
	if (r < 0 && !runs_until_stopped(host)) {
		nd_log_warning("nothing can fire: %s", err->text);
		nd_flight_free(ND_TAKE(server->flight));
		return 0;
	}
	if (r < 0)
		return r;
	if (settings->trigger_count > 0 && !runs_until_stopped(host))
		nd_log_warning(
			"flight_recorder: triggers need ftrace, which only `numadrain run` records");
	server->output = nd_flight_sessions_output(server->flight);
	host->flight_is_open = true;
	return 0;
}

static void ftrace_ended(struct nd_task *task)
{
	struct nd_host *host = ND_CONTAINER_OF(task, struct nd_host, ftrace_ended);

	host->ftrace_is_running = false;
	nd_run_mark_release(&host->server.run_mark, nd_ftrace_tally(host->server.ftrace).cuts > 0);
}

/* The last step of a start, as only nd_host_run can end it. */
static int start_ftrace(struct nd_host *host, struct nd_error *err)
{
	struct nd_control_server *server = &host->server;
	const struct nd_plan *plan = host->setup.plan;
	const struct nd_ftrace_settings *settings = &plan->service.ftrace;
	bool keeps_history = server->flight && *plan->service.flight.output;
	const struct nd_ftrace_setup setup = {
		.engine = server->engine,
		.settings = settings,
		.store = *settings->output ? &host->ftrace_output.store : NULL,
		.flight = keeps_history ? &plan->service.flight : NULL,
		.listener = keeps_history ? nd_flight_listener(server->flight) : NULL,
		.home = server->loop,
		.ended = &host->ftrace_ended,
	};

	if (!*settings->events || daemon_served(host->setup.kind) != ND_ANY_DAEMON)
		return 0;
	if (setup.store &&
	    nd_ftrace_output_open(&host->ftrace_output, plan, settings, server->output, err) < 0)
		return nd_wrap(err, "ftrace");
	if (nd_ftrace_start(&server->ftrace, &setup, err) < 0)
		return err->code;
	if (keeps_history)
		nd_flight_set_ftrace(server->flight, server->ftrace);
	host->ftrace_is_running = true;
	nd_run_mark_hold(&server->run_mark, 0);
	return 0;
}

int nd_host_start(struct nd_host *host, const struct nd_host_setup *setup, struct nd_error *err)
{
	struct nd_control_server *server = &host->server;
	struct nd_io *io;

	*host = (struct nd_host){
		.setup = *setup,
		.settings = setup->plan->service,
		.server = {.only_daemon = daemon_served(setup->kind),
			   .clients = CDS_LIST_HEAD_INIT(server->clients)},
		.control.acceptor.connected = client_connected,
		.signals.ready = signal_arrived,
		.ftrace_ended.run = ftrace_ended,
		.flight_closed.run = flight_closed,
		.reload.ended = reload_ended,
		.finish_deadline.expire = finish_remaining_streams,
		.stop_deadline.expire = give_up,
	};
	apply_log_level(host);
	nd_process_prepare_for_engine();
	nd_attach_env_find(&server->env, setup->plan);

	/* The socket comes first, so that a second service claims no memory. */
	if (nd_io_sync_new(&io, err) < 0 || nd_loop_new(&server->loop, io, err) < 0 ||
	    nd_loop_watch(server->loop, &host->signals, setup->signal_fd, EPOLLIN, err) < 0 ||
	    open_control(host, err) < 0 ||
	    nd_engine_start(&server->engine, setup->plan, server->loop, err) < 0)
		return err->code;
	if (open_outputs(host, err) < 0 || start_flight(host, err) < 0 ||
	    open_metrics(host, err) < 0 || nd_log_start_writer(err) < 0)
		return err->code;
	return start_ftrace(host, err);
}

static void announce(struct nd_host *host)
{
	size_t count = host->server.engine->drain_count;

	nd_watchdog_start(&host->watchdog, host->server.engine, host->server.loop);
	if (host->collector)
		nd_log_info("collecting from %s into %s, %s",
			    nd_listen_address_format(&host->settings.collect.listen).text,
			    host->settings.collect.output,
			    host->settings.collect.tls.mode == ND_TLS_ON ? "with TLS"
									 : "in plain text");
	if (host->ftrace_is_running && *host->settings.ftrace.output)
		nd_log_info("recording ftrace events in %s", host->settings.ftrace.output);
	else if (host->ftrace_is_running && !*host->settings.flight.output)
		nd_log_info("ftrace has no output, so it runs only for `numadrain cat --follow`");
	if (host->flight_is_open && *host->settings.flight.output)
		nd_log_info("keeping %g s of history, for snapshots in %s",
			    (double)host->settings.flight.before / ND_SECOND,
			    host->settings.flight.output);
	nd_log_info("ready on %s, with %zu drain thread%s", host->control.path.text, count,
		    count == 1 ? "" : "s");
	notify_systemd(host, "READY=1");
}

static bool has_work(const struct nd_host *host)
{
	return host->server.client_count > 0 || host->reload.running || host->ftrace_is_running ||
	       (host->collector && nd_collector_is_busy(host->collector)) ||
	       (runs_until_stopped(host) && !host->stopping);
}

void nd_host_run(struct nd_host *host)
{
	struct nd_control_server *server = &host->server;
	struct nd_hotplug hotplug;

	if (is_service(host))
		announce(host);
	nd_hotplug_start(&hotplug, server->engine, server->loop);
	while (has_work(host) || host->flight_is_open) {
		if (!has_work(host))
			nd_flight_close(server->flight);
		nd_loop_step(server->loop);
	}
	alarm(0);
	nd_run_mark_deinit(&server->run_mark);
	nd_hotplug_stop(&hotplug);
}

void nd_host_stop(struct nd_host *host)
{
	nd_control_socket_close(&host->control);
	nd_metrics_stop(host->metrics);
	nd_ftrace_free(host->server.ftrace);
	nd_flight_free(host->server.flight);
	nd_ftrace_output_close(&host->ftrace_output);
	nd_collector_free(host->collector);
	nd_outputs_stop(&host->outputs);
	nd_engine_stop(host->server.engine);
	nd_loop_free(host->server.loop);
	nd_log_stop_writer();
}
