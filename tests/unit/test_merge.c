/* SPDX-License-Identifier: GPL-2.0-only */
/* Merging the cursors of `cat` by time. */
#include "common/macros.h"
#include "consumerd/tools/trace/merge.h"
#include "tests/unit/unit.h"

struct counter {
	struct nd_cursor cursor;
	unsigned left; /* events; it idles without any if it is live */
	bool live, freed;
	unsigned short seed[3];
};

static enum nd_step step(struct nd_cursor *cursor)
{
	struct counter *counter = ND_CONTAINER_OF(cursor, struct counter, cursor);

	if (counter->left == 0)
		return counter->live ? ND_STEP_IDLE : ND_STEP_END;
	cursor->event.time += (uint64_t)nrand48(counter->seed) % 3;
	if (nrand48(counter->seed) % 4 == 0)
		return ND_STEP_PASSED;
	counter->left--;
	return ND_STEP_EVENT;
}

static void note_freed(struct nd_cursor *cursor)
{
	ND_CONTAINER_OF(cursor, struct counter, cursor)->freed = true;
}

/* Up to the first step that is idle, or the end. Ties must go by CPU. */
static unsigned count_in_order(struct nd_merge *merge)
{
	const struct nd_event *event;
	uint64_t last = 0;
	unsigned count = 0;

	for (enum nd_step r; (r = nd_merge_step(merge, UINT64_MAX, &event)) < ND_STEP_IDLE;) {
		if (r == ND_STEP_PASSED)
			continue;
		assert_true(event->time * 100 + event->cpu >= last);
		last = event->time * 100 + event->cpu;
		count++;
	}
	return count;
}

static void every_event_comes_once_and_in_order(void **state)
{
	struct counter counters[20];
	struct nd_merge merge = {0};
	unsigned total = 0;

	for (unsigned i = 0; i < ND_ARRAY_SIZE(counters); i++) {
		counters[i] =
			(struct counter){{step, note_freed, {.cpu = i}}, i * 7, .seed = {0, i}};
		total += counters[i].left;
		nd_merge_add(&merge, &counters[i].cursor);
	}
	assert_int_equal(count_in_order(&merge), total);
	for (size_t i = 0; i < ND_ARRAY_SIZE(counters); i++)
		assert_true(counters[i].freed);
	nd_merge_deinit(&merge);
}

static void an_idle_cursor_holds_others_back_until_its_time_moves(void **state)
{
	struct counter live = {{step, note_freed, {.time = 5}}, .live = true};
	struct counter file = {{step, note_freed, {.time = 10}}, .left = 3};
	struct nd_merge merge = {0};

	nd_merge_add(&merge, &live.cursor);
	nd_merge_add(&merge, &file.cursor);
	assert_int_equal(count_in_order(&merge), 0);
	live.cursor.event.time = 1000;
	assert_int_equal(count_in_order(&merge), 3);
	nd_merge_deinit(&merge);
	assert_true(live.freed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_event_comes_once_and_in_order),
		cmocka_unit_test(an_idle_cursor_holds_others_back_until_its_time_moves),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
