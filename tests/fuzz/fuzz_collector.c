/* SPDX-License-Identifier: GPL-2.0-only */
/* The input is all that a sender says on one connection. A whole collector stores it, twice, so
 * that the second connection meets the checkpoints of the first. */
#include "common/cleanup.h"
#include "common/tree.h"
#include "consumerd/net/collector/connection.h"
#include "consumerd/net/collector/metadata_copy.h"
#include "tests/fuzz/host.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/target.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define CONFIG \
	"{io: sync, reserve: 2MiB, collect: {listen: '127.0.0.1:1', output: output, host_quota: 1MiB, retention: 1s}}"

/* So that it fits a socket's buffer. */
#define LONGEST_CALL (64 * ND_KIB)

static struct nd_collector *collector;

static void stop_collector(void)
{
	nd_collector_free(collector);
}

static void start_collector(void)
{
	struct nd_error err;

	scratch_reset();
	require(mkdir("output", 0700) == 0);
	host_start(CONFIG);
	host.plan->service.collect.listen.ipv4.sin_port = 0; /* any that is free */
	require(nd_collector_start(&collector, host.engine, host.loop, NULL, &err) == 0);
	nd_acceptor_stop(&collector->acceptor); /* connections are handed to it */
	require(atexit(stop_collector) == 0);
}

/* The most that can be acknowledged. */
static uint64_t most_records(size_t size)
{
	return (size - sizeof(struct nd_relay_hello)) / sizeof(struct nd_record_fields);
}

static void check_replies(int socket, size_t input_size)
{
	struct nd_relay_reply reply;
	char text[ND_RELAY_MAX_REASON];
	uint32_t last_kind = 0;
	uint64_t durable = 0;

	for (; read(socket, &reply, sizeof(reply)) > 0; last_kind = reply.kind) {
		require(last_kind != ND_REPLY_REFUSAL);
		if (reply.kind == ND_REPLY_WELCOME) {
			require(last_kind == 0 && reply.value >= 1 &&
				reply.value <= ND_RELAY_VERSION);
		} else if (reply.kind == ND_REPLY_DURABLE) {
			require(last_kind != 0 && reply.value >= durable);
			require(reply.value <= most_records(input_size));
			durable = reply.value;
		} else {
			require(reply.kind == ND_REPLY_REFUSAL && reply.text_size > 0);
		}
		/* The others have one while there is no room for this host. */
		require(reply.text_size <= sizeof(text));
		require(read(socket, text, reply.text_size) == reply.text_size);
	}
}

static void check_all_given_back(void *index)
{
	struct nd_collector_node *node = &collector->nodes[*(size_t *)index];
	const struct nd_stream_home *home = nd_drain_home(host.engine->drains[*(size_t *)index]);

	require(cds_list_empty(&node->shares));
	require(home->reserve.used == 0);
}

static void call(const uint8_t *bytes, size_t size)
{
	struct nd_acceptor *acceptor = &collector->acceptor;
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	require(write(ends[0], bytes, size) == (ssize_t)size && shutdown(ends[0], SHUT_WR) == 0);
	acceptor->connected(acceptor, ends[1]);
	while (nd_collector_is_busy(collector))
		nd_loop_step(host.loop);
	check_replies(ends[0], size);
	close(ends[0]);

	require(collector->open_streams == 0);
	for (size_t i = 0; i < host.engine->drain_count; i++)
		nd_loop_call(nd_drain_loop(host.engine->drains[i]), check_all_given_back, &i);
}

/* Takes stock of whatever the sender has made, and checks that nothing of it is still charged. */
static void review(void)
{
	struct nd_fleet *fleet = &collector->fleet;

	for (size_t i = 0; i < fleet->host_count; i++) {
		require(fleet->hosts[i]->connections == 0 && fleet->hosts[i]->undurable_bytes == 0);
		fleet->hosts[i]->measured_at = 0;
	}
	nd_fleet_set_limits(fleet, &fleet->limits);
	while (nd_collector_is_busy(collector))
		nd_loop_step(host.loop);
}

/* A sender gets one folder, named after it, in the output, and one among the copies of metadata. */
static int check_place(const struct nd_tree_entry *entry, void *hosts, struct nd_error *err)
{
	require(entry->type == DT_DIR);
	if (entry->depth == 1) {
		require(strcmp(entry->name, "output") == 0);
		return nd_tree_descend(entry, check_place, hosts, err);
	}
	if (strcmp(entry->name, ND_METADATA_COPIES) != 0)
		require(nd_is_host_name(entry->name) && ++*(unsigned *)hosts == 1);
	return nd_tree_remove(entry, NULL, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct nd_error err;

	if (!collector)
		start_collector();
	call(bytes, MIN(size, LONGEST_CALL));
	call(bytes, MIN(size, LONGEST_CALL));
	review();

	ND_CLEANUP(nd_closep) int scratch = open(".", O_RDONLY | O_DIRECTORY);
	require(nd_tree_list(scratch, ".", check_place, &(unsigned){0}, &err) == 0);
	return 0;
}
