/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/traced.h"

#include "common/cleanup.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static _Noreturn void become_command(const struct nd_traced *command, pid_t parent, int socket)
{
	char **argv = command->options->command;
	struct nd_surroundings surroundings;

	/* `record` cannot forward a SIGKILL, so the kernel does. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent ||
	    recv(socket, &surroundings, sizeof(surroundings), 0) != sizeof(surroundings))
		_exit(EXIT_FAILURE);
	sigprocmask(SIG_SETMASK, &command->signal_mask, NULL);
	if (nd_surroundings_enter(&surroundings, command))
		execvp(argv[0], argv);
	send(socket, &(int){errno}, sizeof(int), MSG_NOSIGNAL);
	_exit(EXIT_FAILURE);
}

int nd_traced_prepare(struct nd_traced *command, struct nd_error *err)
{
	const pid_t self = getpid();
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return nd_fail(err, -errno, "starting a process");
	ND_CLEANUP(nd_closep) int ours = ends[0], its = ends[1];

	const pid_t pid = fork();
	if (pid < 0)
		return nd_fail(err, -errno, "starting a process");
	if (pid == 0)
		become_command(command, self, its);
	command->pid = pid;
	command->socket = nd_take_fd(&ours);
	return 0;
}

int nd_traced_start(struct nd_traced *command, const struct nd_home *home,
		    const struct nd_recorder *recorder, struct nd_error *err)
{
	const struct nd_surroundings surroundings = {*home, *recorder};
	int code;

	send(command->socket, &surroundings, sizeof(surroundings), MSG_NOSIGNAL);
	if (TEMP_FAILURE_RETRY(recv(command->socket, &code, sizeof(code), 0)) == sizeof(code)) {
		nd_traced_cancel(command);
		return nd_fail(err, -code, "running '%s'", command->options->command[0]);
	}
	nd_closep(&command->socket);
	return 0;
}

void nd_traced_cancel(struct nd_traced *command)
{
	if (command->pid == 0)
		return;
	kill(command->pid, SIGKILL);
	waitpid(command->pid, NULL, 0);
	nd_closep(&command->socket);
	command->pid = 0;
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
	command->pid = 0;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
