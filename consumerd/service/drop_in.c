/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/drop_in.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/formats/sidecar/loss.h"
#include "consumerd/keeper/keeper.h"
#include "consumerd/service/host.h"
#include "consumerd/service/process.h"
#include "consumerd/sources/lttng/control/handshake.h"
#include "consumerd/sources/lttng/control/health.h"
#include "consumerd/sources/lttng/stall/exits.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <syslog.h>

/* How long the service may be away before an engine of our own stands in for it. The kernel's
 * keeper waits a little longer, so that both keepers of a session daemon share that engine. */
#define SERVICE_TIMEOUT (2 * ND_SECOND)
#define SIBLING_TIMEOUT (200 * ND_MILLISECOND)

#define MIN_LOOK_PERIOD (250 * ND_MICROSECOND)
#define MAX_LOOK_PERIOD (5 * ND_MILLISECOND)
#define PROBE_PERIOD ND_SECOND

/* An engine that lasts less than this has failed, and the next one waits. */
#define SHORT_LIFE (500 * ND_MILLISECOND)
#define FIRST_BACK_OFF (5 * ND_MILLISECOND)
#define MAX_BACK_OFF (2 * ND_SECOND)

/* The engine has `shutdown_timeout` for the files, and this much more to say what is left. */
#define SHUTDOWN_MARGIN (4 * ND_SECOND)

enum {
	MAX_FAILURES = 12, /* in a row; the session daemon would otherwise wait for ever */
	CHILD_SOCKET = STDERR_FILENO + 1,
};

struct drop_in {
	const struct nd_drop_in_options *options;
	struct nd_plan *plan;
	struct nd_attach_request request;
	struct nd_control_path control; /* "" if it is not to attach */
	bool is_private;
	int signal_fd;
	struct nd_keeper keeper;

	/* The present engine, or the last. */
	pid_t engine;
	bool is_service;
	uint64_t attached_at, answered_before;
	unsigned short_lives, failures;

	pid_t last_child;
	pid_t child; /* the same, or 0 once it has been reaped */
	int child_status;

	bool awaits_service;
	uint64_t look_at, start_own_at;
	bool interrupted, has_finished;
	uint64_t finish_by; /* ND_NEVER until a signal asks for the end */
};

static void fill_request(struct drop_in *drop_in)
{
	struct nd_attach_request *request = &drop_in->request;
	const struct group *group = getuid() == 0 ? getgrnam(drop_in->options->group) : NULL;

	request->version = nd_attach_version();
	request->domain = drop_in->options->domain;
	request->daemon_pid = getppid();
	request->health_group = group ? group->gr_gid : 0;
	nd_health_find_path(request->health_path, drop_in->options->domain);
	nd_exits_find_wait_page(request->wait_page);
	nd_attach_env_find(&request->env, drop_in->plan);
}

/* Two drop-ins get in each other's way only if they claim memory or a configured socket. */
static bool would_compete(const struct nd_plan *plan)
{
	bool claims_memory = plan->service.rings.count > 0;

	for (size_t i = 0; i < plan->drain_count; i++)
		claims_memory |= plan->drains[i].reserve.bytes > 0;
	return claims_memory || *plan->service.control;
}

/* Returns the socket of an engine that has accepted us. `err` is left empty if it is no news. */
static int ask_engine(const struct drop_in *drop_in, pid_t *pid, bool *is_service,
		      struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int engine = *drop_in->control.text
			     ? nd_control_connect(drop_in->control.text, ND_CONTROL_ATTACH, err)
			     : -ENOENT;
	int verdict = engine;

	*pid = engine < 0 ? 0 : nd_socket_peer(engine).pid;
	if (engine >= 0 && *pid > 0 && *pid == drop_in->engine)
		verdict = -ECONNREFUSED;
	else if (engine >= 0)
		verdict = nd_attach_ask(engine, &drop_in->request, is_service, err);
	if (verdict == ND_ATTACH_ACCEPTED)
		return nd_take_fd(&engine);
	if (verdict == -ENOENT || verdict == -ECONNREFUSED ||
	    (verdict == ND_ATTACH_NOT_A_SERVICE && !would_compete(drop_in->plan)))
		*err->text = '\0';
	return -1;
}

/* A restart applies every changed key, unless the configuration has been broken meanwhile. */
static struct nd_plan *plan_for_child(const struct drop_in *drop_in)
{
	struct nd_plan *plan = drop_in->plan;
	struct nd_error err;

	if (!drop_in->keeper.left_at)
		return plan;
	if (drop_in->failures >= MAX_FAILURES / 2) {
		nd_log_warning(
			"engines keep failing, so this one has the configuration that was read at first");
	} else if (nd_plan_load(&plan, NULL, &err) < 0) {
		nd_log_error("going on with the configuration that was read at first: %s",
			     err.text);
		plan = drop_in->plan;
	}
	plan->follows_engine = true;
	return plan;
}

static int run_engine(const struct drop_in *drop_in, struct nd_plan *plan, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int signal_fd = nd_process_take_over_signals(err);
	const struct nd_host_setup setup = {
		.kind = drop_in->is_private ? ND_HOST_PRIVATE_DROP_IN : ND_HOST_DROP_IN,
		.plan = plan,
		.log_level = drop_in->options->log_level,
		.signal_fd = signal_fd,
		.daemon = drop_in->request.daemon_pid,
		.predecessor = drop_in->engine,
	};

	if (signal_fd < 0)
		return signal_fd;
	if (drop_in->is_private && !*plan->service.control && getenv("LTTNG_HOME"))
		snprintf(plan->service.control, sizeof(plan->service.control),
			 "%s/" ND_PRIVATE_CONTROL, getenv("LTTNG_HOME"));

	ND_CLEANUP(nd_host_stop) struct nd_host host;
	if (nd_host_start(&host, &setup, err) < 0)
		return err->code;
	nd_control_server_admit(&host.server, CHILD_SOCKET);
	return nd_host_run(&host, err);
}

static _Noreturn void become_engine(const struct drop_in *drop_in, int socket)
{
	struct nd_error err;
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_UNBLOCK, &child, NULL);
	prctl(PR_SET_NAME, "numadrain");
	closelog();
	dup3(socket, CHILD_SOCKET, O_CLOEXEC);
	closefrom(CHILD_SOCKET + 1);
	if (drop_in->options->uses_syslog)
		nd_log_use_syslog();

	struct nd_plan *plan = plan_for_child(drop_in);
	int r = run_engine(drop_in, plan, &err);
	if (r < 0)
		nd_log_error("%s", err.text);
	if (plan != drop_in->plan)
		nd_plan_free(plan);
	exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Returns its socket, once it has accepted us. */
static int start_own_engine(struct drop_in *drop_in, struct nd_error *err)
{
	const struct nd_control_request attach = {ND_CONTROL_VERSION, ND_CONTROL_ATTACH};
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return nd_fail(err, -errno, "making a socket pair");

	ND_CLEANUP(nd_closep) int engine = ends[0];
	pid_t child = fork();
	if (child == 0)
		become_engine(drop_in, ends[1]);
	close(ends[1]);
	if (child < 0)
		return nd_fail(err, -errno, "starting an engine");
	drop_in->engine = drop_in->child = drop_in->last_child = child;
	if (nd_socket_send(engine, &attach, sizeof(attach), err) < 0 ||
	    nd_attach_ask(engine, &drop_in->request, &drop_in->is_service, err) !=
		    ND_ATTACH_ACCEPTED)
		return nd_reject(err, -ECHILD, "the engine did not start");
	return nd_take_fd(&engine);
}

static bool is_ending(const struct drop_in *drop_in)
{
	return drop_in->finish_by != ND_NEVER || nd_keeper_lost_daemon(&drop_in->keeper);
}

/* Returns the socket of an engine that has accepted us; -EAGAIN if it is too soon for our own. */
static int find_engine(struct drop_in *drop_in, struct nd_error *err)
{
	bool is_service;
	pid_t pid;
	int engine = ask_engine(drop_in, &pid, &is_service, err);

	if (engine >= 0) {
		drop_in->engine = pid;
		drop_in->is_service = is_service;
		return engine;
	}
	if (nd_now() < drop_in->start_own_at && !(is_ending(drop_in) && drop_in->failures == 0))
		return -EAGAIN;
	if (*err->text)
		nd_log_warning("running an engine beside the one on %s: %s", drop_in->control.text,
			       err->text);
	else if (drop_in->is_service && !is_ending(drop_in))
		nd_log_warning(
			"the service is still away, so an engine of our own stands in for it");
	return start_own_engine(drop_in, err);
}

/* The signal has our own engine keep to `shutdown_timeout`, and say what is left. */
static void ask_to_finish(const struct drop_in *drop_in)
{
	nd_keeper_tell(drop_in->keeper.engine, ND_KEEPER_FINISH, 0);
	if (drop_in->child > 0)
		kill(drop_in->child, SIGTERM);
}

/* Takes `engine`. */
static int attach(struct drop_in *drop_in, int engine, struct nd_error *err)
{
	drop_in->attached_at = nd_now();
	drop_in->answered_before = drop_in->keeper.answered;
	if (nd_keeper_attach(&drop_in->keeper, engine, err) < 0)
		return err->code;
	nd_log_debug("attached to process %d", drop_in->engine);
	drop_in->awaits_service &= !drop_in->is_service;
	drop_in->look_at = drop_in->awaits_service ? nd_now() + PROBE_PERIOD : ND_NEVER;
	if (drop_in->finish_by != ND_NEVER)
		ask_to_finish(drop_in);
	return 0;
}

static uint64_t back_off(const struct drop_in *drop_in)
{
	if (drop_in->short_lives < 2)
		return 0;
	return MIN(FIRST_BACK_OFF << MIN(drop_in->short_lives - 2, 16), MAX_BACK_OFF);
}

static void note_engine_gone(struct drop_in *drop_in, enum nd_keeper_event event)
{
	const uint64_t now = nd_now();
	const bool was_short = now - drop_in->attached_at < SHORT_LIFE;
	const bool is_stuck = drop_in->keeper.answered == drop_in->answered_before &&
			      nd_relay_is_unfinished(&drop_in->keeper.relays[ND_COMMANDS]);
	const bool is_kernel = drop_in->options->domain == ND_LTTNG_KERNEL;
	uint64_t wait;

	drop_in->short_lives = was_short && event == ND_ENGINE_DIED ? drop_in->short_lives + 1 : 0;
	drop_in->failures = was_short || is_stuck ? drop_in->failures : 0;
	if ((drop_in->is_service || event == ND_ENGINE_HANDED_OVER) && !drop_in->is_private) {
		drop_in->awaits_service = true;
		wait = SERVICE_TIMEOUT + (is_kernel ? SIBLING_TIMEOUT : 0);
	} else if (drop_in->engine != drop_in->last_child && !drop_in->is_private) {
		wait = SIBLING_TIMEOUT;
	} else {
		wait = back_off(drop_in);
	}
	drop_in->look_at = now;
	drop_in->start_own_at = now + wait;
}

static void look_for_engine(struct drop_in *drop_in)
{
	struct nd_error err;
	int engine = find_engine(drop_in, &err);

	if (engine >= 0 && attach(drop_in, engine, &err) == 0)
		return;
	if (engine != -EAGAIN) {
		drop_in->attached_at = nd_now();
		note_engine_gone(drop_in, ND_ENGINE_DIED);
		drop_in->failures +=
			engine < 0 && engine != -ECHILD; /* a child counts when reaped */
	}

	const uint64_t away = nd_now() - drop_in->keeper.left_at;
	drop_in->look_at = nd_now() + MIN(MAX(away / 8, MIN_LOOK_PERIOD), MAX_LOOK_PERIOD);
}

/* A service takes over from the engine that has the control socket. Any other must be told. */
static void probe_for_service(struct drop_in *drop_in)
{
	struct nd_error ignored;
	bool is_service = false;
	pid_t pid;
	ND_CLEANUP(nd_closep) int engine = ask_engine(drop_in, &pid, &is_service, &ignored);

	if (engine >= 0 && is_service)
		nd_keeper_tell(drop_in->keeper.engine, ND_KEEPER_HAND_OVER, 0);
	drop_in->look_at = pid == drop_in->engine ? ND_NEVER : nd_now() + PROBE_PERIOD;
}

/* SIGKILL comes from outside, and says nothing of whether an engine can work. */
static void reap_children(struct drop_in *drop_in)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		if (WIFSIGNALED(status))
			nd_log_error("the engine, process %d, died of SIG%s%s", pid,
				     sigabbrev_np(WTERMSIG(status)),
				     drop_in->has_finished ? "" : "; another takes its place");
		drop_in->failures +=
			status != 0 && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
		if (pid == drop_in->child) {
			drop_in->child = 0;
			drop_in->child_status = status;
		}
	}
}

static void take_signal(struct drop_in *drop_in)
{
	const struct nd_signal signal = nd_process_next_signal(drop_in->signal_fd);
	const uint64_t timeout =
		drop_in->plan->service.shutdown_timeout ?: ND_DEFAULT_SHUTDOWN_TIMEOUT;
	const bool has_engine = drop_in->keeper.engine >= 0 || drop_in->engine == drop_in->child;

	if (signal.number == SIGCHLD) {
		reap_children(drop_in);
	} else if (signal.number == SIGUSR1 ||
		   (signal.number == SIGHUP && drop_in->engine == drop_in->child)) {
		nd_process_pass_signal(has_engine ? drop_in->engine : 0, signal);
	} else if (signal.number == SIGHUP) {
		nd_log_info("to reload, send SIGHUP to process %d, which has the engine",
			    drop_in->engine);
	} else if (signal.number == SIGINT && !drop_in->interrupted) {
		drop_in->interrupted = true; /* Ctrl-C reaches the session daemon too */
	} else if (signal.number != 0 && drop_in->finish_by == ND_NEVER) {
		drop_in->finish_by = nd_now() + timeout;
		ask_to_finish(drop_in);
	}
}

/* The session daemon takes the end of this process for the end of its consumer. */
static int keep(struct drop_in *drop_in, struct nd_error *err)
{
	struct nd_keeper *keeper = &drop_in->keeper;

	for (;;) {
		struct pollfd also[] = {{.fd = drop_in->signal_fd, .events = POLLIN}, {.fd = -1}};
		const uint64_t give_up_at = nd_sum(drop_in->finish_by, SHUTDOWN_MARGIN);
		const enum nd_keeper_event event =
			nd_keeper_wait(keeper, also, MIN(drop_in->look_at, give_up_at));

		if (event == ND_ENGINE_FINISHED)
			return 0;
		if (event != ND_KEEPER_WOKEN)
			note_engine_gone(drop_in, event);
		if (also[0].revents)
			take_signal(drop_in);
		if (nd_now() >= (keeper->engine < 0 ? drop_in->finish_by : give_up_at))
			return nd_reject(err, -ETIMEDOUT,
					 "the files were not finished within shutdown_timeout");
		if (keeper->engine < 0 && drop_in->failures >= MAX_FAILURES)
			return nd_reject(
				err, -ECHILD,
				"%d engines in a row have failed, so the sessions end; restart lttng-sessiond",
				MAX_FAILURES);
		if (nd_now() >= drop_in->look_at && keeper->engine < 0)
			look_for_engine(drop_in);
		else if (nd_now() >= drop_in->look_at)
			probe_for_service(drop_in);
	}
}

/* It may serve the session daemon's other keeper too, or have uploads to finish. */
static int await_child(struct drop_in *drop_in, struct nd_error *err)
{
	const bool is_ours = drop_in->engine == drop_in->last_child;

	while (is_ours && drop_in->child > 0) {
		poll(&(struct pollfd){.fd = drop_in->signal_fd, .events = POLLIN}, 1, -1);
		take_signal(drop_in);
	}
	return is_ours && drop_in->child_status != 0
		       ? nd_reject(err, -ECHILD, "the engine did not end well")
		       : 0;
}

static int take_over_signals(struct nd_error *err)
{
	int fd = nd_process_take_over_signals(err);
	sigset_t blocked;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGCHLD);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	return fd < 0 ? fd : signalfd(fd, &blocked, 0);
}

/* The session daemon hears that its consumer is ready only once there is an engine. */
static int serve(struct drop_in *drop_in, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int engine = find_engine(drop_in, err);
	int commands, metadata;

	if (engine < 0 ||
	    nd_handshake_finish(drop_in->options->error_socket, drop_in->options->command_path,
				&commands, &metadata, err) < 0)
		return err->code;
	nd_keeper_init(&drop_in->keeper, commands, metadata);
	drop_in->keeper.error_socket = drop_in->options->error_socket;
	if (attach(drop_in, nd_take_fd(&engine), err) < 0)
		note_engine_gone(drop_in, ND_ENGINE_DIED);

	int r = keep(drop_in, err);
	drop_in->has_finished = true;
	nd_keeper_deinit(&drop_in->keeper);
	return r ?: await_child(drop_in, err);
}

int nd_drop_in_run(const struct nd_drop_in_options *options, struct nd_plan *plan,
		   struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int signal_fd = take_over_signals(err);
	const char *private = getenv(ND_PRIVATE_VARIABLE);
	struct drop_in drop_in = {
		.options = options,
		.plan = plan,
		.control = nd_control_path(&plan->service),
		.is_private = private,
		.signal_fd = signal_fd,
		.finish_by = ND_NEVER,
	};

	if (signal_fd < 0)
		return signal_fd;
	if (private)
		snprintf(drop_in.control.text, sizeof(drop_in.control.text), "%s",
			 *private == '/' ? private : "");
	nd_log_set_level(plan->service.log_level ?: options->log_level);
	nd_process_raise_descriptor_limit();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	fill_request(&drop_in);

	int r = serve(&drop_in, err);
	unlink(options->command_path);
	return r;
}
