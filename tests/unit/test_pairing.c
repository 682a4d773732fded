/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/pairing.h"

#include "common/cleanup.h"
#include "tests/unit/unit.h"

#define PAIRER ND_CLEANUP(nd_pairer_deinit) struct nd_pairer

static struct nd_late_pair last;
static unsigned count;

static void found(struct nd_pairer *pairer, const struct nd_late_pair *pair)
{
	last = *pair;
	count++;
}

static struct nd_pairer over(uint64_t limit)
{
	count = 0;
	return (struct nd_pairer){.over = limit, .found = found};
}

static void add(struct nd_pairer *pairer, enum nd_pairing_kind kind, uint64_t time, int64_t key)
{
	nd_pairer_add(pairer, (struct nd_pairing_event){time, key, .cpu = 3, .kind = kind});
}

static void events_are_paired_by_key_in_time_order(void **state)
{
	PAIRER pairer = over(10);

	add(&pairer, ND_PAIRING_TO, 30, -1);
	add(&pairer, ND_PAIRING_TO, 50, -1); /* the first has used its `from` */
	add(&pairer, ND_PAIRING_TO, 25, 2);
	add(&pairer, ND_PAIRING_FROM, 15, 2); /* at the limit, and not over it */
	nd_pairer_advance(&pairer, 15);
	add(&pairer, ND_PAIRING_FROM, 16, -1);
	add(&pairer, ND_PAIRING_FROM, 18, -1); /* it replaces the one before */
	nd_pairer_advance(&pairer, 29);
	assert_int_equal(count, 0);

	nd_pairer_advance(&pairer, 100);
	assert_int_equal(count, 1);
	assert_true(last.time == 30 && last.delay == 12 && last.key == -1 && last.cpu == 3);
	assert_int_equal(pairer.open_count + pairer.waiting_count, 0);
}

static void one_event_can_end_a_pair_and_begin_the_next(void **state)
{
	PAIRER pairer = over(10);

	for (uint64_t time = 1; time <= 64; time *= 4) {
		add(&pairer, ND_PAIRING_FROM, time, 0);
		add(&pairer, ND_PAIRING_TO, time, 0);
	}
	nd_pairer_advance(&pairer, 100);
	assert_int_equal(count, 2);
	assert_int_equal(last.delay, 48);
}

static void no_pair_ends_within_the_gap_of_another_cpu(void **state)
{
	PAIRER pairer = over(10);

	add(&pairer, ND_PAIRING_FROM, 1, 0);
	add(&pairer, ND_PAIRING_TO, 30, 0);
	add(&pairer, ND_PAIRING_GAP, 50, 0);
	add(&pairer, ND_PAIRING_FROM, 51, 0);
	add(&pairer, ND_PAIRING_TO, 70, 0);
	nd_pairer_advance(&pairer, 100);
	assert_int_equal(count, 1);
	assert_int_equal(last.time, 70);
}

static void no_pair_spans_a_gap(void **state)
{
	PAIRER pairer = over(10);

	add(&pairer, ND_PAIRING_FROM, 1, 0);
	add(&pairer, ND_PAIRING_TO, 50, 0);
	add(&pairer, ND_PAIRING_GAP, 50, 0);
	nd_pairer_advance(&pairer, 100);
	assert_int_equal(count, 0);
	assert_true(pairer.has_missed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_are_paired_by_key_in_time_order),
		cmocka_unit_test(one_event_can_end_a_pair_and_begin_the_next),
		cmocka_unit_test(no_pair_spans_a_gap),
		cmocka_unit_test(no_pair_ends_within_the_gap_of_another_cpu),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
