/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeping one host from taking a node's memory or descriptors, however many connections it makes.
 */
#include "common/cleanup.h"
#include "consumerd/net/collector/connection.h"

#include <errno.h>
#include <string.h>

#define MAX_BUFFERED (32 * ND_MIB)
#define MAX_PART (4 * ND_MIB)

enum {
	MAX_STREAMS = 2048
};

static struct nd_host_share *find_or_add(struct cds_list_head *shares, const char *host)
{
	struct nd_host_share *share;

	cds_list_for_each_entry(share, shares, link)
		if (strcmp(share->host, host) == 0)
			return share;
	share = calloc(1, sizeof(*share) + strlen(host) + 1);
	if (share) {
		stpcpy(share->host, host);
		cds_list_add(&share->link, shares);
	}
	return share;
}

int nd_host_share_join(struct nd_rx_connection *connection, struct nd_error *err)
{
	connection->share = find_or_add(&connection->node->shares, connection->hello.name);
	if (!connection->share)
		return nd_fail(err, -ENOMEM, "welcoming it");
	connection->share->connections++;
	return 0;
}

void nd_host_share_leave(struct nd_rx_connection *connection)
{
	struct nd_host_share *share = ND_TAKE(connection->share);

	if (!share || --share->connections > 0)
		return;
	cds_list_del(&share->link);
	free(share);
}

static uint64_t most_buffered(const struct nd_reserve *reserve)
{
	return MIN(MAX_BUFFERED, reserve->allowed / 2);
}

/* Two parts fit, so that one is received while the other is written. */
uint64_t nd_host_share_part_size(const struct nd_rx_connection *connection, uint64_t body_size)
{
	uint64_t most = most_buffered(&nd_drain_home(connection->drain)->reserve);

	if (body_size <= most)
		return body_size;
	return MAX(MIN(most / 2, MAX_PART) / ND_RELAY_MAX_BLOCK, 1) * ND_RELAY_MAX_BLOCK;
}

bool nd_host_share_take_body(struct nd_rx_connection *connection, struct nd_rx_record *rx)
{
	struct nd_reserve *reserve = &nd_drain_home(connection->drain)->reserve;
	uint64_t *used = &connection->share->reserve_used;
	size_t size = rx->size;

	if (*used > 0 && *used + size > most_buffered(reserve))
		return false;
	rx->chain = nd_reserve_take_run(reserve, size, used);
	if (rx->chain != ND_NO_CHAIN)
		rx->bytes = nd_reserve_run(reserve, rx->chain, 0, &size);
	return rx->bytes;
}

void nd_host_share_release_body(struct nd_rx_connection *connection, struct nd_rx_record *rx)
{
	if (!ND_TAKE(rx->bytes))
		return;
	nd_reserve_give_back(&nd_drain_home(connection->drain)->reserve, rx->chain,
			     &connection->share->reserve_used);
	if (connection->retry.set)
		nd_rx_connection_wake(connection);
}

bool nd_host_share_has_spare_room(const struct nd_rx_connection *connection)
{
	const struct nd_reserve *reserve = &nd_drain_home(connection->drain)->reserve;

	return connection->share->reserve_used <= most_buffered(reserve) / 2 &&
	       reserve->used <= reserve->allowed / 4;
}

bool nd_host_share_allows_stream(const struct nd_rx_connection *connection)
{
	return connection->share->streams < MAX_STREAMS &&
	       connection->collector->open_streams < connection->collector->max_open_streams;
}
