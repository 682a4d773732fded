/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/clock.h"
#include "common/macros.h"
#include "consumerd/engine/loop/timers.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

enum {
	TIMER_COUNT = 200,
	STEPS = 20000,
};

/* Each timer beside what a plain array says of it. */
static struct modelled_timer {
	struct nd_timer timer;
	uint64_t due;
} model[TIMER_COUNT];

static uint64_t earliest_in_model(void)
{
	uint64_t earliest = ND_NEVER;

	for (size_t i = 0; i < TIMER_COUNT; i++)
		earliest = MIN(earliest, model[i].due);
	return earliest;
}

static void expire(struct nd_timer *timer)
{
	struct modelled_timer *expired = ND_CONTAINER_OF(timer, struct modelled_timer, timer);

	assert_int_equal(expired->due, earliest_in_model());
	expired->due = ND_NEVER;
}

static void agrees_with_an_array(void **state)
{
	unsigned short seed[3] = {1, 2, 3};
	struct nd_timers timers = {0};
	uint64_t now = 0;

	for (size_t i = 0; i < TIMER_COUNT; i++)
		model[i] = (struct modelled_timer){.timer.expire = expire, .due = ND_NEVER};

	for (unsigned step = 0; step < STEPS; step++) {
		struct modelled_timer *chosen = &model[nrand48(seed) % TIMER_COUNT];
		long action = nrand48(seed) % 8;

		if (action == 0) {
			now += (uint64_t)nrand48(seed) % 50;
			nd_timers_expire(&timers, now);
			assert_true(earliest_in_model() > now);
		} else if (action < 3) {
			chosen->due = ND_NEVER;
			nd_timers_cancel(&timers, &chosen->timer);
		} else {
			chosen->due = now + (uint64_t)nrand48(seed) % 1000;
			nd_timers_set(&timers, &chosen->timer, chosen->due);
		}
		assert_int_equal(nd_timers_next(&timers), earliest_in_model());
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agrees_with_an_array),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
