/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/process.h"

#include "common/cleanup.h"
#include "common/text.h"
#include "consumerd/engine/placement/sysfs.h"
#include "consumerd/sources/lttng/ust/guard.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
	/* What the stock consumer gives itself as root. A stream costs five. */
	ROOT_DESCRIPTOR_LIMIT = 65535,
	/* The mmap threshold. Unless it is fixed, glibc raises it and keeps freed memory. */
	LARGE_ALLOCATION = 128 * 1024,
};

void nd_process_raise_descriptor_limit(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	rlim_t wanted = MAX(limit.rlim_max, ROOT_DESCRIPTOR_LIMIT);
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){wanted, wanted}) < 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

void nd_process_prepare_for_engine(void)
{
	nd_process_raise_descriptor_limit();
	mallopt(M_MMAP_THRESHOLD, LARGE_ALLOCATION);

	/* A failed write says the same as these, without ending the process. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	nd_guard_install();
}

int nd_process_take_over_signals(struct nd_error *err)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);

	int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return fd < 0 ? nd_fail(err, -errno, "taking over signals") : fd;
}

struct nd_signal nd_process_next_signal(int signal_fd)
{
	struct signalfd_siginfo signal;

	if (read(signal_fd, &signal, sizeof(signal)) < 0)
		return (struct nd_signal){0};
	return (struct nd_signal){(int)signal.ssi_signo,
				  signal.ssi_code == SI_QUEUE && signal.ssi_int
					  ? signal.ssi_int
					  : (pid_t)signal.ssi_pid};
}

void nd_process_pass_signal(pid_t process, struct nd_signal signal)
{
	if (process > 0) /* it is not in another PID namespace */
		sigqueue(process, signal.number, (union sigval){.sival_int = signal.sender});
}

bool nd_process_is_dying(pid_t process)
{
	ND_CLEANUP(nd_freep) char *status = nd_sysfs_read("/proc/%d/status", process);
	const char *pending = status ? strstr(status, "\nShdPnd:") : NULL;

	return pending && (strstr(status, "\nState:\tZ") ||
			   strtoull(pending + strlen("\nShdPnd:"), NULL, 16) >> (SIGKILL - 1) & 1);
}
