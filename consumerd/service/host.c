/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/host.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/service/process.h"
#include "consumerd/service/status/metrics.h"
#include "consumerd/sources/lttng/ust/stand_in.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <systemd/sd-daemon.h>

/* After a restart, keepers are admitted first, as their rings are the smallest. */
#define FIRST_CLAIM_DELAY (10 * ND_MILLISECOND)
#define CLAIM_PERIOD (5 * ND_MILLISECOND)
#define STAND_IN_LIFE (60 * ND_SECOND)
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

		if (!stream->outlives_engine)
			nd_log_error("%s: lost up to %s that was still in memory", stream->name,
				     nd_size_format(stream->ring_used + stream->reserve_used).text);
	}
}

/* The slots are current at every moment, so the engine simply stops, as if it had been killed. */
static _Noreturn void let_go(struct nd_host *host, int status)
{
	nd_log_flush();
	if (host->outputs.sender)
		nd_sender_freeze(host->outputs.sender);
	nd_engine_freeze(host->server.engine);
	nd_control_server_let_go(&host->server);
	nd_holder_let_go(&host->holder);
	_exit(status);
}

static void give_up(struct nd_timer *timer)
{
	struct nd_host *host = ND_CONTAINER_OF(timer, struct nd_host, stop_deadline);
	struct nd_status status;
	struct nd_error err;

	nd_log_error("giving up: shutdown_timeout has passed");
	if (nd_status_take(&status, host->server.engine, &err) == 0)
		log_unfinished(&status);
	let_go(host, EXIT_FAILURE); /* threads that wait for a disk cannot be joined */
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
	const struct nd_host *host = ND_CONTAINER_OF(timer, struct nd_host, finish_deadline);

	nd_engine_finish_streams(host->server.engine,
				 host->server.departure == ND_DEPARTURE_FINISHES);
}

static void stop_sources(struct nd_host *host)
{
	nd_control_server_stop_clients(&host->server);
	if (host->server.collector)
		nd_collector_close(host->server.collector);
	if (host->ftrace_is_running)
		nd_ftrace_stop(host->server.ftrace, host->holder.stays);
}

static void flight_closed(struct nd_task *task)
{
	struct nd_host *host = ND_CONTAINER_OF(task, struct nd_host, flight_closed);

	host->flight_is_open = false;
	if (host->stopping)
		stop_sources(host);
}

/* The flight recorder closes first, as pending snapshots still need their sources. */
static void begin_stopping(struct nd_host *host, enum nd_departure departure)
{
	uint64_t timeout = host->settings.shutdown_timeout ?: ND_DEFAULT_SHUTDOWN_TIMEOUT;

	if (host->stopping)
		return;
	host->stopping = true;
	host->server.catch_up_timeout = timeout / 2;
	host->server.departure = departure;
	signal(SIGALRM, give_up_while_stuck);
	alarm(timeout / ND_SECOND + ALARM_MARGIN_SECONDS);
	if (departure != ND_DEPARTURE_HANDS_OVER)
		notify_systemd(host, "STOPPING=1");
	nd_control_socket_close(&host->control);
	if (host->flight_is_open)
		nd_flight_close(host->server.flight, host->holder.stays);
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
		host->holder.stays = signal.number == SIGTERM && host->holder.state;
		begin_stopping(host, host->server.can_hand_over ? ND_DEPARTURE_STOPS
								: ND_DEPARTURE_FINISHES);
	}
}

static void close_control_socket(struct nd_control_server *server)
{
	nd_control_socket_close(&ND_CONTAINER_OF(server, struct nd_host, server)->control);
}

/* `successor` is 0 if a keeper has found the service. */
static void hand_over(struct nd_control_server *server, pid_t successor)
{
	struct nd_host *host = ND_CONTAINER_OF(server, struct nd_host, server);

	if (host->stopping)
		return;
	if (successor > 0 && is_service(host))
		sd_notifyf(false, "MAINPID=%d", successor);
	nd_log_info("handing over to %s", is_service(host) ? "a new engine" : "the service");
	host->holder.stays = host->holder.state;
	begin_stopping(host, ND_DEPARTURE_HANDS_OVER);
}

static void client_connected(struct nd_acceptor *acceptor, int client)
{
	nd_control_server_admit(
		&ND_CONTAINER_OF(acceptor, struct nd_host, control.acceptor)->server, client);
}

static void note_predecessor(struct nd_host *host, pid_t predecessor)
{
	if (predecessor > 0 && host->predecessor < 0)
		host->predecessor = pidfd_open(predecessor, 0);
}

/* A drop-in goes on without the socket. If another engine has it, drop_in.c has dealt with that. */
static int open_control(struct nd_host *host, pid_t *owner, struct nd_error *err)
{
	if (host->setup.kind == ND_HOST_PRIVATE_DROP_IN && !*host->settings.control)
		return 0;

	int r = nd_control_socket_open(&host->control, host->server.loop, &host->settings,
				       host->setup.kind == ND_HOST_COLLECTOR, owner, err);
	if (r == 0 && (host->setup.kind == ND_HOST_SERVICE || host->setup.kind == ND_HOST_DROP_IN))
		nd_run_mark_init(&host->server.run_mark, host->control.path.text);
	if (r == 0 || runs_until_stopped(host))
		return r;
	*owner = 0;
	if (r != -EADDRINUSE)
		nd_log_warning("`numadrain status` will not find this engine: %s", err->text);
	return 0;
}

/* Sets `older` if a running engine has agreed to hand the socket over later. One whose keepers are
 * of another version goes on beside this one. */
static int open_control_or_ask(struct nd_host *host, int *older, struct nd_error *err)
{
	const struct nd_control_path path = nd_control_path(&host->settings);
	pid_t owner = 0;
	int r = open_control(host, &owner, err);

	if (r == -EADDRINUSE && host->setup.kind == ND_HOST_SERVICE) {
		r = *older = nd_take_over_ask(path.text, host->setup.takes_over, err);
		if (r == -EPROTONOSUPPORT)
			nd_log_warning("process %d goes on by itself: %s", owner, err->text);
		if (r == -EPROTONOSUPPORT || r == -ECONNREFUSED)
			unlink(path.text);
		if (r == -EPROTONOSUPPORT || r == -ECONNREFUSED || r == -ENOENT)
			return open_control(host, &(pid_t){0}, err);
		if (r < 0)
			return nd_wrap(err, "process %d already serves %s", owner, path.text);
	}
	note_predecessor(host, owner);
	note_predecessor(host, host->setup.predecessor);
	return MIN(r, 0);
}

static bool has_predecessor(const struct nd_host *host)
{
	return host->predecessor >= 0 &&
	       poll(&(struct pollfd){.fd = host->predecessor, .events = POLLIN}, 1, 0) == 0;
}

static int open_metrics(struct nd_host *host, bool may_wait, struct nd_error *err)
{
	if (host->settings.metrics.any.sa_family == AF_UNSPEC || host->metrics)
		return 0;

	int r = nd_metrics_start(&host->metrics, &host->server, &host->settings.metrics, err);
	if (r == 0 || is_service(host) || may_wait)
		return r;
	nd_log_warning("going without metrics: %s", err->text);
	return 0;
}

static pid_t daemon_served(enum nd_host_kind kind, pid_t daemon)
{
	if (kind == ND_HOST_SERVICE || kind == ND_HOST_RECORDER)
		return ND_ANY_DAEMON;
	return kind == ND_HOST_COLLECTOR ? ND_NO_DAEMON : daemon;
}

static int open_outputs(struct nd_host *host, struct nd_error *err)
{
	struct nd_control_server *server = &host->server;
	bool collects = host->setup.kind == ND_HOST_COLLECTOR;

	if (nd_outputs_start(&host->outputs, server->engine, !collects, host->control.path.text,
			     err) < 0)
		return err->code;
	server->output = host->outputs.chosen;
	server->archive = host->outputs.archive;
	server->sender = host->reload.sender = host->outputs.sender;
	if (!collects)
		return 0;
	if (nd_collector_start(&server->collector, server->engine, server->loop,
			       host->outputs.archive, err) < 0)
		return err->code;
	host->reload.collector = server->collector;
	return 0;
}

static int start_flight(struct nd_host *host, struct nd_error *err)
{
	struct nd_control_server *server = &host->server;
	const struct nd_flight_settings *settings = &host->settings.flight;
	const struct nd_flight_setup setup = {
		.engine = server->engine,
		.loop = server->loop,
		.output = server->output,
		.closed = &host->flight_closed,
	};

	if (!nd_flight_is_on(settings) || host->setup.kind == ND_HOST_COLLECTOR ||
	    host->setup.kind == ND_HOST_PRIVATE_DROP_IN)
		return 0;
	if (nd_flight_start(&server->flight, &setup, err) < 0)
		return err->code;
	if (settings->trigger_count > 0 && !runs_until_stopped(host))
		nd_log_warning(
			"flight_recorder: triggers need ftrace, which only `numadrain run` records");
	server->output = nd_flight_sessions_output(server->flight);
	host->flight_is_open = true;
	return 0;
}

static int start_sender(struct nd_host *host, bool may_wait, struct nd_error *err)
{
	if (!host->outputs.sender || host->sender_is_running)
		return 0;

	int r = nd_sender_start(host->outputs.sender, may_wait, err);
	host->sender_is_running = r == 0;
	return r;
}

static int find_holder(struct nd_host *host, bool may_wait, struct nd_error *err)
{
	const bool is_needed = *host->settings.ftrace.events ||
			       (host->server.flight && *host->settings.flight.output);

	return host->setup.kind == ND_HOST_SERVICE
		       ? nd_holder_find(&host->holder, host->control.path.text, is_needed, may_wait,
					err)
		       : 0;
}

/* After a failure a drop-in goes on draining, and keeps history. */
static int open_flight_output(struct nd_host *host, bool may_wait, struct nd_error *err)
{
	const char *socket = host->settings.flight.socket, *control = host->control.path.text;
	char beside_control[sizeof(host->control.path) + sizeof(ND_FIRE_SOCKET_SUFFIX)];

	if (!host->server.flight)
		return 0;
	snprintf(beside_control, sizeof(beside_control), "%s" ND_FIRE_SOCKET_SUFFIX, control);

	int r = nd_flight_open(host->server.flight,
			       *socket	  ? socket
			       : *control ? beside_control
					  : NULL,
			       host->holder.state, err);
	if (r == 0 || runs_until_stopped(host) || (may_wait && r == -EBUSY))
		return r;
	nd_log_warning("nothing can fire: %s", err->text);
	return 0;
}

static void ftrace_ended(struct nd_task *task)
{
	struct nd_host *host = ND_CONTAINER_OF(task, struct nd_host, ftrace_ended);

	host->ftrace_is_running = false;
	nd_run_mark_release(&host->server.run_mark, nd_ftrace_tally(host->server.ftrace).cuts > 0);
}

static int start_ftrace(struct nd_host *host, bool may_wait, struct nd_error *err)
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
		.state = host->holder.state,
	};

	if (!*settings->events || server->only_daemon != ND_ANY_DAEMON)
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

/* ftrace comes last, as only nd_host_run can end it. */
static int (*const claims[])(struct nd_host *host, bool may_wait, struct nd_error *err) = {
	start_sender, open_metrics, find_holder, open_flight_output, start_ftrace,
};

static bool is_claiming(const struct nd_host *host)
{
	return host->claimed < ND_ARRAY_SIZE(claims);
}

/* Fails with -EAGAIN if the last engine still has something. One that is stopping needs only its
 * sender, to finish its files. */
static int claim(struct nd_host *host, struct nd_error *err)
{
	const bool may_wait = has_predecessor(host);

	for (; is_claiming(host); host->claimed++) {
		int r = host->stopping && claims[host->claimed] != start_sender
				? 0
				: claims[host->claimed](host, may_wait, err);

		if (r < 0)
			return may_wait && (r == -EBUSY || r == -EADDRINUSE) ? -EAGAIN : r;
	}
	if (host->holder.state)
		nd_control_server_note_restarts(&host->server,
						nd_holder_end_adoption(&host->holder));
	return 0;
}

/* While the old engine can still go on. What is in use is probably in its hands. */
static int try_claims(struct nd_host *host, struct nd_error *err)
{
	if ((start_sender(host, true, err) < 0 && err->code != -EBUSY) ||
	    (open_metrics(host, true, err) < 0 && err->code != -EADDRINUSE))
		return err->code;
	return 0;
}

static void announce(struct nd_host *host);

static void claim_again(struct nd_timer *timer)
{
	struct nd_host *host = ND_CONTAINER_OF(timer, struct nd_host, claim_timer);
	struct nd_error err;
	int r = claim(host, &err);

	if (r == -EAGAIN) {
		nd_loop_set_timer(host->server.loop, timer, CLAIM_PERIOD);
	} else if (r < 0) {
		host->failure = err;
		host->holder.stays = host->holder.state;
		begin_stopping(host, ND_DEPARTURE_HANDS_OVER);
	} else if (is_service(host) && !host->stopping) {
		announce(host);
	}
}

static void drop_stand_ins(struct nd_timer *timer)
{
	nd_ust_stand_ins_drop();
}

int nd_host_start(struct nd_host *host, const struct nd_host_setup *setup, struct nd_error *err)
{
	struct nd_control_server *server = &host->server;
	ND_CLEANUP(nd_closep) int older = -1;
	struct nd_io *io;

	*host = (struct nd_host){
		.setup = *setup,
		.settings = setup->plan->service,
		.server = {.only_daemon = daemon_served(setup->kind, setup->daemon),
			   .is_service = setup->kind == ND_HOST_SERVICE,
			   .can_hand_over = setup->kind != ND_HOST_COLLECTOR &&
					    setup->kind != ND_HOST_RECORDER,
			   .config_path = setup->config_path,
			   .hand_over = hand_over,
			   .close_socket = close_control_socket,
			   .clients = CDS_LIST_HEAD_INIT(server->clients)},
		.control.acceptor.connected = client_connected,
		.signals.ready = signal_arrived,
		.ftrace_ended.run = ftrace_ended,
		.flight_closed.run = flight_closed,
		.reload.ended = reload_ended,
		.finish_deadline.expire = finish_remaining_streams,
		.stop_deadline.expire = give_up,
		.holder.socket = -1,
		.predecessor = -1,
		.claim_timer.expire = claim_again,
		.stand_in_timer.expire = drop_stand_ins,
	};
	apply_log_level(host);
	nd_process_prepare_for_engine();
	nd_attach_env_find(&server->env, setup->plan);

	/* The socket comes first, so that a second service claims no memory. */
	if (nd_io_sync_new(&io, err) < 0 || nd_loop_new(&server->loop, io, err) < 0 ||
	    nd_loop_watch(server->loop, &host->signals, setup->signal_fd, EPOLLIN, err) < 0 ||
	    open_control_or_ask(host, &older, err) < 0)
		return err->code;
	setup->plan->follows_engine |=
		older >= 0 || host->predecessor >= 0 || nd_run_mark_orphan(&server->run_mark);
	if (nd_engine_start(&server->engine, setup->plan, server->loop, err) < 0 ||
	    open_outputs(host, err) < 0 || start_flight(host, err) < 0 ||
	    nd_log_start_writer(err) < 0)
		return err->code;
	if (older >= 0) {
		if (try_claims(host, err) < 0 || nd_take_over_get_ready(older, err) < 0 ||
		    open_control(host, &(pid_t){0}, err) < 0)
			return err->code;
		nd_loop_set_timer(server->loop, &host->stand_in_timer, STAND_IN_LIFE);
	}
	if (!setup->plan->follows_engine)
		return claim(host, err);
	nd_loop_set_timer(server->loop, &host->claim_timer,
			  nd_now() - nd_loop_now(server->loop) + FIRST_CLAIM_DELAY);
	return 0;
}

static void announce(struct nd_host *host)
{
	size_t count = host->server.engine->drain_count;

	nd_watchdog_start(&host->watchdog, host->server.engine, host->server.loop);
	if (host->server.collector)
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
	return host->server.client_count > host->server.resting_count ||
	       (host->claim_timer.set && !host->stopping) || host->reload.running ||
	       host->ftrace_is_running ||
	       (host->server.collector && nd_collector_is_busy(host->server.collector)) ||
	       (runs_until_stopped(host) && !host->stopping);
}

int nd_host_run(struct nd_host *host, struct nd_error *err)
{
	struct nd_control_server *server = &host->server;
	struct nd_hotplug hotplug;

	if (is_service(host) && !is_claiming(host))
		announce(host);
	nd_hotplug_start(&hotplug, server->engine, server->loop);
	while (has_work(host) || host->flight_is_open) {
		if (!has_work(host))
			nd_flight_close(server->flight, false);
		nd_loop_step(server->loop);
	}
	if (server->resting_count > 0 && host->failure.code < 0)
		nd_log_error("%s", host->failure.text);
	if (server->resting_count > 0)
		let_go(host, host->failure.code < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	alarm(0);
	nd_run_mark_deinit(&server->run_mark);
	nd_hotplug_stop(&hotplug);
	*err = host->failure;
	return err->code;
}

void nd_host_stop(struct nd_host *host)
{
	nd_control_socket_close(&host->control);
	nd_metrics_stop(host->metrics);
	nd_ftrace_free(host->server.ftrace);
	nd_flight_free(host->server.flight);
	nd_ftrace_output_close(&host->ftrace_output);
	nd_holder_leave(&host->holder);
	nd_ust_stand_ins_drop();
	nd_closep(&host->predecessor);
	nd_collector_free(host->server.collector);
	nd_outputs_stop(&host->outputs);
	nd_engine_stop(host->server.engine);
	nd_loop_free(host->server.loop);
	nd_log_stop_writer();
}
