/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/state/keeper_link.h"

#include "common/list.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

struct kept {
	uint64_t key;
	struct nd_passed_fds passed;
};

/* For a lookup that finds the lowest key from `from` on. */
struct search {
	uint64_t from;
	const struct kept *best;
};

struct sending {
	int socket, result;
};

static int compare_keys(const void *first, const void *second)
{
	return ND_COMPARE(*(const uint64_t *)first, *(const uint64_t *)second);
}

static void free_entry(void *entry)
{
	nd_passed_fds_close(&((struct kept *)entry)->passed);
	free(entry);
}

int nd_fd_store_put(struct nd_fd_store *store, uint64_t key, struct nd_passed_fds *passed)
{
	struct nd_passed_fds earlier = nd_fd_store_take(store, key);
	struct kept *entry = malloc(sizeof(*entry));

	nd_passed_fds_close(&earlier);
	if (entry)
		*entry = (struct kept){key, *passed};
	if (entry && tsearch(entry, &store->tree, compare_keys)) {
		passed->count = 0;
		return 0;
	}
	free(entry);
	nd_passed_fds_close(passed);
	return -ENOMEM;
}

struct nd_passed_fds nd_fd_store_take(struct nd_fd_store *store, uint64_t key)
{
	struct kept **found = tfind(&key, &store->tree, compare_keys);

	if (!found)
		return (struct nd_passed_fds){0};

	struct kept *entry = *found;
	const struct nd_passed_fds passed = entry->passed;
	tdelete(entry, &store->tree, compare_keys);
	free(entry);
	return passed;
}

static int approach(const void *wanted, const void *candidate)
{
	struct search *search = (struct search *)wanted;
	int order = compare_keys(&search->from, candidate);

	if (order <= 0)
		search->best = candidate;
	return order;
}

bool nd_fd_store_next(const struct nd_fd_store *store, uint64_t from, uint64_t *key)
{
	struct search search = {.from = from};

	tfind(&search, &store->tree, approach);
	if (search.best)
		*key = search.best->key;
	return search.best;
}

static void send_entry(const void *node, VISIT visit, void *context)
{
	const struct kept *entry = *(const struct kept *const *)node;
	const struct nd_keeper_head head = {.kind = ND_KEEPER_KEEP, .key = entry->key};
	struct sending *sending = context;

	if ((visit == postorder || visit == leaf) && sending->result == 0)
		sending->result = nd_keeper_send(sending->socket, head, NULL, &entry->passed);
}

int nd_fd_store_send(const struct nd_fd_store *store, int socket)
{
	struct sending sending = {.socket = socket};

	twalk_r(store->tree, send_entry, &sending);
	return sending.result;
}

void nd_fd_store_deinit(struct nd_fd_store *store)
{
	tdestroy(store->tree, free_entry);
	store->tree = NULL;
}
