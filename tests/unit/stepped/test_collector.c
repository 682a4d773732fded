/* SPDX-License-Identifier: GPL-2.0-only */
/* A collector, and senders that are only sockets. */
#include "common/log.h"
#include "consumerd/formats/sidecar/ending.h"
#include "tests/unit/scratch.h"
#include "tests/unit/source.h"
#include "tests/unit/stepped/collecting.h"
#include "tests/unit/stepped/stepper.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>

struct replies {
	unsigned count;
	uint64_t durable;
	char refusal[ND_RELAY_MAX_REASON + 1];
};

static void say(int socket, const void *bytes, size_t size)
{
	assert_int_equal(write(socket, bytes, size), size);
	stepper_settle();
}

static int greet(uint16_t link)
{
	struct nd_relay_hello hello = {.version = ND_RELAY_VERSION, .link = link, .name = "host"};
	int socket = collecting_connect();

	memcpy(hello.magic, ND_RELAY_MAGIC, sizeof(hello.magic));
	say(socket, &hello, sizeof(hello));
	return socket;
}

static const char *stream_name;

static void say_head(int socket, enum nd_record_kind kind, unsigned flags, unsigned number)
{
	const struct nd_record record = {
		.fields = {.start = nd_record_start(
				   kind, flags,
				   kind == ND_RECORD_PACKET ? source_packet_size(number) : 0),
			   .key.stream = stream_name[strlen("chan_")],
			   .number = number,
			   .packets = number,
			   .content = ND_CONTENT_INDEXED_PACKETS,
			   .facts = {.begin = 10 * number + 1, .end = 10 * number + 9}},
		.names = {"session", "", "", stream_name},
	};
	uint8_t head[ND_RELAY_MAX_HEAD];

	nd_record_encode(&record, head);
	say(socket, head, nd_record_head_size(&record));
}

static void say_packets(int socket, unsigned first, unsigned end)
{
	for (unsigned number = first; number < end; number++) {
		say_head(socket, ND_RECORD_PACKET, 0, number);
		say(socket, source_packet_bytes(number), source_packet_size(number));
	}
}

static struct replies hear(int socket, uint64_t after)
{
	struct replies replies = {0};
	struct nd_relay_reply reply;

	stepper_pass(after);
	for (; read(socket, &reply, sizeof(reply)) > 0; replies.count++) {
		if (reply.kind == ND_REPLY_DURABLE)
			replies.durable = reply.value;
		if (reply.kind == ND_REPLY_REFUSAL)
			assert_int_equal(read(socket, replies.refusal, reply.text_size),
					 reply.text_size);
	}
	return replies;
}

static bool ended_cut(void)
{
	char *stream = scratch_format("%s", collecting_find("chan_0"));
	int folder = open(dirname(stream), O_RDONLY);
	struct nd_ending ending;
	struct nd_error err;

	assert_int_equal(nd_ending_read(folder, "chan_0", &ending, &err), 0);
	close(folder);
	return ending.cut;
}

static int set_up(void **state)
{
	if (stepper_enter(state) < 0)
		return -1;
	stream_name = "chan_0";
	collecting_start();
	return 0;
}

static int tear_down(void **state)
{
	assert_int_equal(nd_drain_home(collector->engine->drains[0])->reserve.used, 0);
	collecting_stop();
	return stepper_leave(state);
}

static void a_silent_sender_is_refused_after_10_seconds_wherever_it_stops(void **state)
{
	const int sockets[] = {collecting_connect(), greet(0), greet(1)};

	say_head(sockets[2], ND_RECORD_PACKET, 0, 0);
	stepper_pass(10 * ND_SECOND);
	assert_int_equal(collector->connection_count, 3);
	stepper_pass(ND_SECOND);
	assert_int_equal(collector->connection_count, 0);
	for (size_t i = 0; i < ND_ARRAY_SIZE(sockets); i++) {
		const struct replies replies = hear(sockets[i], 0);

		assert_contains(replies.refusal, "sent next to nothing for 10 s");
		close(sockets[i]);
	}
}

static unsigned warnings;

WRAP(void, nd_log, (int level, const char *format, ...))
{
	warnings += level == LOG_WARNING;
}

static void be_refused(const char *greeting)
{
	int socket = collecting_connect();

	say(socket, greeting, strlen(greeting));
	assert_true(*hear(socket, 0).refusal);
	close(socket);
	stepper_settle();
}

static void a_refusal_that_repeats_is_logged_once_and_counted_each_time(void **state)
{
	warnings = 0;
	be_refused("GET /");
	be_refused("GET /");
	assert_int_equal(warnings, 1);
	be_refused("\x16");
	assert_int_equal(warnings, 2);
	collector->started_at -= 600 * ND_SECOND;
	be_refused("GET /");
	assert_int_equal(warnings, 3);
	assert_int_equal(collector->engine->refused, 4);
}

static void it_speaks_every_second(void **state)
{
	int socket = greet(0);

	hear(socket, 0);
	assert_int_equal(hear(socket, 5 * ND_SECOND).count, 5);
	close(socket);
}

static void a_new_connection_goes_on_from_the_checkpoint(void **state)
{
	int socket = greet(0);

	say_packets(socket, 0, 3);
	say_head(socket, ND_RECORD_PACKET, 0, 3);
	say(socket, source_packet_bytes(3), 100);
	assert_int_equal(hear(socket, 100 * ND_MILLISECOND).durable, 3);
	close(socket);
	stepper_pass(100 * ND_MILLISECOND);
	assert_true(ended_cut());

	socket = greet(0);
	say_packets(socket, 1, 5);
	say_head(socket, ND_RECORD_STREAM_END, ND_RECORD_IN_ORDER, 5);
	assert_int_equal(hear(socket, 100 * ND_MILLISECOND).durable, 5);
	assert_true(source_is_in_file(collecting_find("chan_0"), 0, 5));
	assert_false(ended_cut());
	close(socket);
}

/* Leaves the stream just synced, with two packets. */
static int begin_stream(void)
{
	int socket = greet(0);

	say_packets(socket, 0, 1);
	stepper_pass(100 * ND_MILLISECOND);
	say_packets(socket, 1, 2);
	assert_int_equal(hear(socket, 0).durable, 2);
	return socket;
}

static void packets_wait_for_the_next_sync_and_are_then_written_together(void **state)
{
	int socket = begin_stream();

	say_packets(socket, 2, 5);
	assert_int_equal(hear(socket, 39 * ND_MILLISECOND).count, 0);
	assert_true(source_is_in_file(collecting_find("chan_0"), 0, 2));
	assert_int_equal(hear(socket, ND_MILLISECOND).durable, 5);
	assert_true(source_is_in_file(collecting_find("chan_0"), 0, 5));
	close(socket);
}

static void a_push_brings_the_sync_forward_to_15_ms(void **state)
{
	int socket = begin_stream();

	say_packets(socket, 2, 3);
	say_head(socket, ND_RECORD_PACKET, ND_RECORD_PUSH, 3);
	say(socket, source_packet_bytes(3), source_packet_size(3));
	say_packets(socket, 4, 5);
	assert_int_equal(hear(socket, 14 * ND_MILLISECOND).count, 0);
	assert_int_equal(hear(socket, ND_MILLISECOND).durable, 5);
	close(socket);
}

static void a_push_does_not_wait_for_another_stream(void **state)
{
	int socket = begin_stream();

	stream_name = "chan_1";
	say_packets(socket, 0, 1);
	stepper_pass(100 * ND_MILLISECOND);
	say_packets(socket, 1, 3);
	stream_name = "chan_0";
	say_head(socket, ND_RECORD_PACKET, ND_RECORD_PUSH, 2);
	say(socket, source_packet_bytes(2), source_packet_size(2));
	assert_int_equal(hear(socket, 15 * ND_MILLISECOND).durable, 6);
	close(socket);
}

static void a_flush_ends_that_wait(void **state)
{
	int socket = begin_stream();

	say_packets(socket, 2, 3);
	say_head(socket, ND_RECORD_FLUSH, 0, 3);
	assert_int_equal(hear(socket, 0).durable, 4);
	close(socket);
}

static void so_does_a_hang_up(void **state)
{
	int socket = begin_stream();

	say_packets(socket, 2, 3);
	close(socket);
	stepper_settle();
	assert_int_equal(collector->connection_count, 0);
	assert_true(source_is_in_file(collecting_find("chan_0"), 0, 3));
}

static void packets_that_never_came_before_the_end_make_it_a_cut(void **state)
{
	int socket = greet(0);

	say_packets(socket, 0, 2);
	say_head(socket, ND_RECORD_STREAM_END, ND_RECORD_IN_ORDER, 7);
	assert_int_equal(hear(socket, 100 * ND_MILLISECOND).durable, 3);
	assert_int_equal(collecting_missed_packets(), 5);
	assert_true(ended_cut());
	close(socket);
}

static void a_stream_waits_for_the_connection_that_has_it(void **state)
{
	int first = greet(0), second = greet(1);

	say_packets(first, 0, 2);
	say_packets(second, 2, 4);
	assert_int_equal(hear(second, 2 * ND_SECOND).durable, 0);
	close(first);
	assert_int_equal(hear(second, 3 * ND_SECOND).durable, 2);
	assert_true(source_is_in_file(collecting_find("chan_0"), 0, 4));
	close(second);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			a_silent_sender_is_refused_after_10_seconds_wherever_it_stops, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(
			a_refusal_that_repeats_is_logged_once_and_counted_each_time, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(it_speaks_every_second, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_new_connection_goes_on_from_the_checkpoint,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			packets_that_never_came_before_the_end_make_it_a_cut, set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			packets_wait_for_the_next_sync_and_are_then_written_together, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(a_push_brings_the_sync_forward_to_15_ms, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_push_does_not_wait_for_another_stream, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_flush_ends_that_wait, set_up, tear_down),
		cmocka_unit_test_setup_teardown(so_does_a_hang_up, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_stream_waits_for_the_connection_that_has_it,
						set_up, tear_down),
	};

	source_make_packets();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
