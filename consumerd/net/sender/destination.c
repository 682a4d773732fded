/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/sender/destination.h"

#include "common/cleanup.h"
#include "consumerd/net/sender/link.h"

#include <ctype.h>
#include <string.h>
#include <xxhash.h>

#define POLL_PERIOD (5 * ND_MILLISECOND)
#define DIAL_TIMEOUT (2 * ND_SECOND)

/* Nothing says when a session ends, and one that takes snapshots has no chunk between them. */
enum {
	REMEMBERED_SESSIONS = 4096
};

struct session {
	struct cds_list_head link;
	struct nd_stream_key key;
	struct nd_destination *destination;
	unsigned open_chunks;
};

static uint64_t hash_name(const char *name, uint64_t seed)
{
	char *lower = strdupa(name);

	for (char *c = lower; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return XXH3_64bits_withSeed(lower, strlen(lower), seed);
}

static int by_score(const void *first, const void *second)
{
	const struct nd_destination *a = first, *b = second;

	return (a->score < b->score) - (a->score > b->score);
}

void nd_destinations_init(struct nd_destinations *destinations,
			  const struct nd_relay_settings *settings, const char *host)
{
	destinations->count = settings->collector_count;
	pthread_mutex_init(&destinations->lock, NULL);
	CDS_INIT_LIST_HEAD(&destinations->sessions);
	for (size_t i = 0; i < destinations->count; i++) {
		struct nd_destination *destination = &destinations->ranked[i];

		*destination = (struct nd_destination){
			.peer = &settings->collectors[i],
			.name = nd_peer_name_format(&settings->collectors[i]),
		};

		const uint64_t hash = hash_name(destination->name.text, 0);
		destination->tag = (uint32_t)hash ?: 1;
		destination->score = hash_name(host, hash);
	}
	qsort(destinations->ranked, destinations->count, sizeof(*destinations->ranked), by_score);
	for (size_t i = 0; i < destinations->count; i++)
		if (destinations->ranked[i].peer == settings->collectors)
			destinations->first_listed = &destinations->ranked[i];
}

void nd_destinations_deinit(struct nd_destinations *destinations)
{
	struct session *session, *next;

	if (destinations->count > 0)
		cds_list_for_each_entry_safe(session, next, &destinations->sessions, link)
			free(session);
}

struct nd_destination *nd_destinations_find(struct nd_destinations *destinations, uint32_t tag)
{
	for (size_t i = 0; i < destinations->count; i++)
		if (destinations->ranked[i].tag == tag)
			return &destinations->ranked[i];
	return destinations->first_listed;
}

enum nd_health nd_destination_health(const struct nd_destination *destination)
{
	enum nd_health best = ND_HEALTH_DOWN;

	for (size_t i = 0; i < destination->link_count; i++)
		best = MAX(best, destination->links[i]->health);
	return best;
}

static void add_user(struct nd_destination *destination)
{
	if (destination->users++ == 0)
		for (size_t i = 0; i < destination->link_count; i++)
			nd_link_nudge(destination->links[i]);
}

static bool is_up(struct nd_destination *destination)
{
	const struct timespec pause = nd_timespec(POLL_PERIOD);

	add_user(destination);
	for (uint64_t waited = 0;
	     waited < DIAL_TIMEOUT && nd_destination_health(destination) == ND_HEALTH_UNKNOWN;
	     waited += POLL_PERIOD)
		nanosleep(&pause, NULL);
	destination->users--;
	return nd_destination_health(destination) == ND_HEALTH_UP;
}

static struct nd_destination *choose(struct nd_destinations *destinations)
{
	if (destinations->count > 1 && destinations->are_dialled)
		for (size_t i = 0; i < destinations->count; i++)
			if (is_up(&destinations->ranked[i]))
				return &destinations->ranked[i];
	return destinations->ranked;
}

static struct session *find_session(struct nd_destinations *destinations,
				    const struct nd_stream_key *chunk)
{
	struct session *session;

	cds_list_for_each_entry_reverse(session, &destinations->sessions, link)
		if (memcmp(&session->key, chunk, offsetof(struct nd_stream_key, chunk)) == 0)
			return session;
	return NULL;
}

static void forget_a_session(struct nd_destinations *destinations)
{
	struct session *session;

	cds_list_for_each_entry(session, &destinations->sessions, link) {
		if (session->open_chunks > 0)
			continue;
		cds_list_del(&session->link);
		destinations->session_count--;
		free(session);
		return;
	}
}

/* Returns NULL for an unknown session, unless `*fresh` is there to become it. */
static struct nd_destination *open_chunk(struct nd_destinations *destinations,
					 const struct nd_stream_key *chunk, struct session **fresh)
{
	pthread_mutex_lock(&destinations->lock);

	struct session *session = find_session(destinations, chunk);
	if (session)
		cds_list_del(&session->link);
	else if ((session = ND_TAKE(*fresh)) && ++destinations->session_count > REMEMBERED_SESSIONS)
		forget_a_session(destinations);

	struct nd_destination *destination = session ? session->destination : NULL;
	if (session) {
		cds_list_add_tail(&session->link, &destinations->sessions);
		session->open_chunks++;
	}
	pthread_mutex_unlock(&destinations->lock);
	if (destination)
		add_user(destination);
	return destination;
}

struct nd_destination *nd_destinations_enter(struct nd_destinations *destinations,
					     const struct nd_stream_key *chunk, uint32_t tag)
{
	struct session *fresh = NULL;
	struct nd_destination *destination = open_chunk(destinations, chunk, &fresh);

	if (destination || !(fresh = malloc(sizeof(*fresh))))
		return destination;
	*fresh = (struct session){
		.key = *chunk,
		.destination = tag ? nd_destinations_find(destinations, tag) : choose(destinations),
	};
	/* The session's other domain may have come meanwhile, and then its choice holds. */
	destination = open_chunk(destinations, chunk, &fresh);
	free(fresh);
	return destination;
}

void nd_destinations_leave(struct nd_destinations *destinations, const struct nd_stream_key *chunk)
{
	pthread_mutex_lock(&destinations->lock);

	struct session *session = find_session(destinations, chunk);
	session->open_chunks--;
	session->destination->users--;
	pthread_mutex_unlock(&destinations->lock);
}
