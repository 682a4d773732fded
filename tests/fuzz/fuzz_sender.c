/* SPDX-License-Identifier: GPL-2.0-only */
/* The input is a series of connections to a collector, after their welcome. Each is a byte that
 * counts new records, a byte for the size of pieces, the size of the replies (2), and those. A
 * record must be given back if a valid reply acknowledges it, and never otherwise. */
#include "consumerd/net/sender/link.h"
#include "tests/fuzz/host.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/target.h"

#include <unistd.h>

#define CONFIG "{io: sync, reserve: 0}"

enum {
	MAX_CONNECTIONS = 8,
	MAX_NEW_RECORDS = 16,
	MAX_PIECES = 64,
};

struct accounts {
	uint64_t shipped, returned;
};

static void record_returned(struct nd_task *task)
{
	struct nd_tx_record *record = ND_CONTAINER_OF(task, struct nd_tx_record, task);
	struct accounts *accounts = record->owner;

	require(record->number == accounts->returned++);
	nd_tx_record_free(record);
}

static void queue_record(struct nd_link *link, struct accounts *accounts)
{
	const struct nd_record record = {
		.fields = {.start.kind = ND_RECORD_FLUSH, .number = accounts->shipped++},
		.names = {"session", "", "", "stream"}};
	struct nd_tx_record *tx = nd_tx_record_new(&record);

	require(tx);
	tx->home = host.loop;
	tx->owner = accounts;
	tx->returned = record_returned;
	cds_list_add_tail(&tx->order, &link->unsent);
}

/* As docs/protocol.md has it: all up to the first reply that is not a possible count. */
static uint64_t count_durable(struct fuzz_input replies, uint64_t sent)
{
	uint64_t durable = 0;

	while (replies.size >= sizeof(struct nd_relay_reply)) {
		uint64_t kind = fuzz_take_number(&replies, 4);
		uint64_t text_size = fuzz_take_number(&replies, 4);
		uint64_t value = fuzz_take_number(&replies, 8);

		if (kind != ND_REPLY_DURABLE || text_size > ND_RELAY_MAX_REASON ||
		    fuzz_take_bytes(&replies, text_size).size < text_size || value < durable ||
		    value > sent)
			break;
		durable = value;
	}
	return durable;
}

static void exchange(struct nd_turn *turn)
{
	nd_link_exchange(ND_CONTAINER_OF(turn, struct nd_link, turn));
}

static void hear(struct nd_link *link)
{
	nd_link_wake(link);
	nd_loop_step(link->loop);
}

static void converse(struct nd_link *link, struct fuzz_input replies, size_t piece_size)
{
	struct nd_transport *transport;
	struct nd_error err;
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	require(nd_transport_new(&transport, ends[0], &link->sender->tls, "", &err) == 0);
	nd_link_adopt_connection(link, transport);
	hear(link);
	require(cds_list_empty(&link->unsent));

	for (unsigned i = 1; replies.size > 0 && link->connection; i++) {
		struct fuzz_input piece =
			fuzz_take_bytes(&replies, i < MAX_PIECES ? piece_size : SIZE_MAX);

		require(write(ends[1], piece.bytes, piece.size) == (ssize_t)piece.size);
		hear(link);
	}
	close(ends[1]);
	if (link->connection)
		hear(link);
	require(!link->connection && *link->trouble);
}

static void note_end(struct nd_task *task)
{
	task->run = NULL;
}

static void collect_records(void)
{
	struct nd_task last = {.run = note_end};

	nd_loop_post(host.loop, &last);
	while (last.run)
		nd_loop_step(host.loop);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	if (!host.engine) {
		scratch_reset();
		host_start(CONFIG);
	}

	static struct nd_sender sender;
	struct fuzz_input input = {bytes, size};
	struct accounts accounts = {0};
	struct nd_error err;
	struct nd_link *link;

	sender.engine = host.engine;
	require(nd_link_new(&link, &sender, sender.destinations.ranked, host.engine->drains[0], -1,
			    &err) == 0);
	link->turn.run = exchange; /* so that it never dials */
	link->dial.interface = -1;
	link->dial.version = ND_RELAY_VERSION;
	for (unsigned i = 0; i < MAX_CONNECTIONS && input.size > 0; i++) {
		for (uint64_t left = fuzz_take_number(&input, 1) % MAX_NEW_RECORDS; left > 0;
		     left--)
			queue_record(link, &accounts);

		size_t piece_size = 1 + fuzz_take_number(&input, 1);
		struct fuzz_input replies = fuzz_take_bytes(&input, fuzz_take_number(&input, 2));
		uint64_t expected = accounts.returned +
				    count_durable(replies, accounts.shipped - accounts.returned);

		converse(link, replies, piece_size);
		collect_records();
		require(accounts.returned == expected);
	}
	nd_link_free(link);
	return 0;
}
