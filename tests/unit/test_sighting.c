/* SPDX-License-Identifier: GPL-2.0-only */
/* Pins what the kernel shows of threads that are not where a tracer's writer could be. */
#include "consumerd/sources/lttng/stall/sighting.h"
#include "tests/unit/unit.h"

#include <liburing.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	MAX_LOOKS = 60000
};

static int sleep_for_ever(void *unused)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;)
		pause();
	return 0;
}

/* As for a lock in the kernel, only a fatal signal ends this wait. */
static int wait_uninterruptibly(void *unused)
{
	static _Alignas(16) char stack[64 * 1024];

	return clone(sleep_for_ever, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL);
}

static void assert_comes_to(struct nd_thread_id id, enum nd_activity expected)
{
	for (unsigned look = 0; look < MAX_LOOKS; look++) {
		if (nd_sight_thread(id).activity == expected)
			return;
		usleep(1000);
	}
	fail_msg("thread %d stays in activity %d", id.thread, nd_sight_thread(id).activity);
}

static struct nd_thread_id start(int (*run)(void *))
{
	pid_t child = fork();

	assert_true(child >= 0);
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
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
	assert_int_equal(nd_sight_thread(id).activity, ND_THREAD_EXITED);
}

static void tells_an_uninterruptible_wait_from_a_sleep(void **state)
{
	struct nd_thread_id id = start(wait_uninterruptibly);

	assert_comes_to(id, ND_THREAD_HELD_IN_KERNEL);
	kill(id.process, SIGKILL);
	waitpid(id.process, NULL, 0);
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
		found +=
			nd_sight_thread((struct nd_thread_id){getpid(), after.items[i]}).activity ==
			ND_THREAD_OF_KERNEL;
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
		cmocka_unit_test(knows_a_thread_that_the_kernel_made),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
