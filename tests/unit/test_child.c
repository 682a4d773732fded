/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/child.h"
#include "common/clock.h"
#include "common/units.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	NOBODY = 65534
};

static void lose_the_right_to_kill(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[2];

	syscall(SYS_capget, &header, sets);
	sets[0].effective &= ~CAP_TO_MASK(CAP_KILL);
	syscall(SYS_capset, &header, sets);
}

/* Returns once it is confined and has stopped itself. For root, it has become another user. */
static struct nd_child start_stuck_child(void)
{
	struct nd_child child;
	struct nd_error err;

	if (nd_child_fork(&child, &err) == 0) {
		if (geteuid() == 0 && setuid(NOBODY) < 0)
			_exit(1);
		nd_child_confine(child.lifeline, ND_SECOND, 0);
		raise(SIGSTOP);
		_exit(1);
	}
	waitpid(child.pid, NULL, WUNTRACED);
	return child;
}

static int status_of(pid_t pid)
{
	int status = 0;

	assert_true(waitpid(pid, &status, 0) > 0);
	return status;
}

static void time_runs_out_for_a_child_that_we_may_not_signal(void **state)
{
	pid_t parent = fork();

	if (parent == 0) {
		lose_the_right_to_kill();

		struct nd_child child = start_stuck_child();
		_exit(nd_child_wait(&child, nd_now() + ND_MILLISECOND) != -ETIMEDOUT);
	}
	assert_int_equal(status_of(parent), 0);
}

static void a_child_dies_with_its_parent(void **state)
{
	assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);

	pid_t parent = fork();
	if (parent == 0) {
		lose_the_right_to_kill();
		start_stuck_child();
		raise(SIGKILL);
	}
	status_of(parent);
	assert_int_equal(WTERMSIG(status_of(-1)), SIGKILL);
}

static void memory_is_limited(void **state)
{
	struct nd_child child;
	struct nd_error err;

	if (nd_child_fork(&child, &err) == 0) {
		nd_child_confine(child.lifeline, ND_SECOND, 4096);
		for (int taken = 0; taken < 8; taken++)
			if (mmap(NULL, 300 * ND_MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
				 0) == MAP_FAILED)
				_exit(taken);
		_exit(0);
	}
	assert_int_equal(WEXITSTATUS(nd_child_wait(&child, nd_now() + 60 * ND_SECOND)), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(time_runs_out_for_a_child_that_we_may_not_signal),
		cmocka_unit_test(a_child_dies_with_its_parent),
		cmocka_unit_test(memory_is_limited),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
