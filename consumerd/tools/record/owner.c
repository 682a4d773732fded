/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/owner.h"

#include "common/cleanup.h"
#include "consumerd/tools/record/recorder.h"
#include "consumerd/tools/record/session.h"
#include "consumerd/tools/record/sessiond.h"
#include "consumerd/tools/record/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
	START_SECONDS = 60
};

struct context {
	const struct nd_record_options *options;
	const char *folder;
	const struct nd_home *home;
	int socket, log;
};

static volatile struct {
	sig_atomic_t sessiond, killed;
} start_timeout;

static void send_report(const struct context *context, const struct nd_owner_report *report)
{
	send(context->socket, report, sizeof(*report), MSG_NOSIGNAL);
}

static void on_alarm(int signal)
{
	kill(start_timeout.sessiond, SIGKILL);
	start_timeout.killed = true;
}

/* The daemon waits for ever for a consumer that dies before it has connected. */
static int start_session(const struct context *context, struct nd_session *session, pid_t sessiond,
			 struct nd_error *err)
{
	start_timeout.sessiond = sessiond;
	signal(SIGALRM, on_alarm);
	alarm(sessiond > 0 ? START_SECONDS : 0);
	nd_targets_await(context->options);
	int r = nd_session_start(session, context->options, context->folder, err);
	alarm(0);

	if (start_timeout.killed)
		return nd_reject(err, -ETIMEDOUT, "the consumer did not start within %d s",
				 START_SECONDS);
	return r;
}

static void await_stop_request(const struct context *context, const struct nd_recorder *recorder)
{
	char nothing;

	send_report(context, &(struct nd_owner_report){.started = *recorder});
	TEMP_FAILURE_RETRY(recv(context->socket, &nothing, 1, 0));
	if (nd_flight_is_on(&context->options->flight))
		nd_recorder_await_snapshots(recorder);
}

/* With a recorder of all zero, the drop-in runs its own engine. */
static int run_session(const struct context *context, const struct nd_recorder *recorder,
		       uint64_t *lost_events, struct nd_error *err)
{
	const struct nd_record_options *options = context->options;
	const pid_t sessiond =
		options->command
			? nd_sessiond_start(context->home, recorder->control.text, context->log,
					    err)
			: nd_sessiond_join_usual(context->home, options->config, context->log, err);
	struct nd_session session = {0};

	if (sessiond < 0)
		return err->code;

	int r = start_session(context, &session, sessiond, err);
	if (r == 0) {
		await_stop_request(context, recorder);
		r = nd_session_finish(&session, lost_events, err);
	}
	if (!options->command)
		nd_session_discard(&session);
	if (sessiond > 0)
		(options->command ? nd_sessiond_stop : nd_sessiond_leave_usual)(sessiond);
	return r;
}

/* The recorder starts within the session daemon's namespaces, so that its drop-in can attach. */
static int record(const struct context *context, struct nd_owner_report *report)
{
	const struct nd_record_options *options = context->options;
	struct nd_error *err = &report->error, later;
	struct nd_recorder recorder = {0};
	int r = 0;

	if (options->has_user_space && options->command &&
	    nd_sessiond_prepare(context->home, options->config, err) < 0)
		return err->code;
	if (!*options->ftrace.events && !nd_flight_is_on(&options->flight))
		return run_session(context, &recorder, &report->lost_events, err);

	if (nd_recorder_start(&recorder, options, context->folder, context->home, context->log,
			      err) < 0)
		return err->code;
	if (options->has_user_space)
		r = run_session(context, &recorder, &report->lost_events, err);
	else
		await_stop_request(context, &recorder);

	int finished = nd_recorder_finish(&recorder, &report->recorder, r < 0 ? &later : err);
	return r ?: finished;
}

static _Noreturn void run_owner(const struct context *context)
{
	struct nd_owner_report report = {0};

	setsid();
	prctl(PR_SET_NAME, "nd-owner");
	report.error.code = record(context, &report);
	report.sudo = nd_home_find_sudo(context->home);
	nd_home_remove(context->home);
	send_report(context, &report);
	_exit(0);
}

static int fork_owner(struct nd_owner *owner, struct context context)
{
	int sockets[2], log[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
		return -errno;
	ND_CLEANUP(nd_closep) int our_socket = sockets[0], its_socket = sockets[1];
	if (pipe2(log, O_CLOEXEC) < 0)
		return -errno;
	ND_CLEANUP(nd_closep) int our_log = log[0], its_log = log[1];

	if (fcntl(our_log, F_SETFL, O_NONBLOCK) < 0 || (owner->pid = fork()) < 0)
		return -errno;
	if (owner->pid == 0) {
		close(our_socket);
		close(our_log);
		context.socket = its_socket;
		context.log = its_log;
		run_owner(&context);
	}
	owner->reports = nd_take_fd(&our_socket);
	owner->log = nd_take_fd(&our_log);
	return 0;
}

int nd_owner_start(struct nd_owner *owner, const struct nd_record_options *options,
		   const char *folder, struct nd_error *err)
{
	if (nd_home_create(&owner->home, err) < 0)
		return err->code;

	int r = fork_owner(
		owner,
		(struct context){.options = options, .folder = folder, .home = &owner->home});
	if (r < 0) {
		nd_home_remove(&owner->home);
		return nd_fail(err, r, "starting a process");
	}
	return 0;
}

void nd_owner_receive(struct nd_owner *owner, struct nd_owner_report *report)
{
	if (TEMP_FAILURE_RETRY(recv(owner->reports, report, sizeof(*report), 0)) != sizeof(*report))
		nd_reject(&report->error, -ECHILD, "the process that controls the session died");
}

void nd_owner_request_stop(struct nd_owner *owner)
{
	shutdown(owner->reports, SHUT_WR);
}

void nd_owner_end(struct nd_owner *owner)
{
	/* Until it is reaped, its number cannot go to another process or group. */
	kill(owner->pid, SIGKILL);
	killpg(owner->pid, SIGKILL);
	waitpid(owner->pid, NULL, 0);
	nd_closep(&owner->reports);
	nd_home_remove(&owner->home);
}
