/* SPDX-License-Identifier: GPL-2.0-only */
/* What one host has stored, and which of it are finished chunks. Only a folder that the collector's
 * state shows to be one counts as such, so nothing that others have put there is ever deleted.
 *
 * Threads: one at a time. The calls block. */
#pragma once

#include "consumerd/net/collector/store.h"

#include <time.h>

/* A chunk's `ust` and `kernel` folders are one each. */
struct nd_finished_chunk {
	char *path;  /* "./SESSION/...", from the host's folder */
	char *state; /* ".state/UUID-ID/ID-DOMAIN"; without the ID for the one at the session's top
		      */
	uint64_t bytes;
	time_t last_write;
	struct timespec changed; /* its folder; until then it is not measured again */
	bool is_gone;		 /* deleted, or refusing to be */
};

/* Starts as zeros. */
struct nd_inventory {
	bool has_folder;
	uint64_t bytes;
	struct nd_finished_chunk *chunks; /* oldest first */
	size_t count;
};

/* Brings it up to date. After a failure it is as it was. */
int nd_inventory_take(struct nd_inventory *inventory, const struct nd_store *store,
		      const char *host, struct nd_error *err);
void nd_inventory_deinit(struct nd_inventory *inventory);

/* Fails with -EWOULDBLOCK if its session is in use at this moment. */
int nd_inventory_delete(struct nd_inventory *inventory, struct nd_finished_chunk *chunk,
			const struct nd_store *store, const char *host, struct nd_error *err);
