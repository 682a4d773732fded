/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/reserve/reserve.h"

#include "common/log.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	PAGES = 1000,
	HOLDERS = 50,
};

static struct nd_reserve reserve;
static size_t page;

static int set_up(void **state)
{
	page = (size_t)getpagesize();

	const struct nd_plan_drain place = {.memory_node = ND_NO_NODE,
					    .reserve = {PAGES * page, .given = true}};
	return nd_reserve_init(&reserve, &place, 1, NULL, &(struct nd_error){0});
}

static int tear_down(void **state)
{
	nd_reserve_deinit(&reserve);
	return 0;
}

static uint64_t take_all_allowed(void)
{
	uint64_t account = 0;

	while (nd_reserve_take(&reserve, page, &account) != ND_NO_CHAIN)
		;
	return account / page;
}

static void a_greedy_taker_leaves_room_for_the_next(void **state)
{
	assert_int_equal(take_all_allowed(), 888); /* eight ninths */
	assert_int_equal(take_all_allowed(), 99);
	assert_int_equal(take_all_allowed(), 11);
	assert_true(reserve.used < reserve.size);
}

static void more_than_there_is_cannot_be_taken(void **state)
{
	uint64_t account = 0;

	assert_int_equal(nd_reserve_take(&reserve, reserve.size + 1, &account), ND_NO_CHAIN);
	assert_int_equal(nd_reserve_take(&reserve, SIZE_MAX, &account), ND_NO_CHAIN);
	assert_int_equal(account + reserve.used, 0);
}

/* Checks that the chain holds `mark`, if there is one, and fills it with `next`. */
static void remark(nd_chain chain, size_t size, int mark, int next)
{
	size_t offset = 0;

	for (size_t run_size; offset < size; offset += run_size) {
		uint8_t *run = nd_reserve_run(&reserve, chain, offset, &run_size);

		for (size_t i = 0; mark && i < run_size; i += page)
			assert_int_equal(run[i], mark);
		memset(run, next, run_size);
	}
	assert_int_equal(offset, size);
}

static void chains_of_any_size_never_overlap(void **state)
{
	struct {
		nd_chain chain;
		uint64_t account;
	} holders[HOLDERS] = {0};
	unsigned short seed[3] = {1};

	for (int round = 0; round < 2000; round++) {
		int index = (int)(nrand48(seed) % HOLDERS);
		nd_chain *chain = &holders[index].chain;
		uint64_t *account = &holders[index].account;

		if (*account > 0) {
			remark(*chain, *account, index + 1, 0);
			nd_reserve_give_back(&reserve, *chain, account);
			assert_int_equal(*account, 0);
		} else {
			*chain =
				nd_reserve_take(&reserve, (1 + nrand48(seed) % 80) * page, account);
			remark(*chain, *account, 0, index + 1);
		}
	}
	assert_uint_in_range(reserve.peak, reserve.size * 9 / 10, reserve.size);
}

/* Two streams park packets, each with a page that describes it, and store them in turn. */
static void a_long_backlog_keeps_its_runs_long(void **state)
{
	enum {
		PACKET_PAGES = 64,
		QUEUED = 6
	};
	nd_chain queues[2][QUEUED][2];
	uint64_t accounts[2] = {0};
	unsigned counts[2] = {0};
	unsigned short seed[3] = {1};

	for (int round = 0; round < 2000; round++) {
		int stream = (int)(nrand48(seed) % 2);
		nd_chain *chains = queues[stream][counts[stream] % QUEUED];
		size_t run_size;

		for (int i = 0; counts[stream] >= QUEUED && i < 2; i++)
			nd_reserve_give_back(&reserve, chains[i], &accounts[stream]);
		counts[stream]++;
		chains[0] = nd_reserve_take(&reserve, page, &accounts[stream]);
		chains[1] = nd_reserve_take(&reserve, PACKET_PAGES * page, &accounts[stream]);
		assert_int_not_equal(chains[1], ND_NO_CHAIN);
		nd_reserve_run(&reserve, chains[1], 0, &run_size);
		assert_uint_in_range(run_size, PACKET_PAGES * page / 2, PACKET_PAGES * page);
	}
}

/* A packet ends early when its next event does not fit, so large events make odd sizes. */
static void a_packet_just_short_of_full_is_one_run(void **state)
{
	for (size_t full = 32; full <= 256; full *= 2) {
		for (size_t pages = full; pages >= full - full / 17; pages--) {
			uint64_t account = 0;
			nd_chain chains[2];
			size_t run_size;

			for (int i = 0; i < 2; i++) {
				chains[i] = nd_reserve_take(&reserve, pages * page, &account);
				nd_reserve_run(&reserve, chains[i], 0, &run_size);
				assert_int_equal(run_size, pages * page);
			}
			assert_int_equal(reserve.used, 2 * pages * page);
			for (int i = 0; i < 2; i++)
				nd_reserve_give_back(&reserve, chains[i], &account);
		}
	}
}

static void the_pages_that_odd_sizes_leave_can_be_taken(void **state)
{
	uint64_t account = 0;

	while (nd_reserve_take(&reserve, 61 * page, &account) != ND_NO_CHAIN)
		;
	while (take_all_allowed() > 0)
		;
	assert_int_equal(reserve.used, reserve.size - page);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_greedy_taker_leaves_room_for_the_next, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(more_than_there_is_cannot_be_taken, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(chains_of_any_size_never_overlap, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_long_backlog_keeps_its_runs_long, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_packet_just_short_of_full_is_one_run, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(the_pages_that_odd_sizes_leave_can_be_taken, set_up,
						tear_down),
	};

	nd_log_set_level(LOG_CRIT);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
