/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/loop/priority.h"

#include "common/clock.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

#define STEP (10 * ND_MILLISECOND)

static struct nd_cpu_budget budget;

/* Returns the CPU time that it has had as a real-time thread. */
static uint64_t step(unsigned percent_if_real_time, unsigned percent_if_ordinary)
{
	bool real_time = !budget.is_spent;
	uint64_t used = STEP * (real_time ? percent_if_real_time : percent_if_ordinary) / 100;

	nd_cpu_budget_update(&budget, budget.time + STEP, budget.cpu_time + used);
	return real_time ? used : 0;
}

static int set_up(void **state)
{
	budget = (struct nd_cpu_budget){0};
	return 0;
}

static void a_thread_under_half_a_cpu_stays_real_time(void **state)
{
	for (int i = 0; i < 1000; i++) {
		step(i % 2 ? 0 : 98, 0);
		assert_false(budget.is_spent);
	}
}

static void idleness_earns_no_long_run(void **state)
{
	nd_cpu_budget_update(&budget, 3600 * ND_SECOND, 0);
	step(100, 100);
	step(100, 100);
	for (int i = 0; i < 1000; i++)
		assert_int_equal(step(100, 100), 0);
}

static void a_pause_earns_the_priority_back(void **state)
{
	for (int i = 0; i < 1000; i++)
		step(100, 100);
	step(0, 0);
	step(0, 0);
	assert_false(budget.is_spent);
}

/* However little the other programs leave it while it is ordinary. */
static void no_load_gets_over_half_a_cpu_in_real_time(void **state)
{
	unsigned short seed[3] = {1};

	for (unsigned ordinary = 0; ordinary <= 100; ordinary += 10) {
		uint64_t total = 0;

		for (int i = 0; i < 1000; i++)
			total += step(nrand48(seed) % 4 ? 100 : nrand48(seed) % 100, ordinary);
		assert_true(total <= 503 * STEP);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_thread_under_half_a_cpu_stays_real_time, set_up),
		cmocka_unit_test_setup(idleness_earns_no_long_run, set_up),
		cmocka_unit_test_setup(a_pause_earns_the_priority_back, set_up),
		cmocka_unit_test_setup(no_load_gets_over_half_a_cpu_in_real_time, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
