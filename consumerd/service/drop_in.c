/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/drop_in.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/engine/hotplug.h"
#include "consumerd/sinks/file/file_folder.h"
#include "consumerd/sources/lttng/connection.h"
#include "consumerd/sources/lttng/handshake.h"
#include "consumerd/sources/lttng/health.h"
#include "consumerd/sources/lttng/ust/guard.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

enum {
	/* What the stock consumer gives itself as root. A stream costs five. */
	ROOT_DESCRIPTOR_LIMIT = 65535,
	/* Left alone, glibc raises this and then keeps what a burst of programs needed. */
	LARGE_ALLOCATION = 128 * 1024,
};

struct drop_in {
	struct nd_loop *loop;
	struct nd_engine *engine;
	struct nd_health *health;
	struct nd_connection connection;
	int signal_fd;
	struct nd_watch signals;
	bool interrupted;
};

static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	rlim_t wanted = MAX(limit.rlim_max, ROOT_DESCRIPTOR_LIMIT);
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){wanted, wanted}) < 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* A terminal's Ctrl-C reaches the session daemon too, which needs its consumer to wind down. */
static void signal_arrived(struct nd_watch *watch, uint32_t events)
{
	struct drop_in *drop_in = ND_CONTAINER_OF(watch, struct drop_in, signals);
	struct signalfd_siginfo signal;

	if (read(watch->fd, &signal, sizeof(signal)) < 0)
		return;
	if (signal.ssi_signo == SIGINT && !drop_in->interrupted)
		drop_in->interrupted = true;
	else
		nd_connection_close(&drop_in->connection);
}

static int take_over_signals(struct drop_in *drop_in, struct nd_error *err)
{
	sigset_t endings;

	/* A failed write says the same as these, without ending the process. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	nd_guard_install();

	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &endings, NULL);
	drop_in->signal_fd = signalfd(-1, &endings, SFD_CLOEXEC | SFD_NONBLOCK);
	if (drop_in->signal_fd < 0)
		return nd_fail(err, -errno, "taking over signals");
	drop_in->signals.ready = signal_arrived;
	return nd_loop_watch(drop_in->loop, &drop_in->signals, drop_in->signal_fd, EPOLLIN, err);
}

static int start(struct drop_in *drop_in, const struct nd_drop_in_options *options,
		 const struct nd_plan *plan, struct nd_error *err)
{
	struct nd_io *io;

	raise_descriptor_limit();
	mallopt(M_MMAP_THRESHOLD, LARGE_ALLOCATION);
	if (nd_io_sync_new(&io, err) < 0 || nd_loop_new(&drop_in->loop, io, err) < 0 ||
	    take_over_signals(drop_in, err) < 0 || nd_engine_start(&drop_in->engine, plan, err) < 0)
		return err->code;
	if (nd_health_start(&drop_in->health, drop_in->engine, drop_in->loop, options->domain,
			    options->group, err) < 0)
		nd_log_warning("health queries will go unanswered: %s", err->text);
	return 0;
}

static void run_until_ended(struct drop_in *drop_in)
{
	struct nd_hotplug hotplug;

	nd_hotplug_start(&hotplug, drop_in->engine, drop_in->loop);
	while (!nd_connection_has_ended(&drop_in->connection))
		nd_loop_step(drop_in->loop);
	nd_hotplug_stop(&hotplug);
}

static int serve(struct drop_in *drop_in, const struct nd_drop_in_options *options,
		 struct nd_error *err)
{
	struct nd_connection_setup setup = {
		.engine = drop_in->engine,
		.loop = drop_in->loop,
		.domain = options->domain,
		.make_folder = nd_file_folder_new,
	};

	if (nd_handshake_finish(options->error_socket, options->command_path, &setup.command_socket,
				&setup.metadata_socket, err) < 0)
		return err->code;

	int r = nd_connection_init(&drop_in->connection, &setup, err);
	if (r == 0)
		run_until_ended(drop_in);
	nd_connection_deinit(&drop_in->connection);
	return r;
}

int nd_drop_in_run(const struct nd_drop_in_options *options, const struct nd_plan *plan,
		   struct nd_error *err)
{
	struct drop_in drop_in = {.signal_fd = -1};
	int r = start(&drop_in, options, plan, err);

	if (r == 0) {
		r = serve(&drop_in, options, err);
		unlink(options->command_path);
	}
	nd_health_stop(drop_in.health);
	nd_engine_stop(drop_in.engine); /* before the loop that its threads post to */
	nd_loop_free(drop_in.loop);
	nd_closep(&drop_in.signal_fd);
	return r;
}
