/* SPDX-License-Identifier: GPL-2.0-only */
/* Joining and splitting pages must keep every event's time, and every loss at its place. */
#include "common/units.h"
#include "consumerd/sources/ftrace/record/batch.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

enum {
	PAGE = 4096,
	PAGES = 12,
	EVENT_SIZE = 12, /* a header and a number; 340 of them fill a page exactly */
	EVENTS_PER_PAGE = (PAGE - sizeof(struct nd_page)) / EVENT_SIZE,
};

struct history {
	uint64_t count, time;
	uint64_t times[PAGES * EVENTS_PER_PAGE], lost_before[PAGES * EVENTS_PER_PAGE];
};

static void make_page(struct nd_page *page, unsigned events, struct history *history)
{
	history->time += (uint64_t)lrand48() << lrand48() % 12;
	*page = (struct nd_page){history->time, (uint64_t)events * EVENT_SIZE};
	for (size_t i = 0; i < events; i++) {
		uint32_t delta = (uint32_t)lrand48() % (1U << ND_DELTA_BITS);
		uint32_t header = delta << ND_TYPE_BITS | sizeof(history->count) / 4;

		memcpy(mempcpy(page->records + i * EVENT_SIZE, &header, sizeof(header)),
		       &history->count, sizeof(history->count));
		history->times[history->count++] = history->time += delta;
	}
}

static void check(const struct nd_batch *batch, const struct history *history)
{
	uint64_t next = 0;

	for (size_t i = 0; i < batch->count; i++) {
		struct nd_ftrace_records records;
		struct nd_ftrace_record record;

		assert_true(nd_ftrace_records_init(&records, ND_THIS_MACHINE,
						   (uint8_t *)nd_batch_page(batch, i), PAGE, PAGE));
		for (uint64_t lost = records.lost; nd_ftrace_records_next(&records, &record) > 0;
		     lost = 0, next++) {
			assert_memory_equal(record.bytes, &next, sizeof(next));
			assert_int_equal(records.time, history->times[next]);
			assert_int_equal(lost, history->lost_before[next]);
		}
	}
	assert_int_equal(next, history->count);
}

static size_t absorb(const unsigned *events, const uint64_t *lost)
{
	static uint64_t memory[(PAGES + ND_BATCH_SPARE_PAGES) * PAGE / sizeof(uint64_t)];
	static struct history history;
	struct nd_batch batch = {.bytes = (uint8_t *)memory,
				 .page_size = PAGE,
				 .capacity = PAGES + ND_BATCH_SPARE_PAGES};

	history = (struct history){0};
	for (size_t done = 0, count; done < PAGES; done += count) {
		count = 1 + (size_t)lrand48() % (PAGES - done);
		for (size_t i = 0; i < count; i++) {
			history.lost_before[history.count] = lost[done + i];
			make_page(nd_batch_page(&batch, batch.count + i), events[done + i],
				  &history);
		}
		nd_batch_absorb(&batch, count, lost + done);
	}
	check(&batch, &history);
	return batch.count;
}

static void small_pages_become_one(void **state)
{
	const unsigned events[PAGES] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};

	assert_int_equal(absorb(events, (uint64_t[PAGES]){0}), 1);
}

static void any_mix_keeps_times_and_counts(void **state)
{
	for (long seed = 0; seed < 500; seed++) {
		unsigned events[PAGES];
		uint64_t lost[PAGES] = {0};

		srand48(seed);
		for (size_t i = 0; i < PAGES; i++)
			events[i] = lrand48() % 2 ? EVENTS_PER_PAGE
						  : 1 + (unsigned)lrand48() % EVENTS_PER_PAGE;
		for (size_t i = 0; i < ND_BATCH_SPARE_PAGES; i++)
			lost[lrand48() % PAGES] = lrand48() % 4 ? (uint64_t)lrand48() : UINT64_MAX;
		absorb(events, lost);
	}
}

static void a_gap_is_marked_on_the_first_event_after_it(void **state)
{
	static uint64_t memory[(3 + ND_BATCH_SPARE_PAGES) * PAGE / sizeof(uint64_t)];
	static struct history history;

	for (size_t first_after = 0; first_after < 30; first_after++) {
		struct nd_batch batch = {.bytes = (uint8_t *)memory,
					 .page_size = PAGE,
					 .capacity = 3 + ND_BATCH_SPARE_PAGES,
					 .has_gap = true};

		history = (struct history){0};
		for (size_t i = 0; i < 3; i++)
			make_page(nd_batch_page(&batch, i), 10, &history);
		history.lost_before[20] = 7;
		history.lost_before[first_after] = UINT64_MAX;
		batch.gap_time = history.times[first_after];
		nd_batch_absorb(&batch, 3, (uint64_t[]){0, 0, 7});
		check(&batch, &history);
	}
}

static void a_marked_page_begins_with_an_event(void **state)
{
	static uint64_t memory[(1 + ND_BATCH_SPARE_PAGES) * PAGE / sizeof(uint64_t)];
	static struct history history;
	struct nd_batch batch = {.bytes = (uint8_t *)memory,
				 .page_size = PAGE,
				 .capacity = 1 + ND_BATCH_SPARE_PAGES};
	struct nd_page *page = nd_batch_page(&batch, 0);
	const uint32_t pause[] = {5 << ND_TYPE_BITS | ND_TYPE_TIME_EXTEND, 0};

	make_page(page, 3, &history);
	memmove(page->records + sizeof(pause), page->records, page->commit);
	memcpy(page->records, pause, sizeof(pause));
	*page = (struct nd_page){page->time - 5, page->commit + sizeof(pause)};
	history.lost_before[0] = UINT64_MAX;
	nd_batch_absorb(&batch, 1, history.lost_before);
	check(&batch, &history);
	assert_int_equal(nd_page_length(page), 3 * EVENT_SIZE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(small_pages_become_one),
		cmocka_unit_test(any_mix_keeps_times_and_counts),
		cmocka_unit_test(a_gap_is_marked_on_the_first_event_after_it),
		cmocka_unit_test(a_marked_page_begins_with_an_event),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
