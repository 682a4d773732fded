/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/child.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
	/* libbabeltrace2 makes an object of each element of an array. */
	MEMORY_PER_BYTE = 256,
};

void nd_child_offer_to_oom_killer(pid_t process)
{
	char path[64] = "/proc/self/oom_score_adj";

	if (process > 0)
		snprintf(path, sizeof(path), "/proc/%d/oom_score_adj", process);
	ND_CLEANUP(nd_closep) int file = open(path, O_WRONLY | O_CLOEXEC);
	if (file >= 0)
		dprintf(file, "1000");
}

pid_t nd_child_fork(struct nd_child *child, struct nd_error *err)
{
	int ends[2];

	signal(SIGCHLD, SIG_DFL); /* ignoring it would discard the child's status */
	if (pipe2(ends, O_CLOEXEC) < 0)
		return nd_fail(err, -errno, "starting a process");

	ND_CLEANUP(nd_closep) int child_end = ends[0], parent_end = ends[1];
	child->pid = fork();
	if (child->pid < 0)
		return nd_fail(err, -errno, "starting a process");
	if (child->pid == 0)
		nd_child_offer_to_oom_killer(0);
	child->lifeline = nd_take_fd(child->pid == 0 ? &child_end : &parent_end);
	return child->pid;
}

static int target_fd(size_t index)
{
	return index == 0 ? STDOUT_FILENO : STDERR_FILENO + (int)index;
}

/* Goes through high-numbered copies, so that no dup2 overwrites a descriptor that is still needed.
 * Returns an errno. */
static int arrange_descriptors(posix_spawn_file_actions_t *actions, int lifeline, const int *given,
			       size_t count)
{
	int high = MAX(lifeline + 1, target_fd(count));
	int r = 0;

	for (size_t i = 0; i < count; i++)
		high = MAX(high, given[i] + 1);
	for (size_t i = 0; i < count; i++)
		r = r ?: posix_spawn_file_actions_adddup2(actions, given[i], high + (int)i);
	r = r ?: posix_spawn_file_actions_adddup2(actions, lifeline, STDIN_FILENO);
	for (size_t i = 0; i < count; i++)
		r = r ?: posix_spawn_file_actions_adddup2(actions, high + (int)i, target_fd(i));
	r = r ?: posix_spawn_file_actions_addopen(actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	return r ?: posix_spawn_file_actions_addclosefrom_np(actions, target_fd(count));
}

int nd_child_spawn_self(struct nd_child *child, const char *argument, const int *given,
			size_t count, struct nd_error *err)
{
	ND_CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
	char *arguments[] = {"numadrain", (char *)argument, NULL};
	int ends[2];

	posix_spawn_file_actions_init(&actions);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return nd_fail(err, -errno, "starting a process");

	ND_CLEANUP(nd_closep) int child_end = ends[0], parent_end = ends[1];
	int r = arrange_descriptors(&actions, child_end, given, count);
	r = r ?: posix_spawn(&child->pid, "/proc/self/exe", &actions, NULL, arguments, environ);
	if (r != 0)
		return nd_fail(err, -r, "starting a process");
	child->lifeline = nd_take_fd(&parent_end);
	return 0;
}

static void arm_lifeline(int lifeline)
{
	struct pollfd other_end = {.fd = lifeline};

	setpgid(0, 0);
	if (fcntl(lifeline, F_SETOWN, -getpid()) < 0 || fcntl(lifeline, F_SETSIG, SIGKILL) < 0 ||
	    fcntl(lifeline, F_SETFL, O_ASYNC) < 0 || fcntl(lifeline, F_SETFD, 0) < 0 ||
	    poll(&other_end, 1, 0) > 0)
		raise(SIGKILL);
}

static void lower_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0 && value < limit.rlim_cur)
		setrlimit(resource, &(struct rlimit){value, value});
}

static uint64_t address_space_in_use(void)
{
	ND_CLEANUP(nd_closep) int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	char pages[32] = "";

	if (file < 0 || read(file, pages, sizeof(pages) - 1) < 0)
		return 0;
	return strtoull(pages, NULL, 10) * (uint64_t)getpagesize();
}

void nd_child_confine(int lifeline, uint64_t time, uint64_t largest_packet)
{
	arm_lifeline(lifeline);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	lower_limit(RLIMIT_CORE, 0);
	lower_limit(RLIMIT_CPU, time / ND_SECOND + 2);
	lower_limit(RLIMIT_AS, address_space_in_use() + ND_GIB + largest_packet +
				       MEMORY_PER_BYTE * MIN(largest_packet, 8 * ND_MIB));
}

int nd_child_wait(struct nd_child *child, uint64_t deadline)
{
	struct pollfd other_end = {.fd = child->lifeline}; /* it closes as the child exits */
	int ended, status = 0;

	do {
		const struct timespec left = nd_time_until(deadline);

		ended = ppoll(&other_end, 1, &left, NULL);
	} while (ended < 0 && errno == EINTR);

	/* The child may have closed its lifeline. If it is already exiting, its status stands. */
	kill(child->pid, SIGKILL);
	nd_closep(&child->lifeline);
	TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
	return ended > 0 ? status : -ETIMEDOUT;
}
