/* SPDX-License-Identifier: GPL-2.0-only */
/* A stream, a sender and a collector, over connections that fail. */
#include "consumerd/net/sender/link.h"
#include "tests/unit/scratch.h"
#include "tests/unit/source.h"
#include "tests/unit/stepped/collecting.h"
#include "tests/unit/stepped/stepper.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>

static struct world {
	struct nd_sender *sender;
	struct nd_link *link;
	struct source source;
	struct nd_trace_chunk *chunk;
	bool unreachable, crowds_the_ring;
	unsigned dials;
	uint64_t largest_packet;
} world;

WRAP(void, nd_dial, (struct nd_dial * dial))
{
	struct nd_reply_reader welcome = {0};
	struct nd_error *err = &dial->error;

	world.dials++;
	if (world.unreachable) {
		nd_fail(err, -ECONNREFUSED, "connecting");
		return;
	}

	int socket = collecting_connect();
	assert_int_equal(write(socket, &dial->hello, sizeof(dial->hello)), sizeof(dial->hello));
	assert_int_equal(nd_transport_new(&dial->transport, socket, dial->tls, "", err), 0);
	stepper_settle();
	if (nd_read_reply(dial->transport, &welcome, err) != 1) {
		nd_disconnect(dial->transport);
		dial->transport = NULL;
		nd_reject(err, -ETIME, "it does not answer");
	}
	dial->version = (unsigned)welcome.reply.value;
	dial->interface = dial->own_interface;
}

static void start_sender(const char *spool_limit)
{
	struct nd_engine *engine = stepper_start_engine(scratch_format(
		"relay: {to: '127.0.0.1:1', name: host, spool: {path: spool, limit: %s}}",
		spool_limit));
	const struct nd_chunk_request chunk = {.chunk = {.name = "", .domain = "ust"},
					       .directory = open(".", O_RDONLY)};
	const struct nd_sink_request request = {.directory = "",
						.name = "chan_0",
						.drain = nd_engine_drain_of(engine, 0),
						.content = ND_CONTENT_INDEXED_PACKETS,
						.packet_size = world.largest_packet};
	struct nd_sink *sink;
	struct nd_error err;

	assert_int_equal(nd_sender_new(&world.sender, engine, "", &err), 0);
	assert_int_equal(nd_sender_start(world.sender, false, &err), 0);
	assert_int_equal(nd_sender_chunk_new(&world.sender->output, &chunk, &world.chunk, &err), 0);
	assert_int_equal(world.chunk->ops->make_sink(world.chunk, &request, &sink, &err), 0);
	assert_int_equal(source_init(&world.source, nd_drain_home(request.drain), &err), 0);
	world.source.overwrites = true;
	world.link = nd_sender_link_for(world.sender, world.sender->destinations.ranked, &request);
	nd_stream_start(&world.source.stream, sink);
	stepper_settle();
}

static void offer(unsigned packets)
{
	world.source.offered += packets;
	nd_stream_wake(&world.source.stream);
}

static uint64_t stored(void)
{
	return world.source.stream.tally.stored_packets;
}

static uint64_t given_up(void)
{
	return world.source.stream.tally.lost[ND_CAUSE_RELAY_FAILED].packets;
}

static void freeze_collector(void)
{
	stepper_freeze(nd_drain_loop(collector->engine->drains[0]));
}

static void check_collected(unsigned first)
{
	source_make_packets();
	assert_true(source_is_in_file(collecting_find("chan_0"), first, world.source.offered));
	assert_int_equal(collecting_missed_packets(), first);
}

static int set_up(void **state)
{
	world = (struct world){0};
	source_make_packets();
	if (stepper_enter(state) < 0)
		return -1;
	collecting_start();
	return 0;
}

static void note_finished(struct nd_task *task)
{
	world.chunk = NULL;
}

static int tear_down(void **state)
{
	struct nd_task finished = {.run = note_finished};

	world.unreachable = false;
	nd_stream_end(&world.source.stream);
	world.chunk->ops->close(world.chunk, (struct nd_chunk_end){.time = 1}, stepper_home,
				&finished);
	stepper_pass(3 * ND_SECOND);
	assert_true(world.source.finished && !world.chunk);
	nd_stream_deinit(&world.source.stream);
	world.unreachable = true;
	collecting_stop();
	stepper_release();
	nd_sender_stop(world.sender);
	return stepper_leave(state);
}

static void a_packet_counts_as_stored_only_once_it_is_acknowledged(void **state)
{
	start_sender("1MiB");
	freeze_collector();
	offer(6);
	stepper_pass(ND_SECOND);
	assert_int_equal(world.source.released, 6); /* to the ring, as they are parked */
	assert_int_equal(stored(), 0);

	stepper_freeze(NULL);
	stepper_pass(100 * ND_MILLISECOND);
	assert_int_equal(stored(), 6);
	check_collected(0);
}

static void start_sender_from_ring(const char *spool_limit)
{
	start_sender(spool_limit);
	world.source.stream.packets_may_stay = true;
}

static void a_packet_stays_in_its_ring_until_it_is_acknowledged(void **state)
{
	start_sender_from_ring("0");
	freeze_collector();
	offer(SOURCE_DEPTH);
	stepper_pass(50 * ND_MILLISECOND);
	assert_int_equal(world.source.released, 0);

	stepper_freeze(NULL);
	stepper_pass(100 * ND_MILLISECOND);
	assert_int_equal(world.source.released, SOURCE_DEPTH);
	assert_int_equal(world.source.stream.tally.parked_bytes, 0);
	check_collected(0);
}

static void a_packet_that_has_waited_100_ms_makes_room(void **state)
{
	start_sender_from_ring("0");
	freeze_collector();
	offer(1);
	stepper_pass(99 * ND_MILLISECOND);
	assert_int_equal(world.source.released, 0);
	stepper_pass(2 * ND_MILLISECOND);
	assert_int_equal(world.source.released, 1);
	stepper_freeze(NULL);
}

static void a_small_packet_does_not_stay_ahead_of_one_that_must_be_parked(void **state)
{
	world.largest_packet = 2 * ND_TX_MAX_COPY;
	start_sender_from_ring("0");
	freeze_collector();
	offer(1);
	stepper_settle();
	assert_int_equal(world.source.released, 1);
	stepper_freeze(NULL);
}

static void a_link_that_cannot_run_does_not_hold_a_crowded_ring(void **state)
{
	start_sender_from_ring("0");
	stepper_freeze(world.link->loop);
	offer(SOURCE_MAX_PACKETS);
	stepper_pass(50 * ND_MILLISECOND);
	assert_int_equal(world.source.released, SOURCE_MAX_PACKETS);

	stepper_freeze(NULL);
	stepper_pass(100 * ND_MILLISECOND);
	check_collected(0);
}

/* The drain thread runs after the link has begun its copy. */
WRAP(void *, memcpy, (void *to, const void *from, size_t size))
{
	if (from == source_packet_bytes(0) && world.crowds_the_ring) {
		world.crowds_the_ring = false;
		stepper_freeze(world.link->loop);
		offer(SOURCE_DEPTH);
		stepper_pass(10 * ND_MILLISECOND);
		stepper_freeze(NULL);
	}
	return REAL(memcpy)(to, from, size);
}

static void a_packet_that_is_overwritten_while_the_link_reads_it_arrives_unchanged(void **state)
{
	start_sender_from_ring("0");
	world.crowds_the_ring = true;
	offer(1);
	stepper_pass(100 * ND_MILLISECOND);
	assert_int_equal(stored(), SOURCE_DEPTH + 1);
	check_collected(0);
}

static void packets_in_the_ring_go_to_the_spool_too(void **state)
{
	world.unreachable = true;
	start_sender_from_ring("1MiB");
	offer(SOURCE_DEPTH);
	nd_stream_request_flush(&world.source.stream);
	stepper_pass(50 * ND_MILLISECOND);
	assert_int_equal(world.source.released, SOURCE_DEPTH);
	assert_int_equal(world.source.stream.tally.parked_bytes, 0);

	world.unreachable = false;
	stepper_pass(3 * ND_SECOND);
	check_collected(0);
}

static void a_silent_collector_is_left_after_6_seconds_and_nothing_is_stored_twice(void **state)
{
	start_sender("0");
	freeze_collector();
	offer(6);
	stepper_pass(5900 * ND_MILLISECOND);
	assert_non_null(world.link->connection);
	stepper_pass(300 * ND_MILLISECOND);
	assert_null(world.link->connection);

	stepper_freeze(NULL);
	stepper_pass(3 * ND_SECOND);
	assert_int_equal(stored(), 6);
	check_collected(0);
}

static void an_idle_connection_lasts(void **state)
{
	start_sender("0");
	stepper_pass(25 * ND_SECOND);
	assert_int_equal(world.dials, 1);
	assert_int_equal(collector->connection_count, 1);
}

static void dialling_slows_to_once_in_2_or_3_seconds(void **state)
{
	world.unreachable = true;
	start_sender("0");
	stepper_pass(6 * ND_SECOND);
	assert_uint_in_range(world.dials, 6, 9);
	world.dials = 0;
	stepper_pass(12 * ND_SECOND);
	assert_uint_in_range(world.dials, 4, 6);
}

static void an_outage_goes_to_the_spool_and_arrives_in_order(void **state)
{
	world.unreachable = true;
	start_sender("1MiB");
	offer(6);
	stepper_pass(400 * ND_MILLISECOND);
	assert_int_equal(stored(), 0);
	stepper_pass(300 * ND_MILLISECOND);
	assert_int_equal(stored(), 6);
	assert_true(world.sender->spool.used > 0);

	world.unreachable = false;
	offer(4);
	stepper_pass(3 * ND_SECOND);
	assert_int_equal(world.sender->spool.used, 0);
	check_collected(0);
}

static void only_a_deadline_gives_packets_up_and_the_collector_counts_them(void **state)
{
	world.unreachable = true;
	start_sender("0");
	offer(6);
	stepper_pass(15 * ND_SECOND);
	nd_stream_request_flush(&world.source.stream);
	nd_stream_set_deadline(&world.source.stream);
	stepper_pass(ND_GIVE_UP_TIMEOUT - 100 * ND_MILLISECOND);
	assert_int_equal(given_up(), 0);
	stepper_pass(300 * ND_MILLISECOND);
	assert_int_equal(given_up(), 6);

	world.unreachable = false;
	nd_stream_lift_deadline(&world.source.stream);
	offer(2);
	stepper_pass(4 * ND_SECOND);
	check_collected(6);
}

static void a_deadline_waits_for_a_collector_that_is_only_frozen(void **state)
{
	start_sender("0");
	freeze_collector();
	offer(6);
	nd_stream_request_flush(&world.source.stream);
	nd_stream_set_deadline(&world.source.stream);
	stepper_pass(2 * ND_GIVE_UP_TIMEOUT);
	stepper_freeze(NULL);
	stepper_pass(4 * ND_SECOND);
	assert_int_equal(given_up(), 0);
	check_collected(0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			a_packet_counts_as_stored_only_once_it_is_acknowledged, set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			a_silent_collector_is_left_after_6_seconds_and_nothing_is_stored_twice,
			set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_packet_stays_in_its_ring_until_it_is_acknowledged,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_link_that_cannot_run_does_not_hold_a_crowded_ring,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			a_packet_that_is_overwritten_while_the_link_reads_it_arrives_unchanged,
			set_up, tear_down),
		cmocka_unit_test_setup_teardown(packets_in_the_ring_go_to_the_spool_too, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(
			a_small_packet_does_not_stay_ahead_of_one_that_must_be_parked, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(a_packet_that_has_waited_100_ms_makes_room, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(an_idle_connection_lasts, set_up, tear_down),
		cmocka_unit_test_setup_teardown(dialling_slows_to_once_in_2_or_3_seconds, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(an_outage_goes_to_the_spool_and_arrives_in_order,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			only_a_deadline_gives_packets_up_and_the_collector_counts_them, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(
			a_deadline_waits_for_a_collector_that_is_only_frozen, set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
