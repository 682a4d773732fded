/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/recorder.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/service/drop_in.h"
#include "consumerd/service/host.h"
#include "consumerd/service/process.h"
#include "consumerd/sources/ftrace/instance/machine.h"
#include "consumerd/tools/record/session.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* The recorder sends one when it has started and one when it ends. None follows a failure. */
struct report {
	struct nd_error error;
	struct nd_control_path control;
	char marker[ND_MARKER_PATH_SIZE];
	struct nd_recorder_totals totals;
};

struct context {
	const struct nd_record_options *options;
	const char *folder;
	const struct nd_home *home;
	int reports;
};

static void send_report(const struct context *context, const struct report *report)
{
	TEMP_FAILURE_RETRY(write(context->reports, report, sizeof(*report)));
}

static int make_flight_recorder(const struct context *context, struct nd_plan *plan,
				struct nd_error *err)
{
	struct nd_flight_settings *flight = &plan->service.flight;

	snprintf(flight->output, PATH_MAX, "%s", context->folder);
	snprintf(flight->socket, sizeof(flight->socket), "%s/" ND_RECORDER_FIRE_SOCKET,
		 context->home->path);
	if (context->options->has_user_space)
		stpcpy(flight->sessions[flight->session_count++], ND_RECORD_SESSION);
	for (struct nd_plan_drain *drain = plan->drains; drain < plan->drains + plan->drain_count;
	     drain++) {
		if (drain->reserve.given && drain->reserve.bytes < ND_MIN_FLIGHT_RESERVE)
			return nd_reject(
				err, -EINVAL,
				"%s: history is kept in the reserve, which must be %s or more",
				plan->config_path, nd_size_format(ND_MIN_FLIGHT_RESERVE).text);
	}
	return 0;
}

static int adapt_plan(const struct context *context, struct nd_plan *plan, struct nd_error *err)
{
	struct nd_service_settings *settings = &plan->service;

	settings->ftrace = context->options->ftrace;
	if (settings->ftrace.tasks == ND_FTRACE_HIDE_PIDS) { /* the first is `record` itself */
		settings->ftrace.pids[1] = getppid();
		settings->ftrace.pids[2] = getpid();
	}
	settings->flight = context->options->flight;
	if (!*settings->control)
		snprintf(settings->control, sizeof(settings->control), "%s/" ND_PRIVATE_CONTROL,
			 context->home->path);
	if (nd_flight_is_on(&settings->flight))
		return make_flight_recorder(context, plan, err);
	snprintf(settings->ftrace.output, PATH_MAX, "%s", context->folder);
	return 0;
}

static int serve(const struct context *context, struct report *report)
{
	struct nd_error *err = &report->error;
	ND_CLEANUP(nd_plan_freep) struct nd_plan *plan = NULL;
	ND_CLEANUP(nd_closep) int signal_fd = nd_process_take_over_signals(err);

	if (signal_fd < 0 || nd_plan_load(&plan, context->options->config, err) < 0)
		return err->code;
	if (setenv(ND_PRIVATE_VARIABLE, "1", 1) < 0)
		return nd_fail(err, -errno, "setting the environment");
	if (adapt_plan(context, plan, err) < 0)
		return err->code;

	const struct nd_host_setup setup = {.kind = ND_HOST_RECORDER,
					    .plan = plan,
					    .config_path = context->options->config,
					    .log_level = LOG_INFO,
					    .signal_fd = signal_fd};
	ND_CLEANUP(nd_host_stop) struct nd_host host;
	if (nd_host_start(&host, &setup, err) < 0)
		return err->code;

	struct report started = {.control = host.control.path};
	if (host.server.ftrace)
		nd_ftrace_find_marker(host.server.ftrace, started.marker);
	send_report(context, &started);
	if (nd_host_run(&host, err) < 0)
		return err->code;

	if (host.server.flight)
		report->totals.flight = nd_flight_count(host.server.flight);
	if (host.server.ftrace)
		report->totals.ftrace = nd_ftrace_tally(host.server.ftrace);
	return 0;
}

static _Noreturn void become_recorder(struct context context, int log, pid_t parent)
{
	struct report report = {0};

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_NAME, "nd-recorder");
	dup2(log, STDOUT_FILENO);
	dup2(log, STDERR_FILENO);
	context.reports = dup2(context.reports, STDERR_FILENO + 1);
	fcntl(context.reports, F_SETFD, FD_CLOEXEC);
	closefrom(context.reports + 1);

	report.error.code = serve(&context, &report);
	send_report(&context, &report);
	_exit(EXIT_SUCCESS);
}

static int receive_report(const struct nd_recorder *recorder, struct report *report,
			  struct nd_error *err)
{
	if (TEMP_FAILURE_RETRY(read(recorder->reports, report, sizeof(*report))) != sizeof(*report))
		return nd_reject(
			err, -ECHILD,
			"the process that drains the buffers died; `numadrain recover` saves what it wrote");
	*err = report->error;
	return err->code;
}

static void reap(struct nd_recorder *recorder)
{
	int status;

	nd_closep(&recorder->reports);
	if (waitpid(recorder->pid, &status, 0) > 0 && status != 0 && recorder->uses_ftrace)
		nd_ftrace_reclaim();
}

int nd_recorder_start(struct nd_recorder *recorder, const struct nd_record_options *options,
		      const char *folder, const struct nd_home *home, int log, struct nd_error *err)
{
	pid_t self = getpid();
	struct report report;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return nd_fail(err, -errno, "starting a process");
	ND_CLEANUP(nd_closep) int ours = ends[0], its = ends[1];
	recorder->uses_ftrace = *options->ftrace.events;
	recorder->pid = fork();
	if (recorder->pid < 0)
		return nd_fail(err, -errno, "starting a process");
	if (recorder->pid == 0)
		become_recorder((struct context){options, folder, home, its}, log, self);

	nd_closep(&its);
	recorder->reports = nd_take_fd(&ours);
	if (receive_report(recorder, &report, err) < 0) {
		reap(recorder);
		return err->code;
	}
	recorder->control = report.control;
	stpcpy(recorder->marker, report.marker);
	return 0;
}

void nd_recorder_await_snapshots(const struct nd_recorder *recorder)
{
	struct nd_error ignored; /* nd_recorder_finish tells if it has died */
	ND_CLEANUP(nd_closep)
	int socket =
		nd_control_request(recorder->control.text, ND_CONTROL_LAST_SNAPSHOTS, &ignored);

	if (socket >= 0)
		nd_socket_receive(socket, &(char){0}, 1, &ignored);
}

int nd_recorder_finish(struct nd_recorder *recorder, struct nd_recorder_totals *totals,
		       struct nd_error *err)
{
	struct report report = {0};

	kill(recorder->pid, SIGTERM);

	int r = receive_report(recorder, &report, err);
	*totals = report.totals;
	reap(recorder);
	return r;
}
