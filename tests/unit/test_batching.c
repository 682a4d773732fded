/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/batching.h"

#include "common/clock.h"
#include "common/macros.h"
#include "common/units.h"
#include "tests/unit/unit.h"

static struct nd_batching batching;
static uint64_t next, closed, now, delay;

/* Time passes, and packets are closed. Returns how many the stream then takes. */
static uint64_t wake(unsigned milliseconds, unsigned count)
{
	uint64_t before = next;

	now += milliseconds * ND_MILLISECOND;
	closed += count;
	while (next < closed && (delay = nd_batching_delay(&batching, next, closed, now)) == 0)
		next++;
	return next - before;
}

static void start(uint64_t packet_size, unsigned depth)
{
	nd_batching_init(&batching, packet_size, depth);
	next = closed = now = 0;
	assert_int_equal(wake(1000, 1), 1);
}

static uint64_t size_of_batch(unsigned interval)
{
	uint64_t taken;

	while ((taken = wake(interval, 1)) == 0)
		continue;
	return taken;
}

static void a_batch_fits_the_ring_and_the_pace(void **state)
{
	static const struct {
		uint64_t packet_size;
		unsigned depth, interval, batch;
	} cases[] = {
		{ND_MIB, 8, 3, 3},	{ND_MIB, 64, 1, 4},	 {ND_MIB / 2, 4, 1, 1},
		{4 * ND_MIB, 16, 1, 1}, {64 * ND_KIB, 64, 6, 4}, {ND_MIB, 8, 20, 1},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++) {
		start(cases[i].packet_size, cases[i].depth);
		for (int round = 0; round < 3; round++)
			assert_int_equal(size_of_batch(cases[i].interval), cases[i].batch);
	}
}

static void the_last_packets_of_a_burst_wait_20_ms_at_most(void **state)
{
	start(ND_MIB, 8);
	assert_int_equal(wake(3, 1) + wake(3, 1), 0);
	assert_int_equal(delay, 17 * ND_MILLISECOND);
	assert_int_equal(wake(17, 0), 2);
}

static void a_late_thread_stops_waiting_for_a_while(void **state)
{
	start(ND_MIB, 8);
	assert_int_equal(wake(6, 2), 2);
	for (int i = 0; i < 33; i++)
		assert_int_equal(wake(3, 1), 1);
	assert_int_equal(size_of_batch(3), 3);
}

static void a_full_ring_ends_the_wait(void **state)
{
	start(ND_MIB, 8);
	assert_int_equal(wake(3, 1), 0);
	nd_batching_note_trouble(&batching, now);
	assert_int_equal(wake(0, 0), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_batch_fits_the_ring_and_the_pace),
		cmocka_unit_test(the_last_packets_of_a_burst_wait_20_ms_at_most),
		cmocka_unit_test(a_late_thread_stops_waiting_for_a_while),
		cmocka_unit_test(a_full_ring_ends_the_wait),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
