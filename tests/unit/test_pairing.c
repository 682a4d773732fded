/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/trigger/pairing.h"

#include "common/cleanup.h"
#include "consumerd/sources/ftrace/trigger/histogram.h"
#include "tests/unit/unit.h"

#include <stdio.h>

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

static void a_cancel_ends_only_the_pair_of_its_key(void **state)
{
	PAIRER pairer = over(10);

	add(&pairer, ND_PAIRING_FROM, 1, 7);
	add(&pairer, ND_PAIRING_FROM, 2, 8);
	add(&pairer, ND_PAIRING_CANCEL, 20, 7);
	add(&pairer, ND_PAIRING_TO, 40, 8);
	add(&pairer, ND_PAIRING_TO, 50, 7);
	nd_pairer_advance(&pairer, 100);
	assert_int_equal(count, 1);
	assert_int_equal(last.key, 8);
}

static void events_that_come_after_their_turn_make_no_false_pair(void **state)
{
	PAIRER pairer = over(10);

	add(&pairer, ND_PAIRING_TO, 5, 7);
	add(&pairer, ND_PAIRING_FROM, 8, 8);
	nd_pairer_advance(&pairer, 10);
	add(&pairer, ND_PAIRING_FROM, 4, 7);
	add(&pairer, ND_PAIRING_TO, 6, 8);
	add(&pairer, ND_PAIRING_TO, 40, 8);
	add(&pairer, ND_PAIRING_TO, 50, 7);
	nd_pairer_advance(&pairer, 100);
	assert_int_equal(count, 1);
	assert_true(last.key == 8 && last.delay == 32);
}

static void assert_cancels(struct nd_trigger_end from, struct nd_trigger_end to, const char *wanted)
{
	struct nd_cancels cancels;
	char text[4096] = "";

	nd_cancels_init(&cancels, &(struct nd_trigger_settings){.from = from, .to = to});
	for (const struct nd_trigger_end *end = cancels.events;
	     end < cancels.events + cancels.count; end++)
		sprintf(strchr(text, '\0'), "%s.%s%s ", end->event, end->key, end->filter);
	assert_string_equal(text, wanted);
}

static void a_from_that_fails_the_filter_cancels_where_it_begins_anew(void **state)
{
	typedef struct nd_trigger_end end;
	const end entry = {"syscalls", "sys_enter_read", "common_pid", "fd == 3"};

	assert_cancels((end){"timer", "hrtimer_start", "hrtimer", "mode == 1"},
		       (end){"timer", "hrtimer_expire_entry", "hrtimer", ""},
		       "hrtimer_start.hrtimer!(mode == 1) ");
	assert_cancels(entry, (end){"syscalls", "sys_exit_read", "common_pid", "ret > 0"},
		       "task_newtask.pid sys_enter_read.common_pid!(fd == 3) ");
	assert_cancels(entry, (end){"syscalls", "sys_exit_write", "common_pid", "ret > 0"},
		       "task_newtask.pid ");
	assert_cancels((end){"irq", "softirq_entry", "vec", "CPU == 0"},
		       (end){"irq", "softirq_entry", "vec", "CPU == 0"}, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_are_paired_by_key_in_time_order),
		cmocka_unit_test(one_event_can_end_a_pair_and_begin_the_next),
		cmocka_unit_test(no_pair_spans_a_gap),
		cmocka_unit_test(a_cancel_ends_only_the_pair_of_its_key),
		cmocka_unit_test(events_that_come_after_their_turn_make_no_false_pair),
		cmocka_unit_test(a_from_that_fails_the_filter_cancels_where_it_begins_anew),
		cmocka_unit_test(no_pair_ends_within_the_gap_of_another_cpu),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
