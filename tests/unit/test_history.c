/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/history.h"

#include "common/clock.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	PAGES = 1024,
	BUDGET = PAGES * 55 / 64,
	CEILING = PAGES * 15 / 16,
	SPAN = 100,
	MAX_PACKET_PAGES = 9,
};

static struct nd_reserve reserve;
static struct nd_histories node;
static struct nd_history busy, quiet;
static size_t page;

static int set_up(void **state)
{
	struct nd_error err;

	page = (size_t)getpagesize();

	const struct nd_plan_drain place = {.memory_node = ND_NO_NODE,
					    .reserve = {PAGES * page, .given = true}};
	if (nd_reserve_init(&reserve, &place, 1, NULL, &err) < 0 ||
	    nd_histories_init(&node, &reserve, 1, SPAN, 0, &err) < 0)
		return -1;
	nd_history_open(&busy, &node, 0);
	nd_history_open(&quiet, &node, 0);
	return 0;
}

static int tear_down(void **state)
{
	nd_history_close(&busy);
	nd_history_close(&quiet);

	bool leaked = reserve.used > 0 || node.used > 0;
	nd_histories_deinit(&node);
	nd_reserve_deinit(&reserve);
	return -leaked;
}

/* Its bytes are all its time. */
static bool keep(struct nd_history *history, uint64_t time, size_t pages, bool empty)
{
	uint8_t *bytes = malloc(pages * page);

	memset(bytes, (uint8_t)time, pages * page);

	const struct nd_packet packet = {.data = bytes,
					 .size = pages * page,
					 .facts = {.begin = time - 1, .end = time},
					 .empty = empty};
	bool kept = nd_history_keep(history, &packet, time);
	free(bytes);
	return kept;
}

static unsigned keep_many(struct nd_history *history, uint64_t time, unsigned count)
{
	unsigned kept = 0;

	while (count-- > 0)
		kept += keep(history, time, 1, false);
	return kept;
}

static uint64_t oldest_time(struct nd_history *history)
{
	return nd_history_next(history, NULL)->facts.end;
}

static void time_is_counted_from_a_streams_own_events(void **state)
{
	keep(&quiet, 1, 1, false);
	for (uint64_t time = 1; time <= 500; time++)
		keep(&busy, time, 1, false);
	assert_int_equal(oldest_time(&busy), 499 - SPAN);
	assert_int_equal(busy.forgotten_until, 498 - SPAN);

	keep(&quiet, 2, 1, false);
	keep(&quiet, 600, 1, false); /* a snapshot closed it, long after its events */
	keep(&quiet, 700, 1, true);
	keep(&quiet, 900, 1, true);
	assert_int_equal(oldest_time(&quiet), 1);
	assert_int_equal(quiet.empty_run, 2);
}

static void the_largest_history_gives_way(void **state)
{
	keep_many(&quiet, 1, 10);
	assert_int_equal(keep_many(&busy, 2, 3 * PAGES), 3 * PAGES);
	assert_int_equal(quiet.bytes / page, 10);
	assert_int_equal(busy.bytes / page, BUDGET - 10);

	keep_many(&quiet, 3, 3 * PAGES);
	assert_uint_in_range(quiet.bytes / page, BUDGET / 2 - 1, BUDGET / 2 + 1);
	assert_int_equal(node.used / page, BUDGET);
}

static void protected_history_stays_and_a_quiet_stream_still_finds_room(void **state)
{
	keep_many(&busy, 1, BUDGET);
	node.protected_at = 50;
	assert_int_equal(keep_many(&busy, 1000, PAGES), CEILING - BUDGET);
	assert_true(keep(&quiet, 1001, MAX_PACKET_PAGES, false));
	assert_int_equal(busy.forgotten_until, 0);

	const struct nd_history_note *note =
		cds_list_first_entry(&busy.notes, struct nd_history_note, link);
	assert_int_equal(note->loss.cause, ND_CAUSE_RESERVE_FULL);
	assert_int_equal(note->loss.count.packets, PAGES - (CEILING - BUDGET));

	node.protected_at = ND_NEVER;
	assert_true(keep(&busy, 1002, 1, false));
	assert_int_equal(oldest_time(&busy), 1000);
}

static unsigned keep_steadily(uint64_t from, uint64_t until)
{
	unsigned kept = 0;

	for (uint64_t time = from; time < until; time++)
		kept += keep(&busy, time, 1, false);
	return kept;
}

static void the_time_after_a_firing_takes_room_from_the_oldest_history(void **state)
{
	node.span = 10 * PAGES;
	node.after = 300;
	keep_steadily(1, 2000);
	node.protected_at = 2000;
	assert_int_equal(keep_steadily(2000, 3000), 301);
	assert_int_equal(oldest_time(&busy), 2301 - CEILING);
}

static void half_of_a_snapshot_is_from_before_its_firing(void **state)
{
	node.span = node.after = 10 * PAGES;
	keep_steadily(1, 2000);
	node.protected_at = 2000;
	keep_steadily(2000, 4000);
	assert_uint_in_range(2000 - oldest_time(&busy), CEILING / 2 - 1, CEILING / 2);
}

static void history_is_not_given_up_for_a_packet_that_cannot_fit(void **state)
{
	node.span = node.after = 10 * PAGES;
	keep_steadily(1, 500);
	node.protected_at = 500;
	reserve.allowed = 100 * page;
	assert_int_equal(keep_steadily(500, 600), 0);
	assert_int_equal(oldest_time(&busy), 1);
}

static void what_is_yet_to_be_written_stays(void **state)
{
	keep_many(&busy, 1, 5);
	keep_many(&busy, 2, 1);
	busy.pinned = cds_list_entry(busy.entries.prev, struct nd_history_entry, link);
	assert_int_equal(keep_many(&busy, 1000, 2 * PAGES), CEILING - 1);
	assert_int_equal(oldest_time(&busy), 2);
	busy.pinned = NULL;
}

static void check_bytes(struct nd_history *history)
{
	uint64_t total = 0, time = history->forgotten_until;

	for (struct nd_history_entry *entry = NULL; (entry = nd_history_next(history, entry));) {
		assert_true(entry->facts.end > time);
		time = entry->facts.end;
		total += entry->size;
		for (size_t at = 0; at < entry->size; at += page)
			assert_int_equal(*nd_reserve_run(&reserve, nd_history_chain(history, entry),
							 at, &(size_t){0}),
					 (uint8_t)time);
	}
	assert_int_equal(total, history->bytes);
}

static void random_packets_stay_whole_beside_parked_ones(void **state)
{
	unsigned seed = 7;
	uint64_t parked_bytes = 0;
	nd_chain parked = ND_NO_CHAIN;

	node.span = 400;
	for (uint64_t time = 1; time < 5000; time++) {
		assert_true(keep(rand_r(&seed) % 4 ? &busy : &quiet, time,
				 1 + (size_t)rand_r(&seed) % MAX_PACKET_PAGES, false));
		if (time % 50 > 0)
			continue;
		check_bytes(&busy);
		check_bytes(&quiet);
		assert_int_equal(node.used + parked_bytes, reserve.used);
		if (parked != ND_NO_CHAIN)
			nd_reserve_give_back(&reserve, parked, &parked_bytes);
		parked = nd_reserve_take(&reserve, (1 + (size_t)rand_r(&seed) % 220) * page,
					 &parked_bytes);
	}
	if (parked != ND_NO_CHAIN)
		nd_reserve_give_back(&reserve, parked, &parked_bytes);
}

#define history_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		history_test(time_is_counted_from_a_streams_own_events),
		history_test(the_largest_history_gives_way),
		history_test(protected_history_stays_and_a_quiet_stream_still_finds_room),
		history_test(the_time_after_a_firing_takes_room_from_the_oldest_history),
		history_test(half_of_a_snapshot_is_from_before_its_firing),
		history_test(history_is_not_given_up_for_a_packet_that_cannot_fit),
		history_test(what_is_yet_to_be_written_stays),
		history_test(random_packets_stay_whole_beside_parked_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
