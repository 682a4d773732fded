/* SPDX-License-Identifier: GPL-2.0-only */
/* Asks the session daemon for new metadata. Left alone it sends none until tracing stops, and a
 * crash before that would leave the trace unreadable.
 *
 * A request can wait on a lock that the session daemon holds until control has answered a command,
 * so requests have a thread of their own. Request only for a channel that has been set up: for any
 * other, no answer ever comes. */
#pragma once

#include "consumerd/sources/lttng/ust/metadata_cache.h"

struct nd_requester;

/* Borrows `socket`. Notes each request's channel in `requested_key`, for the next engine. */
int nd_requester_start(struct nd_requester **requester, int socket, struct nd_state *state,
		       uint64_t *requested_key, struct nd_error *err);

/* Before any request: takes the answer to the one that the last engine left unfinished. `cache` is
 * NULL if its channel has gone. */
int nd_requester_finish_exchange(struct nd_requester *requester, struct nd_metadata_cache *cache,
				 struct nd_error *err);

/* Abandons the requests that are left, and shuts the socket down. Accepts NULL. Until the caller
 * frees it, nd_requester_refresh_now may be called, and fails. */
void nd_requester_stop(struct nd_requester *requester);

/* Returns at once. `waiter` may be NULL; it is posted afterwards, whatever the outcome. */
void nd_requester_refresh_soon(struct nd_requester *requester, struct nd_metadata_cache *cache,
			       struct nd_waiter *waiter);

/* Returns once the cache has all the text there is. */
int nd_requester_refresh_now(struct nd_requester *requester, struct nd_metadata_cache *cache,
			     struct nd_error *err);
