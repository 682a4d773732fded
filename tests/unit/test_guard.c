/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/guard.h"
#include "tests/unit/unit.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns the wait status of a process that reads past the end of a file, beside a guarded one. */
static int read_past_the_end(bool of_the_ring, bool removed)
{
	int status;

	if (fork() == 0) {
		int ring = memfd_create("ring", 0), other = memfd_create("other", 0);
		volatile char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED,
					   of_the_ring ? ring : other, 0);
		struct nd_guarded_files files;

		setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
		signal(SIGBUS, SIG_DFL);
		nd_guard_install();
		nd_guard_add_files(&files, &ring, 1);
		if (removed)
			nd_guard_remove_files(&files);
		_exit(*page);
	}
	assert_true(wait(&status) > 0);
	return status;
}

static void a_truncated_ring_reads_as_zeros(void **state)
{
	assert_int_equal(read_past_the_end(true, false), 0);
}

static void any_other_bus_error_ends_the_process(void **state)
{
	assert_int_equal(WTERMSIG(read_past_the_end(false, false)), SIGBUS);
	assert_int_equal(WTERMSIG(read_past_the_end(true, true)), SIGBUS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_truncated_ring_reads_as_zeros),
		cmocka_unit_test(any_other_bus_error_ends_the_process),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
