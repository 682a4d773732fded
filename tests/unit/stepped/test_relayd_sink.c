/* SPDX-License-Identifier: GPL-2.0-only */
/* A stream that is sent to a mock of lttng-relayd, which can fall silent or refuse. */
#include "consumerd/engine/remote.h"
#include "consumerd/sinks/relayd/relayd.h"
#include "tests/unit/scratch.h"
#include "tests/unit/source.h"
#include "tests/unit/stepped/stepper.h"
#include "tests/unit/unit.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

/* From the protocol. */
enum {
	ADD_STREAM = 1,
	DATA_PENDING = 8,
	SEND_INDEX = 13,
	ROTATE_STREAMS = 18,
	CLOSE_TRACE_CHUNK = 20,
	SUCCESS = 10,
	REFUSAL = 11,
};

static struct world {
	struct nd_engine *engine;
	struct nd_remote_session *session;
	struct nd_remote_stream *_Atomic remote;
	struct nd_trace_chunk *chunks[2];
	struct nd_task finished[3];
	unsigned chunk_count, finished_count;
	struct source source;

	/* The mock's. */
	struct nd_watch control, data;
	uint32_t withheld, refused; /* commands; the first holds up all that follow */
	unsigned packets, indexes;
} world;

/* Reads a whole message, if it has come. `size` is of its header. */
static bool receive(int socket, uint8_t *header, size_t size, size_t length_at)
{
	static uint8_t message[256 * 1024];
	ssize_t have = recv(socket, message, sizeof(message), MSG_PEEK | MSG_DONTWAIT);
	uint32_t length, command;

	memcpy(&length, message + length_at, sizeof(length));
	memcpy(&command, message + 16, sizeof(command));
	if (have < (ssize_t)size || (size_t)have < size + ntohl(length) ||
	    (socket == world.control.fd && ntohl(command) == world.withheld))
		return false;
	memcpy(header, message, size);
	return recv(socket, message, size + ntohl(length), 0) > 0;
}

static void take_commands(struct nd_watch *watch, uint32_t events)
{
	uint32_t header[6];

	while (receive(watch->fd, (uint8_t *)header, sizeof(header), 12)) {
		uint32_t command = ntohl(header[4]), reply[3] = {0};
		uint32_t status = command == DATA_PENDING ? 0 : SUCCESS;
		size_t size = command == ADD_STREAM ? 12 : command == CLOSE_TRACE_CHUNK ? 8 : 4;

		reply[command == ADD_STREAM ? 2 : 0] =
			htonl(command == world.refused ? REFUSAL : status);
		world.indexes += command == SEND_INDEX;
		send(watch->fd, reply, size, MSG_NOSIGNAL);
	}
}

static void take_packets(struct nd_watch *watch, uint32_t events)
{
	uint8_t header[32];

	while (receive(watch->fd, header, sizeof(header), 24))
		world.packets++;
}

static int connect_to_mock(struct nd_watch *watch)
{
	struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	int listener = socket(AF_INET, SOCK_STREAM, 0), ours = socket(AF_INET, SOCK_STREAM, 0);
	struct nd_error err;

	assert_int_equal(bind(listener, &address, sizeof(address)), 0);
	assert_int_equal(getsockname(listener, &address, &(socklen_t){sizeof(address)}), 0);
	assert_int_equal(listen(listener, 1), 0);
	setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	assert_int_equal(connect(ours, &address, sizeof(address)), 0);
	assert_int_equal(
		nd_loop_watch(stepper_home, watch, accept(listener, NULL, NULL), EPOLLIN, &err), 0);
	close(listener);
	return ours;
}

static struct nd_sink *sink_in_new_chunk(void)
{
	const struct nd_chunk_facts facts = {.id = world.chunk_count, .name = "", .domain = "ust"};
	const struct nd_sink_request request = {.directory = "ust",
						.name = "chan_0",
						.drain = nd_engine_drain_of(world.engine, 0),
						.content = ND_CONTENT_INDEXED_PACKETS,
						.remote = &world.remote};
	struct nd_trace_chunk **chunk = &world.chunks[world.chunk_count++];
	struct nd_sink *sink;
	struct nd_error err;

	assert_int_equal(
		world.session->ops->make_chunk(world.session, &facts, ND_CHUNK_IS_NEW, chunk, &err),
		0);
	assert_int_equal((*chunk)->ops->make_sink(*chunk, &request, &sink, &err), 0);
	return sink;
}

static void start_session(const char *timeout)
{
	const struct nd_remote_request request = {world.engine,
						  stepper_home,
						  1,
						  {0},
						  connect_to_mock(&world.control),
						  connect_to_mock(&world.data),
						  2,
						  13};
	struct nd_error err;

	setenv("LTTNG_NETWORK_SOCKET_TIMEOUT", timeout, true);
	assert_int_equal(nd_relayd_open(&request, &world.session, &err), 0);
	assert_int_equal(source_init(&world.source,
				     nd_drain_home(nd_engine_drain_of(world.engine, 0)), &err),
			 0);
	nd_stream_start(&world.source.stream, sink_in_new_chunk());
	stepper_settle();
}

static void offer(unsigned packets)
{
	world.source.offered += packets;
	nd_stream_wake(&world.source.stream);
	stepper_pass(200 * ND_MILLISECOND);
}

static bool has_failed(void)
{
	return world.session->ops->has_failed(world.session);
}

static void note_finished(struct nd_task *task)
{
	world.finished_count++;
}

static void close_chunk(unsigned number, enum nd_close_action action)
{
	struct nd_trace_chunk *chunk = world.chunks[number];

	world.chunks[number] = NULL;
	if (chunk)
		chunk->ops->close(chunk, (struct nd_chunk_end){action, 1}, stepper_home,
				  &world.finished[number]);
}

static int set_up(void **state)
{
	world = (struct world){.control.ready = take_commands, .data.ready = take_packets};
	for (size_t i = 0; i < ND_ARRAY_SIZE(world.finished); i++)
		world.finished[i].run = note_finished;
	if (stepper_enter(state) < 0)
		return -1;
	world.engine = stepper_start_engine("");
	return 0;
}

/* Everything finishes, whatever became of the session. */
static int tear_down(void **state)
{
	world.withheld = 0;
	nd_stream_end(&world.source.stream);
	stepper_pass(ND_SECOND);
	assert_true(world.source.finished);
	world.remote->ops->release(world.remote);
	close_chunk(0, ND_CHUNK_STAYS);
	close_chunk(1, ND_CHUNK_STAYS);
	world.session->ops->release(world.session, &world.finished[2]);
	stepper_pass(ND_SECOND);
	assert_int_equal(world.finished_count, world.chunk_count + 1);
	nd_stream_deinit(&world.source.stream);
	close(world.control.fd);
	close(world.data.fd);
	return stepper_leave(state);
}

static void a_stream_settles_only_once_the_relay_has_written_it(void **state)
{
	start_session("");
	world.withheld = DATA_PENDING;
	offer(5);
	assert_int_equal(world.packets, 5);
	assert_false(nd_stream_settled(&world.source.stream));

	world.withheld = 0;
	stepper_pass(200 * ND_MILLISECOND);
	assert_int_equal(world.indexes, 5);
	assert_true(nd_stream_settled(&world.source.stream));
}

static void no_packet_overtakes_its_rotation(void **state)
{
	start_session("");
	offer(2);
	world.withheld = ROTATE_STREAMS;
	nd_stream_switch_sink(&world.source.stream, sink_in_new_chunk());
	close_chunk(0, ND_CHUNK_ROTATED);
	offer(3);
	assert_int_equal(world.packets, 2);

	world.withheld = 0;
	stepper_pass(200 * ND_MILLISECOND);
	assert_int_equal(world.packets, 5);
	assert_int_equal(world.finished_count, 1);
}

static void without_a_timeout_silence_is_no_failure(void **state)
{
	start_session("");
	world.withheld = SEND_INDEX;
	offer(2);
	world.session->ops->set_stop_pending(world.session, true);
	stepper_pass(30 * ND_SECOND);
	assert_false(has_failed());
}

static void a_timeout_runs_only_while_a_stop_is_pending(void **state)
{
	start_session("2000");
	world.withheld = SEND_INDEX;
	offer(2);
	stepper_pass(5 * ND_SECOND);
	world.session->ops->set_stop_pending(world.session, true);
	stepper_pass(1900 * ND_MILLISECOND);
	assert_false(has_failed());
	stepper_pass(400 * ND_MILLISECOND);
	assert_true(has_failed());
}

static void after_a_refusal_later_packets_are_counted_as_lost(void **state)
{
	const struct nd_loss_count *lost = &world.source.stream.tally.lost[ND_CAUSE_RELAY_FAILED];

	start_session("");
	world.refused = SEND_INDEX;
	offer(1);
	assert_true(has_failed());

	uint64_t before = lost->packets;
	offer(3);
	nd_stream_request_flush(&world.source.stream);
	nd_stream_set_deadline(&world.source.stream);
	stepper_pass(ND_GIVE_UP_TIMEOUT + ND_SECOND);
	assert_int_equal(lost->packets, before + 3);
	assert_int_equal(world.packets, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_stream_settles_only_once_the_relay_has_written_it,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(no_packet_overtakes_its_rotation, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(without_a_timeout_silence_is_no_failure, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_timeout_runs_only_while_a_stop_is_pending, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(after_a_refusal_later_packets_are_counted_as_lost,
						set_up, tear_down),
	};

	source_make_packets();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
