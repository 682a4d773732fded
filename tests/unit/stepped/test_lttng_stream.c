/* SPDX-License-Identifier: GPL-2.0-only */
/* A CPU's stream and its stall watch, on a made-up ring whose writers the test plays. */
#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/stall/repair_ops.h"
#include "consumerd/sources/lttng/stall/writer_check.h"
#include "consumerd/sources/lttng/stream/data_stream.h"
#include "tests/unit/stepped/stepper.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#define PACKET ((uint64_t)getpagesize())
#define NO_WRITER UINT64_MAX

struct counting_sink {
	struct nd_sink sink;
	unsigned packets, empty_packets;
	uint64_t last_discarded;
	struct nd_loss_count lost[ND_CAUSE_COUNT];
	bool closed;
};

static struct world {
	struct nd_channels channels;
	struct nd_channel channel;
	struct nd_lttng_stream *stream;
	struct counting_sink sinks[2];
	bool ended;

	struct nd_ring ring;
	struct nd_ring_positions positions;
	uint64_t discarded;
	uint64_t stuck_at; /* the packet that a writer is in */
	bool has_events[64];

	struct nd_timer *check; /* the open writer check's `notify` */
	bool vacated;
} world;

/* The ring */

static int sample(struct nd_ring *ring, struct nd_ring_positions *positions, struct nd_error *err)
{
	*positions = world.positions;
	return 0;
}

static int flush(struct nd_ring *ring, bool even_if_empty, struct nd_error *err)
{
	world.positions.produced = ND_ROUND_UP(world.positions.produced + even_if_empty, PACKET);
	return 0;
}

static enum nd_hold hold(struct nd_ring *ring, struct nd_packet *packet, struct nd_error *err)
{
	uint64_t number = packet->position / PACKET;

	if (packet->position == world.stuck_at)
		return ND_HOLD_UNFINISHED;
	packet->size = PACKET;
	packet->facts = (struct nd_packet_facts){
		.content_bits = world.has_events[number] ? 8 * PACKET : 0,
		.begin = 10 * number + 1,
		.end = 10 * number + 9,
		.discarded = world.discarded,
		.sequence = number,
	};
	return ND_HOLD_TAKEN;
}

static int release(struct nd_ring *ring, const struct nd_packet *packet, bool consume,
		   struct nd_error *err)
{
	if (consume)
		world.positions.consumed = packet->position + PACKET;
	return 0;
}

static int skip_to(struct nd_ring *ring, uint64_t position, struct nd_error *err)
{
	world.positions.consumed = position;
	return 0;
}

static bool hides_loss(struct nd_ring *ring, uint64_t told)
{
	return world.discarded > told;
}

static int read_clock(struct nd_ring *ring, struct nd_ring_clock *now, struct nd_error *err)
{
	*now = (struct nd_ring_clock){.time = 10 * (world.positions.produced / PACKET) + 5};
	return 0;
}

static void free_ring(struct nd_ring *ring)
{
	close(ring->wait_fd);
}

static void acknowledge(struct nd_ring *ring)
{
	eventfd_read(ring->wait_fd, &(eventfd_t){0});
}

static bool find(struct nd_ring *ring, uint64_t position, struct nd_unfinished *found)
{
	*found = (struct nd_unfinished){.position = world.stuck_at,
					.closed = world.stuck_at + PACKET <=
						  world.positions.produced};
	return world.stuck_at != NO_WRITER && world.stuck_at >= position;
}

/* The writer is in its packet's first event. */
static bool copy(struct nd_ring *ring, const struct nd_unfinished *packet,
		 struct nd_packet_copy *copy)
{
	const struct nd_packet_header header = {.magic = ND_PACKET_MAGIC,
						.sequence = packet->position / PACKET};

	memcpy(copy->bytes, &header, sizeof(header));
	copy->used = copy->whole = sizeof(header);
	return true;
}

static bool repair(struct nd_ring *ring, const struct nd_unfinished *packet,
		   const struct nd_packet_header *header)
{
	assert_true(world.vacated);
	world.stuck_at = NO_WRITER;
	return true;
}

/* What /proc would say */

WRAP(struct nd_writer_check *, nd_writer_check_open,
     (struct nd_stall_workers * workers, const struct nd_ring *ring, uid_t writers,
      struct nd_loop *home, struct nd_timer *notify))
{
	world.check = notify;
	return (struct nd_writer_check *)&world.check;
}

WRAP(bool, nd_writer_check_found_vacated, (const struct nd_writer_check *check))
{
	return world.vacated;
}

WRAP(const char *, nd_writer_check_obstacle, (const struct nd_writer_check *check))
{
	return "";
}

WRAP(void, nd_writer_check_close, (struct nd_writer_check * check))
{
	if (check)
		world.check = NULL;
}

/* The sinks */

static struct counting_sink *counts_of(struct nd_sink *sink)
{
	return ND_CONTAINER_OF(sink, struct counting_sink, sink);
}

static void ignore(struct nd_sink *sink)
{
}

static void queue(struct nd_sink *sink, struct nd_packet *packet)
{
	counts_of(sink)->packets += !packet->empty;
	counts_of(sink)->empty_packets += packet->empty;
	counts_of(sink)->last_discarded = packet->facts.discarded;
	nd_packet_stored(packet);
}

static void record_loss(struct nd_sink *sink, const struct nd_loss *loss)
{
	counts_of(sink)->lost[loss->cause].events += loss->count.events;
	counts_of(sink)->lost[loss->cause].packets += loss->count.packets;
}

static bool settled(const struct nd_sink *sink)
{
	return true;
}

static void close_sink(struct nd_sink *sink)
{
	counts_of(sink)->closed = true;
	nd_sink_closed(sink, true);
}

/* Control, and the writers */

static void flowed(struct nd_flow *flow)
{
}

static void note_end(struct nd_task *task)
{
	world.ended = true;
}

static void start_stream(void)
{
	const struct nd_lttng_stream_place place = {.drain = world.channels.engine->drains[0],
						    .monitored = true,
						    .directory = "ust",
						    .name = "chan_0"};
	struct nd_error err;

	assert_int_equal(nd_data_stream_new(&world.stream, &place, &world.ring,
					    &world.channel.settings, &world.channel.flow, &err),
			 0);
	world.stream->control = stepper_home;
	world.stream->channel = &world.channel;
	world.stream->ended.run = note_end;
	assert_int_equal(world.stream->ops->start(world.stream, &world.sinks[0].sink, &err), 0);
	stepper_settle();
}

/* Fills that many packets, and leaves an event in the next. */
static void emit(unsigned packets)
{
	uint64_t first = world.positions.produced / PACKET;

	memset(world.has_events + first, true, packets + 1);
	world.positions.produced = (first + packets) * PACKET + PACKET / 2;
	if (packets > 0)
		eventfd_write(world.ring.wait_fd, 1);
	stepper_settle();
}

static bool is_pending(void)
{
	world.stream->ops->pending(world.stream);
	stepper_settle();
	return world.stream->ops->pending(world.stream);
}

static uint64_t incidents(enum nd_incident_kind kind)
{
	return world.stream->base.tally.incidents[kind];
}

static int set_up(void **state)
{
	static const struct nd_ring_ops ring = {sample,	    flush,     hold,
						release,    skip_to,   hides_loss,
						read_clock, free_ring, .acknowledge = acknowledge};
	static const struct nd_repair_ops repair_ops = {find, copy, repair};
	static const struct nd_sink_ops sink = {.start = ignore,
						.queue = queue,
						.commit = ignore,
						.record_loss = record_loss,
						.settled = settled,
						.close = close_sink};

	if (stepper_enter(state) < 0)
		return -1;
	world = (struct world){
		.channels = {.engine = stepper_start_engine(""), .daemon_socket = -1},
		.channel = {.channels = &world.channels, .settings.directory = "ust/uid/0"},
		.sinks = {{.sink.ops = &sink}, {.sink.ops = &sink}},
		.ring = {&ring, NULL, PACKET, sizeof(struct nd_packet_header), 4, 4, 3,
			 .repair_ops = &repair_ops, .wait_fd = eventfd(0, EFD_NONBLOCK)},
		.stuck_at = NO_WRITER,
	};
	nd_flow_init(&world.channel.flow, stepper_home, flowed);
	return 0;
}

static int tear_down(void **state)
{
	world.stream->ops->finish(world.stream);
	stepper_pass(2 * ND_SECOND);
	assert_true(world.ended);
	assert_null(world.check);
	world.stream->ops->free(world.stream);
	nd_flow_deinit(&world.channel.flow);
	return stepper_leave(state);
}

static void a_stop_stores_the_open_packet_and_stamps_no_other(void **state)
{
	start_stream();
	emit(2);
	assert_int_equal(world.sinks[0].packets, 2);
	nd_data_stream_quiesce(world.stream);
	nd_data_stream_quiesce(world.stream);
	assert_false(is_pending());
	world.stream->ops->finish(world.stream);
	stepper_settle();
	assert_int_equal(world.sinks[0].packets, 3);
	assert_int_equal(world.sinks[0].empty_packets, 0);
	assert_true(world.sinks[0].closed && !world.sinks[0].sink.cut);
}

static void an_end_while_tracing_is_a_cut(void **state)
{
	start_stream();
	nd_data_stream_quiesce(world.stream);
	nd_data_stream_resume(world.stream);
	emit(1);
	world.stream->ops->finish(world.stream);
	stepper_settle();
	assert_int_equal(world.sinks[0].packets, 2);
	assert_true(world.sinks[0].closed && world.sinks[0].sink.cut);
}

static void a_rotation_divides_the_packets_at_its_position(void **state)
{
	struct nd_rotation *rotation = calloc(1, sizeof(*rotation));

	start_stream();
	emit(1);
	rotation->sink = &world.sinks[1].sink;
	world.stream->ops->rotate(world.stream, rotation);
	emit(3);
	assert_int_equal(world.sinks[0].packets, 2);
	assert_true(world.sinks[0].closed && !world.sinks[0].sink.cut);
	assert_int_equal(world.sinks[1].empty_packets, 1); /* which dates the chunk */
	assert_int_equal(world.sinks[1].packets, 3);
}

static void events_discarded_after_the_last_packet_get_one_more(void **state)
{
	start_stream();
	emit(1);
	nd_data_stream_quiesce(world.stream);
	stepper_settle();
	nd_data_stream_resume(world.stream);
	world.discarded = 7;
	assert_false(is_pending());
	assert_int_equal(world.sinks[0].empty_packets, 1);
	assert_int_equal(world.sinks[0].last_discarded, 7);
	assert_int_equal(world.sinks[0].lost[ND_CAUSE_RING_FULL].events, 7);
}

static void the_switch_timer_closes_only_packets_with_events(void **state)
{
	world.channel.settings.switch_period = ND_SECOND;
	start_stream();
	emit(0);
	stepper_pass(900 * ND_MILLISECOND);
	assert_int_equal(world.sinks[0].packets, 0);
	stepper_pass(3 * ND_SECOND);
	assert_int_equal(world.sinks[0].packets, 1);
	assert_int_equal(world.sinks[0].empty_packets, 0);
}

static void no_time_makes_a_stalled_ring_safe_to_repair(void **state)
{
	start_stream();
	world.stuck_at = 0;
	emit(2);
	stepper_pass(60 * ND_SECOND);
	assert_int_equal(incidents(ND_INCIDENT_STALL), 1);
	assert_int_equal(world.sinks[0].packets, 0);

	world.stuck_at = NO_WRITER;
	stepper_pass(ND_SECOND);
	assert_int_equal(incidents(ND_INCIDENT_RESUMPTION), 1);
	assert_int_equal(world.sinks[0].packets, 2);
	assert_int_equal(world.sinks[0].lost[ND_CAUSE_KILLED_WRITER].packets, 0);
}

static void a_vacated_packet_is_salvaged_and_its_ring_repaired(void **state)
{
	start_stream();
	world.stuck_at = 0;
	emit(3);
	stepper_pass(ND_SECOND);
	assert_non_null(world.check);
	world.vacated = true;
	nd_loop_set_timer(world.stream->base.loop, world.check, 0);
	stepper_settle();
	assert_int_equal(incidents(ND_INCIDENT_SALVAGE), 1);
	assert_int_equal(incidents(ND_INCIDENT_REPAIR), 1);
	assert_int_equal(world.sinks[0].packets, 2);
	assert_int_equal(world.sinks[0].lost[ND_CAUSE_KILLED_WRITER].packets, 1);
}

static void a_stop_waits_a_second_for_a_writer_and_does_not_repair(void **state)
{
	start_stream();
	world.stuck_at = 0;
	emit(0);
	nd_data_stream_quiesce(world.stream);
	stepper_pass(990 * ND_MILLISECOND);
	assert_true(is_pending());
	stepper_pass(20 * ND_MILLISECOND);
	assert_false(is_pending());
	assert_int_equal(incidents(ND_INCIDENT_SALVAGE), 1);
	assert_int_equal(incidents(ND_INCIDENT_REPAIR), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_stop_stores_the_open_packet_and_stamps_no_other,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(an_end_while_tracing_is_a_cut, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_rotation_divides_the_packets_at_its_position,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(events_discarded_after_the_last_packet_get_one_more,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(the_switch_timer_closes_only_packets_with_events,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(no_time_makes_a_stalled_ring_safe_to_repair, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_vacated_packet_is_salvaged_and_its_ring_repaired,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			a_stop_waits_a_second_for_a_writer_and_does_not_repair, set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
