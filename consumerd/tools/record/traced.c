/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/traced.h"

#include "common/cleanup.h"
#include "consumerd/sources/lttng/wire/dialect.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* A program waits this long for its rings, then runs untraced. The tracer's own 3 s is too short to
 * allocate them on a large or busy machine. */
#define REGISTER_TIMEOUT_MS "60000"

/* The tracer holds two descriptors for each CPU: at 512 CPUs, all of the usual limit. */
static void raise_descriptor_limit(unsigned cpus)
{
	rlim_t needed = 2 * (rlim_t)cpus;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || needed < limit.rlim_cur / 8)
		return;
	limit.rlim_cur = MIN(limit.rlim_cur + needed, limit.rlim_max);
	setrlimit(RLIMIT_NOFILE, &limit);
}

static bool set_up_tracing(const struct nd_traced *command)
{
	raise_descriptor_limit(command->cpus);
	/* From LTTng 2.14 the second keeps other daemons from seeing the command. */
	return setenv("LTTNG_HOME", command->home->path, 1) == 0 &&
	       (!nd_dialect->has_run_folder_variables ||
		setenv("LTTNG_UST_APP_PATH", nd_home_path(command->home, ND_HOME_RUN_FOLDER).text,
		       1) == 0) &&
	       setenv("LTTNG_UST_REGISTER_TIMEOUT", REGISTER_TIMEOUT_MS, 1) == 0;
}

static _Noreturn void become_command(const struct nd_traced *command, pid_t parent, int failure)
{
	/* `record` cannot forward a SIGKILL, so the kernel does. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	sigprocmask(SIG_SETMASK, &command->signal_mask, NULL);
	if (!command->home || set_up_tracing(command))
		execvp(command->argv[0], command->argv);

	int code = errno;
	TEMP_FAILURE_RETRY(write(failure, &code, sizeof(code)));
	_exit(EXIT_FAILURE);
}

int nd_traced_start(struct nd_traced *command, struct nd_error *err)
{
	pid_t self = getpid();
	int ends[2], code;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return nd_fail(err, -errno, "running '%s'", command->argv[0]);
	ND_CLEANUP(nd_closep) int failure = ends[0], its_end = ends[1];

	pid_t pid = fork();
	if (pid < 0)
		return nd_fail(err, -errno, "running '%s'", command->argv[0]);
	if (pid == 0)
		become_command(command, self, its_end);

	nd_closep(&its_end);
	if (TEMP_FAILURE_RETRY(read(failure, &code, sizeof(code))) == sizeof(code)) {
		waitpid(pid, NULL, 0);
		return nd_fail(err, -code, "running '%s'", command->argv[0]);
	}
	command->pid = pid;
	return 0;
}

void nd_traced_pass_signal(const struct nd_traced *command, const struct signalfd_siginfo *info)
{
	/* A terminal signals the whole foreground group, but sends SIGHUP only to the leader. */
	bool to_leader = info->ssi_signo == SIGHUP && getsid(0) == getpid();
	bool to_group = info->ssi_code == SI_KERNEL && !to_leader;

	if (!to_group || getpgid(command->pid) != getpgrp())
		kill(command->pid, (int)info->ssi_signo);
}

int nd_traced_reap(struct nd_traced *command)
{
	int status;

	if (waitpid(command->pid, &status, WNOHANG) != command->pid)
		return -1;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
