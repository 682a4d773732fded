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

static struct nd_share *find_or_add(struct cds_list_head *shares, const char *host)
{
	struct nd_share *share;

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

int nd_share_join(struct nd_caller *caller, struct nd_error *err)
{
	caller->share = find_or_add(&caller->node->shares, caller->hello.name);
	if (!caller->share)
		return nd_fail(err, -ENOMEM, "welcoming it");
	caller->share->callers++;
	return 0;
}

void nd_share_leave(struct nd_caller *caller)
{
	struct nd_share *share = ND_TAKE(caller->share);

	if (!share || --share->callers > 0)
		return;
	cds_list_del(&share->link);
	free(share);
}

static uint64_t most_buffered(const struct nd_reserve *reserve)
{
	return MIN(MAX_BUFFERED, reserve->allowed / 2);
}

/* Two parts fit, so that one is received while the other is written. */
uint64_t nd_share_part_size(const struct nd_caller *caller, uint64_t body_size)
{
	uint64_t most = most_buffered(&nd_drain_home(caller->drain)->reserve);

	if (body_size <= most)
		return body_size;
	return MAX(MIN(most / 2, MAX_PART) / ND_RELAY_MAX_BLOCK, 1) * ND_RELAY_MAX_BLOCK;
}

bool nd_share_take_body(struct nd_caller *caller, struct nd_arrival *arrival)
{
	struct nd_reserve *reserve = &nd_drain_home(caller->drain)->reserve;
	uint64_t *used = &caller->share->reserve_used;
	size_t size = arrival->size;

	if (*used > 0 && *used + size > most_buffered(reserve))
		return false;
	arrival->chain = nd_reserve_take_run(reserve, size, used);
	if (arrival->chain != ND_NO_CHAIN)
		arrival->bytes = nd_reserve_run(reserve, arrival->chain, 0, &size);
	return arrival->bytes;
}

void nd_share_release_body(struct nd_caller *caller, struct nd_arrival *arrival)
{
	if (!ND_TAKE(arrival->bytes))
		return;
	nd_reserve_give_back(&nd_drain_home(caller->drain)->reserve, arrival->chain,
			     &caller->share->reserve_used);
	if (caller->retry.set)
		nd_caller_wake(caller);
}

bool nd_share_allows_stream(const struct nd_caller *caller)
{
	return caller->share->streams < MAX_STREAMS &&
	       caller->collector->open_streams < caller->collector->max_open_streams;
}
