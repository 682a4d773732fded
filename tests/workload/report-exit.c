/* SPDX-License-Identifier: GPL-2.0-only */
/* Preloaded into lttng-sessiond, which reaps its consumer and throws the exit status away. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* The consumer must run as it does for users, and ASan refuses to be loaded second. */
__attribute__((constructor)) static void spare_children(void)
{
	unsetenv("LD_PRELOAD");
}

pid_t waitpid(pid_t pid, int *status, int options)
{
	int seen;
	pid_t child = wait4(pid, &seen, options, NULL);

	if (child <= 0)
		return child;
	dprintf(STDERR_FILENO, "reaped %d with wait status %d\n", child, seen);
	if (status)
		*status = seen;
	return child;
}
