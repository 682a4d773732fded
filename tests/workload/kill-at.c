/* SPDX-License-Identifier: GPL-2.0-only */
/* Preloaded into numadrain, to kill an engine at a chosen step. A step is the moment before or
 * after a call on a socket. $KILL_AT names a file with a 32-bit count of the steps that are left,
 * which all engines share. While it is 0, nothing is counted. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int *steps_left;

__attribute__((constructor)) static void map_count(void)
{
	int fd = open(getenv("KILL_AT") ?: "", O_RDWR | O_CLOEXEC);

	if (fd < 0)
		abort();
	steps_left = mmap(NULL, sizeof(*steps_left), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
}

/* Keepers and holders have other names. */
static void step(void)
{
	char name[16] = "";
	int left = *steps_left;

	prctl(PR_GET_NAME, name);
	if (strcmp(name, "numadrain") != 0 && strncmp(name, "nd-", 3) != 0)
		return;
	while (left > 0 && !atomic_compare_exchange_weak(steps_left, &left, left - 1))
		continue;
	if (left == 1)
		kill(getpid(), SIGKILL);
}

static ssize_t stepped(long call, int socket, const void *data, size_t third, int fourth)
{
	step();

	ssize_t result = syscall(call, socket, data, third, fourth, NULL, 0);
	if (result >= 0)
		step();
	return result;
}

ssize_t send(int socket, const void *data, size_t size, int flags)
{
	return stepped(SYS_sendto, socket, data, size, flags);
}

ssize_t recv(int socket, void *data, size_t size, int flags)
{
	return stepped(SYS_recvfrom, socket, data, size, flags);
}

ssize_t sendmsg(int socket, const struct msghdr *message, int flags)
{
	return stepped(SYS_sendmsg, socket, message, (size_t)flags, 0);
}

ssize_t recvmsg(int socket, struct msghdr *message, int flags)
{
	return stepped(SYS_recvmsg, socket, message, (size_t)flags, 0);
}
