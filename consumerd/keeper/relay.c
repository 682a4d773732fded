/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/keeper/relay.h"

#include "common/cleanup.h"
#include "common/list.h"
#include "common/macros.h"

#include <errno.h>
#include <string.h>

enum {
	BLOCK_SIZE = 65536
};

/* A read ends with the message that has descriptors, and LTTng sends them with one byte of their
 * own. So they belong to the last byte. */
struct block {
	struct cds_list_head link;
	struct nd_passed_fds passed;
	size_t size;
	uint8_t bytes[];
};

static void free_blocks(struct cds_list_head *blocks)
{
	struct block *block, *next;

	cds_list_for_each_entry_safe(block, next, blocks, link) {
		nd_passed_fds_close(&block->passed);
		free(block);
	}
	CDS_INIT_LIST_HEAD(blocks);
}

void nd_relay_init(struct nd_relay *relay, int daemon)
{
	*relay = (struct nd_relay){
		.daemon = daemon,
		.engine = -1,
		.told = CDS_LIST_HEAD_INIT(relay->told),
		.untold = CDS_LIST_HEAD_INIT(relay->untold),
	};
}

void nd_relay_deinit(struct nd_relay *relay)
{
	nd_closep(&relay->daemon);
	nd_closep(&relay->engine);
	free_blocks(&relay->told);
	free_blocks(&relay->untold);
}

static struct block *first_untold(const struct nd_relay *relay)
{
	return ND_FIRST(&relay->untold, struct block, link);
}

bool nd_relay_is_unfinished(const struct nd_relay *relay)
{
	return relay->answered > 0 || first_untold(relay) || relay->told.next != &relay->told;
}

/* Sends from `offset` on, as far as one call can without misplacing the descriptors. */
static ssize_t send_part(int socket, const uint8_t *bytes, size_t size, size_t offset,
			 const struct nd_passed_fds *passed, int flags)
{
	if (passed->count > 0 && offset + 1 == size)
		return nd_socket_send_some(socket, bytes + offset, 1, passed, flags);
	return nd_socket_send_some(socket, bytes + offset, size - offset - (passed->count > 0),
				   NULL, flags);
}

static void tell_engine(struct nd_relay *relay)
{
	struct block *block;

	while ((block = first_untold(relay))) {
		ssize_t sent = send_part(relay->engine, block->bytes, block->size,
					 relay->told_of_first, &block->passed, MSG_DONTWAIT);

		if (sent < 0) {
			relay->engine_is_deaf = sent != -EAGAIN;
			return;
		}
		relay->told_of_first += (size_t)sent;
		if (relay->told_of_first == block->size) {
			relay->told_of_first = 0;
			cds_list_del(&block->link);
			cds_list_add_tail(&block->link, &relay->told);
		}
	}
	if (relay->daemon_is_gone)
		shutdown(relay->engine, SHUT_WR);
}

static void hear_daemon(struct nd_relay *relay)
{
	uint8_t bytes[BLOCK_SIZE];
	struct nd_passed_fds passed;
	ssize_t size =
		nd_socket_receive_some(relay->daemon, bytes, sizeof(bytes), &passed, MSG_DONTWAIT);

	if (size <= 0) {
		relay->daemon_is_gone = size != -EAGAIN;
		return;
	}

	struct block *block = nd_allocated(malloc(sizeof(*block) + (size_t)size));
	*block = (struct block){.passed = passed, .size = (size_t)size};
	memcpy(block->bytes, bytes, block->size);
	cds_list_add_tail(&block->link, &relay->untold);
}

/* The daemon waits for these bytes, so sending may block. A failure shows as its hanging up. */
static void tell_daemon(struct nd_relay *relay, const uint8_t *bytes, size_t size,
			const struct nd_passed_fds *passed)
{
	size_t done = MIN(size, relay->to_drop);

	relay->to_drop -= done;
	relay->answered += size - done;
	for (ssize_t sent;
	     done < size && (sent = send_part(relay->daemon, bytes, size, done, passed, 0)) > 0;)
		done += (size_t)sent;
}

static void hear_engine(struct nd_relay *relay)
{
	uint8_t bytes[BLOCK_SIZE];

	while (relay->engine >= 0) {
		ND_CLEANUP(nd_passed_fds_close) struct nd_passed_fds passed;
		ssize_t size = nd_socket_receive_some(relay->engine, bytes, sizeof(bytes), &passed,
						      MSG_DONTWAIT);

		if (size == -EAGAIN)
			return;
		if (size > 0)
			tell_daemon(relay, bytes, (size_t)size, &passed);
		else
			nd_closep(&relay->engine);
	}
}

int nd_relay_connect(struct nd_relay *relay, struct nd_error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return nd_fail(err, -errno, "making a socket pair");
	relay->engine = ends[0];
	relay->engine_is_deaf = false;
	relay->to_drop = relay->answered;
	tell_engine(relay);
	return ends[1];
}

/* What the engine said and the daemon has not had is dropped: the next one says it again. */
void nd_relay_disconnect(struct nd_relay *relay)
{
	nd_closep(&relay->engine);
	cds_list_splice(&relay->told, &relay->untold);
	CDS_INIT_LIST_HEAD(&relay->told);
	relay->told_of_first = 0;
}

void nd_relay_watch(const struct nd_relay *relay, struct pollfd watched[2])
{
	const bool is_behind = first_untold(relay);

	/* While nobody takes its bytes, they wait in its socket. A hang-up is reported anyway. */
	watched[0] = (struct pollfd){.fd = relay->daemon_is_gone ? -1 : relay->daemon,
				     .events = relay->engine >= 0 && !is_behind ? POLLIN : 0};
	watched[1] = (struct pollfd){.fd = relay->engine,
				     .events = POLLIN |
					       (is_behind && !relay->engine_is_deaf ? POLLOUT : 0)};
}

void nd_relay_move(struct nd_relay *relay, const struct pollfd watched[2])
{
	if (watched[0].revents)
		hear_daemon(relay);
	if (watched[1].revents & ~POLLOUT)
		hear_engine(relay);
	if (relay->engine >= 0 && (watched[0].revents || (watched[1].revents & POLLOUT)))
		tell_engine(relay);
}

void nd_relay_request(struct nd_relay *relay, const void *bytes, size_t size)
{
	tell_daemon(relay, bytes, size, &(struct nd_passed_fds){0});
}

void nd_relay_reply(struct nd_relay *relay, const void *bytes, size_t size)
{
	hear_engine(relay);
	relay->to_drop = 0;
	tell_daemon(relay, bytes, size, &(struct nd_passed_fds){0});
	relay->answered = 0;
	free_blocks(&relay->told);
}
