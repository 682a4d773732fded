/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/sender/destination.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/list.h"
#include "common/text.h"
#include "consumerd/net/sender/link.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <uuid/uuid.h>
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

	nd_lowercase(lower);
	return XXH3_64bits_withSeed(lower, strlen(lower), seed);
}

static int by_score(const void *first, const void *second)
{
	const struct nd_destination *a = first, *b = second;

	return ND_COMPARE(b->score, a->score);
}

void nd_destinations_init(struct nd_destinations *destinations,
			  const struct nd_relay_settings *settings, const char *host,
			  const char *notes)
{
	destinations->count = settings->collector_count;
	destinations->notes = notes;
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

/* Takes from `patience` the time that it waits. */
static enum nd_health await_health(const struct nd_destination *destination, uint64_t *patience)
{
	const struct timespec pause = nd_timespec(POLL_PERIOD);

	for (; *patience > 0 && nd_destination_health(destination) == ND_HEALTH_UNKNOWN;
	     *patience -= POLL_PERIOD)
		nanosleep(&pause, NULL);
	return nd_destination_health(destination);
}

/* Collectors are dialled in turn, and all the rest at once after one that does not answer. */
static struct nd_destination *choose(struct nd_destinations *destinations)
{
	struct nd_destination *const first = destinations->ranked, *const end = first +
										destinations->count;
	struct nd_destination *each = first, *dialled = first;
	uint64_t patience = DIAL_TIMEOUT;

	for (; each < end; each++) {
		if (dialled == each)
			add_user(dialled++);
		if (await_health(each, &patience) == ND_HEALTH_UP)
			break;
		if (patience == 0 && dialled < end) {
			patience = DIAL_TIMEOUT;
			while (dialled < end)
				add_user(dialled++);
		}
	}
	while (dialled > first)
		(--dialled)->users--;
	return each < end ? each : first;
}

static bool has_notes(const struct nd_destinations *destinations)
{
	return destinations->count > 1 && *destinations->notes;
}

/* A symbolic link of this name holds a session's tag, for a later engine. */
static struct nd_path_text note_of(const struct nd_destinations *destinations,
				   const struct nd_stream_key *key)
{
	char origin[UUID_STR_LEN];
	struct nd_path_text path;

	uuid_unparse_lower(key->origin, origin);
	snprintf(path.text, sizeof(path.text), "%.1024s.session-%s-%" PRIu64, destinations->notes,
		 origin, key->session);
	return path;
}

static struct nd_destination *recall_or_choose(struct nd_destinations *destinations,
					       const struct nd_stream_key *key, uint32_t tag)
{
	const struct nd_path_text note = note_of(destinations, key);
	char text[16] = "";

	if (destinations->count == 1)
		return destinations->ranked;
	if (!tag && *destinations->notes && readlink(note.text, text, sizeof(text) - 1) > 0)
		tag = (uint32_t)strtoul(text, NULL, 16);
	return tag ? nd_destinations_find(destinations, tag) : choose(destinations);
}

/* Without it, only a session that has an open chunk is sure to keep its collector. */
static void leave_note(const struct nd_destinations *destinations, const struct nd_stream_key *key,
		       uint32_t tag)
{
	char text[16];

	snprintf(text, sizeof(text), "%08" PRIx32, tag);
	if (has_notes(destinations))
		(void)!symlink(text, note_of(destinations, key).text);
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
		if (has_notes(destinations))
			unlink(note_of(destinations, &session->key).text);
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
		.destination = recall_or_choose(destinations, chunk, tag),
	};
	/* The session's other domain may have come meanwhile, and then its choice holds. */
	destination = open_chunk(destinations, chunk, &fresh);
	free(fresh);
	leave_note(destinations, chunk, destination->tag);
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
