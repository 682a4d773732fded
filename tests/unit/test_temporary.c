/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cleanup.h"
#include "common/temporary.h"
#include "tests/unit/scratch.h"

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

struct owner {
	pid_t pid, cleaner;
	char path[1024];
};

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

/* In a process group of its own. Its cleaner becomes our child when it dies. */
static struct owner start_owner(void)
{
	struct owner owner = {0};
	int ends[2];

	assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
	assert_int_equal(pipe(ends), 0);
	if (fork() == 0) {
		struct nd_temporary temporary;
		struct nd_error err;

		setpgid(0, 0);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (nd_temporary_make(&temporary, scratch_format("%s/a 'b' $c", scratch_root()),
				      &err) < 0)
			_exit(1);
		owner = (struct owner){.pid = getpid(), .cleaner = temporary.cleaner};
		stpcpy(owner.path, temporary.path);
		if (write(ends[1], &owner, sizeof(owner)) > 0)
			pause();
		_exit(1);
	}
	close(ends[1]);
	assert_int_equal(read(ends[0], &owner, sizeof(owner)), sizeof(owner));
	close(ends[0]);
	assert_true(owner.cleaner > 0);
	scratch_write(scratch_format("%s/deep/file", owner.path), "text");
	return owner;
}

static void kill_owner(const struct owner *owner, bool with_cleaner)
{
	if (with_cleaner)
		kill(owner->cleaner, SIGKILL);
	killpg(owner->pid, SIGKILL);
	assert_int_equal(waitpid(owner->pid, NULL, 0), owner->pid);
	assert_int_equal(waitpid(owner->cleaner, NULL, 0), owner->cleaner);
}

static void run_again(void)
{
	ND_CLEANUP(nd_temporary_remove) struct nd_temporary temporary = {0};
	struct nd_error err;

	assert_int_equal(nd_temporary_make(&temporary, "a 'b' $c", &err), 0);
}

static int enter(void **state)
{
	int r = scratch_enter(state);

	scratch_folder("a 'b' $c");
	return r;
}

static void removal_leaves_no_folder_and_no_process(void **state)
{
	run_again();
	assert_int_equal(rmdir("a 'b' $c"), 0);
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void it_goes_when_its_owner_is_killed(void **state)
{
	struct owner owner = start_owner();

	scratch_write("kept/file", "text");
	assert_int_equal(symlink(scratch_format("%s/kept", scratch_root()),
				 scratch_format("%s/link", owner.path)),
			 0);
	kill_owner(&owner, false);
	assert_false(exists(owner.path));
	assert_true(exists("kept/file"));
}

static void the_next_run_sweeps_only_what_is_abandoned(void **state)
{
	struct owner dead = start_owner(), living = start_owner();

	kill_owner(&dead, true);
	assert_true(exists(dead.path));
	run_again();
	assert_false(exists(dead.path));
	assert_true(exists(scratch_format("%s/deep/file", living.path)));
	kill_owner(&living, false);
}

static void a_sweep_keeps_folders_that_only_look_like_ours(void **state)
{
	struct owner dead = start_owner();

	kill_owner(&dead, true);
	scratch_write("a 'b' $c/numadrain-traces/file", "text");
	scratch_write("a 'b' $c/numadrain-copied/file", "text");
	assert_int_equal(link(scratch_format("%s/" ND_TEMPORARY_MARK, dead.path),
			      "a 'b' $c/numadrain-copied/" ND_TEMPORARY_MARK),
			 0);
	assert_int_equal(rename(dead.path, "a 'b' $c/saved"), 0);
	assert_int_equal(symlink("saved", dead.path), 0);
	run_again();
	assert_true(exists("a 'b' $c/numadrain-traces/file"));
	assert_true(exists("a 'b' $c/numadrain-copied/file"));
	assert_true(exists("a 'b' $c/saved/deep/file"));
}

#define test(function) cmocka_unit_test_setup_teardown(function, enter, scratch_leave)

int main(void)
{
	const struct CMUnitTest tests[] = {
		test(removal_leaves_no_folder_and_no_process),
		test(it_goes_when_its_owner_is_killed),
		test(the_next_run_sweeps_only_what_is_abandoned),
		test(a_sweep_keeps_folders_that_only_look_like_ours),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
