/* SPDX-License-Identifier: GPL-2.0-only */
/* The collectors of `relay.to`, and which of them each session goes to.
 *
 * A host ranks them by a hash of its own name and theirs, so hosts spread evenly, and adding or
 * removing a collector moves only that collector's share. A host connects to its first, and to
 * others only while it has something for them.
 *
 * Threads: any. */
#pragma once

#include "consumerd/net/protocol.h"

#include <pthread.h>
#include <stdatomic.h>
#include <urcu/list.h>

struct nd_link;

enum nd_health {
	ND_HEALTH_DOWN,
	ND_HEALTH_UNKNOWN,
	ND_HEALTH_UP,
};

struct nd_destination {
	const struct nd_peer_name *peer;
	struct nd_peer_text name;
	uint32_t tag; /* stands for it in the spool, and for the next engine; never 0 */
	uint64_t score;
	atomic_uint users; /* open chunks, and sessions that wait to hear whether it is up */
	size_t link_count;
	struct nd_link *links[ND_RELAY_MAX_LINKS];
};

struct nd_destinations {
	size_t count;
	struct nd_destination ranked[ND_MAX_COLLECTORS];
	struct nd_destination *first_listed;
	const char *notes;

	pthread_mutex_t lock;	       /* a leaf */
	struct cds_list_head sessions; /* the one used longest ago first */
	size_t session_count;
};

/* Each session's collector is noted under a path that begins with `notes`, unless that is "". Both
 * it and `settings` must outlive the destinations. */
void nd_destinations_init(struct nd_destinations *destinations,
			  const struct nd_relay_settings *settings, const char *host,
			  const char *notes);
void nd_destinations_deinit(struct nd_destinations *destinations);

/* The first in `relay.to` stands in for one that is no longer there. */
struct nd_destination *nd_destinations_find(struct nd_destinations *destinations, uint32_t tag);

/* For a chunk that opens. `tag` is where an earlier engine sent it, or 0. For a new session, this
 * waits up to 4 s for collectors whose health is unknown. NULL without memory. */
struct nd_destination *nd_destinations_enter(struct nd_destinations *destinations,
					     const struct nd_stream_key *chunk, uint32_t tag);
void nd_destinations_leave(struct nd_destinations *destinations, const struct nd_stream_key *chunk);

/* That of its best link. */
enum nd_health nd_destination_health(const struct nd_destination *destination);
