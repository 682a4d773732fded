/* SPDX-License-Identifier: GPL-2.0-only */
/* Pins what the kernel shows of threads that are not where a tracer's writer could be. */
#include "consumerd/sources/lttng/stall/thread_state.h"
#include "tests/unit/unit.h"

#include <grp.h>
#include <liburing.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	MAX_LOOKS = 60000,
	NOBODY = 65534,
};

/* The parent may be killed before this runs, and an orphan would keep the test's output open. */
static void die_with(pid_t parent)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		kill(getpid(), SIGKILL);
}

static int sleep_for_ever(void *unused)
{
	for (;;)
		pause();
	return 0;
}

static int sleep_under(void *parent)
{
	die_with(*(pid_t *)parent);
	return sleep_for_ever(NULL);
}

/* As for a lock in the kernel, only a fatal signal ends this wait. */
static int wait_uninterruptibly(void *unused)
{
	static _Alignas(16) char stack[64 * 1024];
	pid_t self = getpid();

	return clone(sleep_under, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, &self);
}

static void assert_comes_to(struct nd_thread_id id, enum nd_activity expected)
{
	for (unsigned look = 0; look < MAX_LOOKS; look++) {
		if (nd_thread_state_read(id).activity == expected)
			return;
		usleep(1000);
	}
	fail_msg("thread %d stays in activity %d", id.thread, nd_thread_state_read(id).activity);
}

static struct nd_thread_id start(int (*run)(void *))
{
	pid_t self = getpid(), child = fork();

	assert_true(child >= 0);
	if (child == 0) {
		die_with(self);
		_exit(run(NULL));
	}
	return (struct nd_thread_id){child, child};
}

static void follows_a_sleeper_to_its_end(void **state)
{
	struct nd_thread_id id = start(sleep_for_ever);

	assert_comes_to(id, ND_THREAD_IN_SYSTEM_CALL);
	kill(id.process, SIGSTOP);
	assert_comes_to(id, ND_THREAD_STOPPED);
	kill(id.process, SIGKILL);
	assert_comes_to(id, ND_THREAD_EXITED);
	waitpid(id.process, NULL, 0);
	assert_int_equal(nd_thread_state_read(id).activity, ND_THREAD_EXITED);
}

static void tells_an_uninterruptible_wait_from_a_sleep(void **state)
{
	struct nd_thread_id id = start(wait_uninterruptibly);

	assert_comes_to(id, ND_THREAD_HELD_IN_KERNEL);
	kill(id.process, SIGKILL);
	waitpid(id.process, NULL, 0);
}

static void assert_child_comes_to(int (*run)(void *), enum nd_activity expected)
{
	struct nd_thread_id id = start(run);

	assert_comes_to(id, expected);
	kill(id.process, SIGKILL);
	waitpid(id.process, NULL, 0);
}

static const sigset_t no_signals;

static void pauses(int signal)
{
	pause();
}

static void suspends(int signal)
{
	sigsuspend(&no_signals);
}

static void polls(int signal)
{
	ppoll(NULL, 0, NULL, &no_signals);
}

static void selects(int signal)
{
	pselect(0, NULL, NULL, NULL, NULL, &no_signals);
}

static void returns(int signal)
{
}

static struct sigaction handling;

static int handle(void *unused)
{
	sigaction(SIGUSR1, &handling, NULL);
	return raise(SIGUSR1);
}

static int handle_then_suspend(void *unused)
{
	handle(NULL);
	return sigsuspend(&no_signals);
}

static int handle_in_many_groups(void *unused)
{
	static gid_t groups[1000];

	for (size_t i = 0; i < sizeof(groups) / sizeof(*groups); i++)
		groups[i] = 1000000 + i;
	setgroups(sizeof(groups) / sizeof(*groups), groups); /* without root, this tests no more */
	return handle(NULL);
}

static void finds_a_sleeping_handler(void **state)
{
	void (*const masking[])(int) = {suspends, polls, selects};

#if !defined(__x86_64__) || defined(__SANITIZE_THREAD__)
	skip();
#endif
	handling = (struct sigaction){.sa_handler = pauses};
	assert_child_comes_to(handle_in_many_groups, ND_THREAD_IN_HANDLER);
	handling.sa_flags = SA_RESETHAND;
	assert_child_comes_to(handle, ND_THREAD_IN_HANDLER);
	for (size_t i = 0; i < sizeof(masking) / sizeof(*masking); i++) {
		handling = (struct sigaction){.sa_handler = masking[i]};
		assert_child_comes_to(handle, ND_THREAD_IN_HANDLER);
	}
	handling = (struct sigaction){.sa_handler = returns};
	assert_child_comes_to(handle_then_suspend, ND_THREAD_IN_SYSTEM_CALL);
}

static void assert_looks_to_a_stranger(struct nd_thread_id id, enum nd_activity expected)
{
	bool became_stranger = seteuid(NOBODY) == 0;
	enum nd_activity seen = nd_thread_state_read(id).activity;

	assert_int_equal(seteuid(getuid()), 0);
	kill(id.process, SIGKILL);
	waitpid(id.process, NULL, 0);
	if (!became_stranger)
		skip();
	assert_int_equal(seen, expected);
}

static void tells_the_waits_of_a_closed_process_apart(void **state)
{
	struct nd_thread_id id = start(sleep_for_ever);

	assert_comes_to(id, ND_THREAD_IN_SYSTEM_CALL);
	assert_looks_to_a_stranger(id, ND_THREAD_ASLEEP_UNSEEN);
	id = start(wait_uninterruptibly);
	assert_comes_to(id, ND_THREAD_HELD_IN_KERNEL);
	assert_looks_to_a_stranger(id, ND_THREAD_HELD_IN_KERNEL);
}

static bool put_number(const char *folder, const char *name, int number)
{
	char path[128];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	FILE *file = fopen(path, "r+e");
	if (!file)
		return false;
	fprintf(file, "%d", number);
	return fclose(file) == 0;
}

static void sees_that_a_closed_process_is_frozen(void **state)
{
	bool is_hybrid = access("/sys/fs/cgroup/unified", F_OK) == 0;
	struct nd_thread_id id = start(sleep_for_ever);
	char group[64];

	snprintf(group, sizeof(group), "/sys/fs/cgroup/%snd-%d", is_hybrid ? "unified/" : "",
		 id.process);
	assert_comes_to(id, ND_THREAD_IN_SYSTEM_CALL);
	if (geteuid() != 0 || mkdir(group, 0755) < 0 || chmod(group, 0755) < 0 ||
	    !put_number(group, "cgroup.procs", id.process) ||
	    !put_number(group, "cgroup.freeze", 1)) {
		kill(id.process, SIGKILL);
		waitpid(id.process, NULL, 0);
		rmdir(group);
		skip();
	}
	assert_comes_to(id, ND_THREAD_FROZEN);
	assert_looks_to_a_stranger(id, ND_THREAD_FROZEN);
	rmdir(group);
}

static void knows_a_thread_that_the_kernel_made(void **state)
{
	struct nd_pids before = {0}, after = {0};
	struct io_uring ring;
	size_t found = 0;

	assert_int_equal(nd_proc_list_threads(getpid(), &before), 0);
	if (io_uring_queue_init(1, &ring, IORING_SETUP_SQPOLL) < 0) {
		free(before.items);
		skip();
	}
	assert_int_equal(nd_proc_list_threads(getpid(), &after), 0);
	for (size_t i = 0; i < after.count; i++)
		found += nd_thread_state_read((struct nd_thread_id){getpid(), after.items[i]})
				 .activity == ND_THREAD_OF_KERNEL;
	assert_int_equal(found, after.count - before.count);
	io_uring_queue_exit(&ring);
	free(before.items);
	free(after.items);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(follows_a_sleeper_to_its_end),
		cmocka_unit_test(tells_an_uninterruptible_wait_from_a_sleep),
		cmocka_unit_test(finds_a_sleeping_handler),
		cmocka_unit_test(tells_the_waits_of_a_closed_process_apart),
		cmocka_unit_test(sees_that_a_closed_process_is_frozen),
		cmocka_unit_test(knows_a_thread_that_the_kernel_made),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
