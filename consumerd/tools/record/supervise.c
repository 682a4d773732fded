/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/supervise.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/engine/placement/sysfs.h"
#include "consumerd/service/drop_in.h"
#include "consumerd/service/process.h"
#include "consumerd/tools/record/owner.h"
#include "consumerd/tools/record/sessiond.h"
#include "consumerd/tools/record/targets.h"
#include "consumerd/tools/record/traced.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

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

typedef ND_LIST(pid_t) pid_list;

struct supervisor {
	struct nd_record_options *options;
	int status; /* to exit with */
	struct nd_owner owner;
	struct nd_traced command;
	pid_list children; /* that it had before the command ran */
	struct nd_daemon_log log;
	int signals;
	struct signalfd_siginfo signal; /* of the last EVENT_SIGNAL */
	unsigned reports_due;
	struct nd_owner_report report; /* the last one */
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
static bool await_session(struct supervisor *self)
{
	for (enum event event; (event = next_event(self, ND_NEVER)) != EVENT_REPORT;) {
		if (is_interruption(self, event)) {
			self->status = EXIT_SIGNALLED + (int)self->signal.ssi_signo;
			return false;
		}
	}
	return !recording_failed(self);
}

/* Returns false if the signal is a request to end. */
static bool pass_signal(struct supervisor *self)
{
	if (nd_flight_is_on(&self->options->flight) && self->signal.ssi_signo == SIGUSR1) {
		if (self->reports_due)
			nd_process_pass_signal(
				self->report.started.pid,
				(struct nd_signal){SIGUSR1, (pid_t)self->signal.ssi_pid});
		return true;
	}
	if (self->command.pid)
		nd_traced_pass_signal(&self->command, &self->signal);
	return self->command.pid;
}

static pid_list list_children(void)
{
	ND_CLEANUP(nd_freep) char *text = nd_sysfs_read("/proc/self/task/%d/children", getpid());
	pid_list children = {0};

	for (char *rest = text, *word; (word = strsep(&rest, " ")) && *word;)
		*nd_list_add(&children) = (pid_t)strtol(word, NULL, 10);
	return children;
}

static bool is_orphan(const struct supervisor *self, pid_t pid)
{
	for (ND_EACH(own, &self->children))
		if (*own == pid)
			return false;
	return true;
}

/* The command's orphans come to us. Returns one that still runs, or 0. */
static pid_t reap(struct supervisor *self)
{
	const int status = self->command.pid ? nd_traced_reap(&self->command) : -1;
	pid_t orphan = 0;

	if (status >= 0)
		self->status = status;
	/* One that has just exited may have left others. */
	for (bool has_reaped = true; has_reaped && !orphan;) {
		const pid_list children = list_children();

		has_reaped = false;
		for (ND_EACH(pid, &children)) {
			const pid_t reaped =
				is_orphan(self, *pid) ? waitpid(*pid, NULL, WNOHANG) : -1;

			has_reaped |= reaped > 0;
			if (reaped == 0 && getsid(*pid) != self->owner.pid)
				orphan = *pid;
		}
		free(children.items);
	}
	return orphan;
}

static bool subject_has_ended(struct supervisor *self)
{
	if (!self->options->command)
		return recording_failed(self) || nd_targets_have_exited(self->options);

	const pid_t orphan = reap(self);
	if (self->command.pid)
		return false;
	if (orphan && self->options->duration && !recording_failed(self))
		return false;
	if (orphan)
		nd_log_warning(
			"the command left process %d running, whose later events are not recorded; --duration TIME would follow it",
			orphan);
	return true;
}

static bool start_command(struct supervisor *self)
{
	struct nd_error err;

	if (nd_traced_start(&self->command, &self->owner.home, &self->report.started, &err) == 0)
		return true;
	nd_log_error("%s", err.text);
	self->status = err.code == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	return false;
}

static void record(struct supervisor *self, const char *folder, struct nd_outcome *outcome)
{
	const struct nd_record_options *options = self->options;
	const struct nd_recorder recorder = self->report.started;
	const struct nd_home_path private = nd_home_path(&self->owner.home, ND_PRIVATE_CONTROL);
	struct nd_gauge gauge = {.options = options, .folder = folder, .started_at = nd_now()};

	if (options->command || !options->has_user_space)
		gauge.control = recorder.pid ? recorder.control.text : private.text;
	if (options->command && !start_command(self))
		return;
	if (!options->command)
		nd_log_info("recording; Ctrl-C ends it");
	while (!outcome->limit && !subject_has_ended(self)) {
		const enum event event = next_event(self, gauge.next_look);

		if (is_interruption(self, event) && !pass_signal(self))
			break;
		if (event == EVENT_DEADLINE)
			outcome->limit = nd_gauge_look(&gauge, nd_now());
	}
	nd_gauge_hide(&gauge);
	outcome->began = true;
	outcome->nanoseconds = nd_now() - gauge.started_at;
}

/* The command is the user's work: it runs to its end, whatever becomes of the recording. */
static void await_command(struct supervisor *self)
{
	reap(self);
	if (self->command.pid)
		nd_log_info("the command goes on unrecorded");
	for (; self->command.pid; reap(self))
		if (is_interruption(self, next_event(self, ND_NEVER)))
			pass_signal(self);
}

static void await_trace(struct supervisor *self)
{
	uint64_t deadline = nd_now() + GRACE_PERIOD;

	nd_owner_request_stop(&self->owner);
	while (self->reports_due) {
		enum event event = next_event(self, deadline);

		reap(self);
		if (event == EVENT_DEADLINE) {
			nd_log_info("still writing the trace; Ctrl-C abandons it");
			deadline = ND_NEVER;
		} else if (is_interruption(self, event) && self->command.pid) {
			pass_signal(self);
		} else if (is_interruption(self, event) && deadline == ND_NEVER) {
			nd_reject(&self->report.error, -EINTR, "interrupted");
			return;
		}
	}
}

static int choose_tasks(const struct supervisor *self, struct nd_error *err)
{
	const struct nd_record_options *options = self->options;
	struct nd_ftrace_settings *ftrace = &self->options->ftrace;

	ftrace->tasks = options->only_command ? ND_FTRACE_ONLY_PIDS : ND_FTRACE_HIDE_PIDS;
	ftrace->pids[0] = options->only_command ? self->command.pid : getpid();
	if (!options->only_command || options->command)
		return 0;
	if (options->pids.count > ND_MAX_FTRACE_PIDS)
		return nd_reject(err, -E2BIG, "--only-command takes up to %d processes",
				 ND_MAX_FTRACE_PIDS);
	memcpy(ftrace->pids, options->pids.items, options->pids.count * sizeof(pid_t));
	return 0;
}

static int begin(struct supervisor *self, const char *folder, struct nd_error *err)
{
	if (take_over_signals(self, err) < 0 ||
	    (self->options->command && nd_traced_prepare(&self->command, err) < 0) ||
	    choose_tasks(self, err) < 0 ||
	    nd_owner_start(&self->owner, self->options, folder, err) < 0)
		return err->code;
	self->children = list_children();
	prctl(PR_SET_CHILD_SUBREAPER, self->options->command != NULL);
	self->log.fd = self->owner.log;
	return 0;
}

int nd_supervise(struct nd_record_options *options, const char *folder, unsigned cpus,
		 nd_outcome_listener *listener, void *context)
{
	struct supervisor self = {.options = options,
				  .command = {.options = options, .cpus = cpus},
				  .signals = -1,
				  .reports_due = 2};
	struct nd_outcome outcome = {0};

	if (begin(&self, folder, &self.report.error) == 0) {
		if (await_session(&self))
			record(&self, folder, &outcome);
		if (!outcome.began)
			nd_traced_cancel(&self.command);
		await_trace(&self);
		/* An owner that is abandoned has yet to take its session out of the usual daemon.
		 */
		if (options->command || !self.reports_due)
			nd_owner_end(&self.owner);
		nd_daemon_log_relay(&self.log);
		nd_closep(&self.log.fd);
	} else {
		nd_traced_cancel(&self.command);
	}
	self.reports_due = 0;
	outcome.lost_events = self.report.lost_events;
	outcome.recorder = self.report.recorder;
	outcome.sudo = self.report.sudo;
	outcome.failed = self.log.consumer_failed || recording_failed(&self);
	listener(&outcome, recording_failed(&self) ? &self.report.error : NULL, context);
	await_command(&self);
	nd_closep(&self.signals);
	free(self.children.items);
	return self.status;
}
