/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/supervise.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/service/process.h"
#include "consumerd/tools/record/owner.h"
#include "consumerd/tools/record/sessiond.h"
#include "consumerd/tools/record/traced.h"

#include <errno.h>
#include <poll.h>

/* For this long the owner is left to finish, so that Ctrl-C pressed twice costs no trace. */
#define GRACE_PERIOD (5 * ND_SECOND)

enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_SIGNALLED = 128,
};

enum event {
	EVENT_REPORT,
	EVENT_SIGNAL,
	EVENT_DEADLINE
};

struct supervisor {
	struct nd_owner owner;
	struct nd_traced command;
	struct nd_daemon_log log;
	int signals;
	struct signalfd_siginfo signal; /* of the last EVENT_SIGNAL */
	unsigned reports_due;
	struct nd_owner_report report; /* the last one */
	bool is_flight_recorder;
};

static int take_over_signals(struct supervisor *self, struct nd_error *err)
{
	static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
	struct sigaction action;
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ND_ARRAY_SIZE(passed_on); i++)
		sigaddset(&set, passed_on[i]);
	if (sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
		sigdelset(&set, SIGHUP); /* under nohup */
	sigaddset(&set, SIGCHLD);
	signal(SIGCHLD, SIG_DFL);
	self->signals = signalfd(-1, &set, SFD_CLOEXEC);
	if (self->signals < 0)
		return nd_fail(err, -errno, "watching for signals");

	sigaddset(&set, SIGPIPE); /* standard error may lead to `head` */
	sigprocmask(SIG_BLOCK, &set, &self->command.signal_mask);
	return 0;
}

static bool recording_failed(const struct supervisor *self)
{
	return self->report.error.code < 0;
}

static void receive_report(struct supervisor *self)
{
	nd_owner_receive(&self->owner, &self->report);
	self->reports_due = recording_failed(self) ? 0 : self->reports_due - 1;
}

static enum event next_event(struct supervisor *self, uint64_t deadline)
{
	for (uint64_t now; (now = nd_now()) < deadline;) {
		struct timespec timeout = nd_timespec(deadline - now);
		struct pollfd watched[] = {
			{.fd = self->log.fd, .events = POLLIN},
			{.fd = self->signals, .events = POLLIN},
			{.fd = self->reports_due ? self->owner.reports : -1, .events = POLLIN},
		};

		ppoll(watched, ND_ARRAY_SIZE(watched), deadline == ND_NEVER ? NULL : &timeout,
		      NULL);
		if (watched[0].revents)
			nd_daemon_log_relay(&self->log);
		if (watched[1].revents &&
		    read(self->signals, &self->signal, sizeof(self->signal)) > 0)
			return EVENT_SIGNAL;
		if (watched[2].revents) {
			receive_report(self);
			return EVENT_REPORT;
		}
	}
	return EVENT_DEADLINE;
}

static bool is_interruption(const struct supervisor *self, enum event event)
{
	return event == EVENT_SIGNAL && self->signal.ssi_signo != SIGCHLD;
}

/* Returns whether the command should run. */
static bool await_session(struct supervisor *self, struct nd_outcome *outcome)
{
	for (enum event event; (event = next_event(self, ND_NEVER)) != EVENT_REPORT;) {
		if (is_interruption(self, event)) {
			outcome->status = EXIT_SIGNALLED + (int)self->signal.ssi_signo;
			return false;
		}
	}
	return !recording_failed(self);
}

static void pass_signal(struct supervisor *self)
{
	if (self->is_flight_recorder && self->signal.ssi_signo == SIGUSR1)
		nd_process_pass_signal(self->report.started.pid,
				       (struct nd_signal){SIGUSR1, (pid_t)self->signal.ssi_pid});
	else
		nd_traced_pass_signal(&self->command, &self->signal);
}

static int start_command(struct supervisor *self, struct nd_error *err)
{
	if (self->is_flight_recorder &&
	    (setenv(ND_CONTROL_VARIABLE, self->report.started.control.text, 1) < 0 ||
	     setenv(ND_FIRE_VARIABLE, nd_home_path(&self->owner.home, ND_RECORDER_FIRE_SOCKET).text,
		    1) < 0))
		return nd_fail(err, -errno, "setting the environment");
	return nd_traced_start(&self->command, err);
}

/* The command is the user's work: it runs to its end even if the recording fails. */
static void run_command(struct supervisor *self, struct nd_outcome *outcome)
{
	uint64_t start = nd_now();
	struct nd_error err;

	if (start_command(self, &err) < 0) {
		nd_log_error("%s", err.text);
		outcome->status = err.code == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
		return;
	}
	while ((outcome->status = nd_traced_reap(&self->command)) < 0)
		if (is_interruption(self, next_event(self, ND_NEVER)))
			pass_signal(self);
	outcome->command_ran = true;
	outcome->nanoseconds = nd_now() - start;
}

static void await_trace(struct supervisor *self)
{
	uint64_t deadline = nd_now() + GRACE_PERIOD;

	nd_owner_request_stop(&self->owner);
	while (self->reports_due) {
		enum event event = next_event(self, deadline);

		if (event == EVENT_DEADLINE) {
			nd_log_info("still writing the trace; Ctrl-C abandons it");
			deadline = ND_NEVER;
		} else if (is_interruption(self, event) && deadline == ND_NEVER) {
			nd_reject(&self->report.error, -EINTR, "interrupted");
			return;
		}
	}
}

int nd_supervise(const struct nd_record_options *options, const char *folder, unsigned cpus,
		 struct nd_outcome *outcome, struct nd_error *err)
{
	struct supervisor self = {.command = {.argv = options->command, .cpus = cpus},
				  .reports_due = 2,
				  .is_flight_recorder = nd_flight_is_on(&options->flight)};

	*outcome = (struct nd_outcome){0};
	if (take_over_signals(&self, err) < 0)
		return err->code;
	ND_CLEANUP(nd_closep) int signals = self.signals;
	if (nd_owner_start(&self.owner, options, folder, err) < 0)
		return err->code;
	self.log.fd = self.owner.log;
	self.command.home = options->patterns.count > 0 ? &self.owner.home : NULL;

	if (await_session(&self, outcome))
		run_command(&self, outcome);
	await_trace(&self);
	nd_owner_end(&self.owner);
	nd_daemon_log_relay(&self.log);
	nd_closep(&self.log.fd);

	outcome->lost_events = self.report.lost_events;
	outcome->recorder = self.report.recorder;
	outcome->failed = self.log.consumer_failed || recording_failed(&self);
	*err = self.report.error;
	return err->code;
}
