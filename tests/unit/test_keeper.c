/* SPDX-License-Identifier: GPL-2.0-only */
/* The test plays the session daemon and each engine, and steps the keeper between them. */
#include "consumerd/keeper/keeper.h"

#include "common/cleanup.h"
#include "consumerd/engine/state/state.h"
#include "tests/unit/unit.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

static struct nd_keeper keeper;
static int daemon_ends[ND_CONVERSATIONS];
static struct {
	int link;
	struct nd_state *state;
	struct nd_keeper_message begin;
} engine;

static int connect_pair(int *other)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	*other = ends[1];
	return ends[0];
}

/* Each step takes one message at most. */
static enum nd_keeper_event settle(void)
{
	enum nd_keeper_event event = ND_KEEPER_WOKEN;

	for (int steps = 0; steps < 20 && event == ND_KEEPER_WOKEN; steps++)
		event = nd_keeper_wait(&keeper, (struct pollfd[]){{.fd = -1}, {.fd = -1}}, 0);
	return event;
}

static void start_engine(void)
{
	struct nd_error err;

	assert_int_equal(nd_keeper_attach(&keeper, connect_pair(&engine.link), &err), 0);
	assert_int_equal(nd_state_receive(&engine.state, engine.link, &engine.begin, &err), 0);
}

static void kill_engine(void)
{
	nd_state_free(engine.state);
	nd_passed_fds_close(&engine.begin.passed);
	close(engine.link);
	assert_int_equal(settle(), ND_ENGINE_DIED);
}

static void restart(void)
{
	kill_engine();
	start_engine();
}

static int engine_end(enum nd_conversation conversation)
{
	return engine.begin.passed.fds[conversation];
}

static void say(int socket, const char *text)
{
	assert_int_equal(write(socket, text, strlen(text)), strlen(text));
	settle();
}

static void expect(int socket, const char *text)
{
	char heard[64] = "";

	settle();
	recv(socket, heard, sizeof(heard) - 1, MSG_DONTWAIT);
	assert_string_equal(heard, text);
}

static int set_up(void **state)
{
	const int commands = connect_pair(&daemon_ends[ND_COMMANDS]);

	nd_keeper_init(&keeper, commands, connect_pair(&daemon_ends[ND_METADATA_REQUESTS]));
	start_engine();
	return 0;
}

static int tear_down(void **state)
{
	kill_engine();
	nd_keeper_deinit(&keeper);
	for (size_t i = 0; i < ND_CONVERSATIONS; i++)
		close(daemon_ends[i]);
	return 0;
}

static void an_unanswered_command_comes_again_and_is_answered_once(void **state)
{
	say(daemon_ends[ND_COMMANDS], "command");
	expect(engine_end(ND_COMMANDS), "command");
	say(engine_end(ND_COMMANDS), "go");
	expect(daemon_ends[ND_COMMANDS], "go");

	restart();
	assert_true(engine.begin.begin.is_unfinished[ND_COMMANDS]);
	assert_int_equal(nd_state_command(engine.state), 1);
	expect(engine_end(ND_COMMANDS), "command");
	say(engine_end(ND_COMMANDS), "go on,");
	nd_state_reply(engine.state, ND_COMMANDS, " done", 5);

	restart();
	expect(daemon_ends[ND_COMMANDS], " on, done");
	expect(engine_end(ND_COMMANDS), "");
	assert_int_equal(nd_state_command(engine.state), 2);
}

static void a_request_does_not_pass_the_last_reply(void **state)
{
	nd_state_request(engine.state, "first,", 6);
	nd_state_reply(engine.state, ND_METADATA_REQUESTS, "thanks,", 7);
	nd_state_request(engine.state, "second", 6);
	expect(daemon_ends[ND_METADATA_REQUESTS], "first,thanks,second");

	restart();
	assert_true(engine.begin.begin.is_unfinished[ND_METADATA_REQUESTS]);
	nd_state_request(engine.state, "second", 6);
	expect(daemon_ends[ND_METADATA_REQUESTS], "");
}

static void only_published_slots_with_a_parent_are_adopted(void **state)
{
	ND_CLEANUP(nd_closep) int held = eventfd(7, 0);
	int *channel = nd_slot_adopt(nd_state_top(engine.state), ND_SLOT_CHANNEL, sizeof(int));
	void *chunk = nd_slot_adopt(nd_state_top(engine.state), ND_SLOT_CHUNK, 0);
	void *orphan = nd_slot_adopt(nd_slot_as_parent(chunk), ND_SLOT_FILE_SERIES, 0);
	const uint64_t orphan_key = nd_slot_as_parent(orphan).id;
	eventfd_t value;
	uint64_t key;

	*channel = 42;
	nd_slot_keep_fds(channel, &(struct nd_passed_fds){.count = 1, .fds = {held}});
	nd_slot_keep_fds(orphan, &(struct nd_passed_fds){.count = 1, .fds = {held}});
	nd_slot_free(chunk);
	assert_non_null(nd_slot_new(nd_state_top(engine.state), sizeof(int)));

	restart();
	channel = nd_slot_next(nd_state_top(engine.state), ND_SLOT_CHANNEL, NULL);
	assert_int_equal(*channel, 42);
	assert_null(nd_slot_next(nd_state_top(engine.state), ND_SLOT_CHANNEL, channel));
	assert_null(nd_slot_next(nd_state_top(engine.state), ND_SLOT_CHUNK, NULL));

	ND_CLEANUP(nd_passed_fds_close) struct nd_passed_fds kept = nd_slot_take_fds(channel);
	assert_int_equal(eventfd_read(kept.fds[0], &value), 0);
	assert_int_equal(value, 7);

	nd_state_end_adoption(engine.state);
	settle();
	assert_true(nd_fd_store_next(&keeper.store, orphan_key, &key) && key != orphan_key);
	assert_int_equal(nd_state_restarts(engine.state).count, 1);
}

#define keeper_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		keeper_test(an_unanswered_command_comes_again_and_is_answered_once),
		keeper_test(a_request_does_not_pass_the_last_reply),
		keeper_test(only_published_slots_with_a_parent_are_adopted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
