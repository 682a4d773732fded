/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/drop_in.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/service/host.h"
#include "consumerd/service/process.h"
#include "consumerd/sources/lttng/control/health.h"

#include <errno.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>

struct drop_in {
	const struct nd_drop_in_options *options;
	const struct nd_plan *plan;
	struct nd_attach_request request;
	int signal_fd;
};

static void fill_request(struct drop_in *drop_in)
{
	struct nd_attach_request *request = &drop_in->request;
	const struct group *group = getuid() == 0 ? getgrnam(drop_in->options->group) : NULL;

	request->domain = drop_in->options->domain;
	request->daemon_pid = getppid();
	request->health_group = group ? group->gr_gid : 0;
	nd_health_find_path(request->health_path, drop_in->options->domain);
	nd_attach_env_find(&request->env, drop_in->plan);
}

static int hand_over(const struct drop_in *drop_in, int engine, struct nd_error *err)
{
	return nd_attach_hand_over(engine, drop_in->options->error_socket,
				   drop_in->options->command_path, err);
}

static int await_engine_done(int engine, struct nd_error *err)
{
	if (nd_socket_receive(engine, &(char){0}, 1, err) < 0)
		return nd_reject(err, -EPIPE,
				 "the engine ended before it had finished this session daemon's "
				 "files; restart lttng-sessiond");
	return 0;
}

/* Two drop-ins get in each other's way only if they claim memory or a configured socket. */
static bool would_compete(const struct nd_plan *plan)
{
	bool claims_memory = plan->service.rings.count > 0;

	for (size_t i = 0; i < plan->drain_count; i++)
		claims_memory |= plan->drains[i].reserve.bytes > 0;
	return claims_memory || *plan->service.control;
}

/* Returns the socket of an engine that has accepted us, or -1. */
static int find_engine(const struct drop_in *drop_in, const char *path)
{
	struct nd_error err;

	ND_CLEANUP(nd_closep) int engine = nd_control_connect(path, ND_CONTROL_ATTACH, &err);
	if (engine == -ENOENT || engine == -ECONNREFUSED)
		return -1;

	int verdict = engine < 0 ? engine : nd_attach_ask(engine, &drop_in->request, &err);
	if (verdict == ND_ATTACH_ACCEPTED)
		return nd_take_fd(&engine);
	if (verdict != ND_ATTACH_NOT_A_SERVICE || would_compete(drop_in->plan))
		nd_log_warning("running an engine beside the one on %s: %s", path, err.text);
	return -1;
}

/* The session daemon takes the end of this process for the end of its consumer. */
static int stay_attached(const struct drop_in *drop_in, int engine, struct nd_error *err)
{
	struct pollfd watched[] = {{.fd = engine, .events = POLLIN},
				   {.fd = drop_in->signal_fd, .events = POLLIN}};
	pid_t host = nd_socket_peer(engine).pid;
	bool interrupted = false;

	if (hand_over(drop_in, engine, err) < 0)
		return err->code;
	nd_log_debug("attached to process %d", host);
	while (!watched[0].revents) {
		poll(watched, ND_ARRAY_SIZE(watched), -1);

		const struct nd_signal signal = nd_process_next_signal(drop_in->signal_fd);
		if (signal.number == SIGUSR1)
			nd_process_pass_signal(host, signal);
		else if (signal.number == SIGHUP)
			nd_log_info("to reload, send SIGHUP to process %d, which has the engine",
				    host);
		else if (signal.number == SIGINT && !interrupted)
			interrupted = true; /* Ctrl-C reaches the session daemon too */
		else if (signal.number != 0)
			shutdown(engine, SHUT_WR);
	}
	return await_engine_done(engine, err);
}

static int attach_to_own(const struct drop_in *drop_in, struct nd_host *host, struct nd_error *err)
{
	const struct nd_control_request attach = {ND_CONTROL_VERSION, ND_CONTROL_ATTACH};
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return nd_fail(err, -errno, "making a socket pair");
	nd_control_server_admit(&host->server, ends[1]);

	ND_CLEANUP(nd_closep) int engine = ends[0];
	if (nd_socket_send(engine, &attach, sizeof(attach), err) < 0 ||
	    nd_attach_ask(engine, &drop_in->request, err) != ND_ATTACH_ACCEPTED ||
	    hand_over(drop_in, engine, err) < 0)
		return err->code;
	return nd_take_fd(&engine);
}

static int run_own_engine(const struct drop_in *drop_in, enum nd_host_kind kind,
			  struct nd_error *err)
{
	const struct nd_host_setup setup = {
		.kind = kind,
		.plan = drop_in->plan,
		.log_level = drop_in->options->log_level,
		.signal_fd = drop_in->signal_fd,
	};
	ND_CLEANUP(nd_host_stop) struct nd_host host;

	if (nd_host_start(&host, &setup, err) < 0)
		return err->code;

	ND_CLEANUP(nd_closep) int engine = attach_to_own(drop_in, &host, err);
	nd_host_run(&host);
	return engine < 0 ? engine : await_engine_done(engine, err);
}

static int serve(const struct drop_in *drop_in, struct nd_error *err)
{
	const struct nd_control_path usual = nd_control_path(&drop_in->plan->service);
	const char *private = getenv(ND_PRIVATE_VARIABLE), *path = private ?: usual.text;
	ND_CLEANUP(nd_closep) int engine = *path == '/' ? find_engine(drop_in, path) : -1;

	if (engine >= 0)
		return stay_attached(drop_in, engine, err);
	return run_own_engine(drop_in, private ? ND_HOST_PRIVATE_DROP_IN : ND_HOST_DROP_IN, err);
}

int nd_drop_in_run(const struct nd_drop_in_options *options, const struct nd_plan *plan,
		   struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int signal_fd = nd_process_take_over_signals(err);
	struct drop_in drop_in = {.options = options, .plan = plan, .signal_fd = signal_fd};

	if (signal_fd < 0)
		return signal_fd;
	nd_log_set_level(plan->service.log_level ?: options->log_level);
	fill_request(&drop_in);

	int r = serve(&drop_in, err);
	unlink(options->command_path);
	return r;
}
