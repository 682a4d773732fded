/* SPDX-License-Identifier: GPL-2.0-only */
/* The flight recorder's memory: copies of each stream's latest packets, in its node's reserve.
 *
 * A stream keeps what came within `span` of its own latest activity, so an idle one keeps all that
 * it has. When the node's histories outgrow their budget, the largest loses its oldest packet.
 *
 * Threads: the drain thread alone. */
#pragma once

#include "consumerd/engine/packet.h"

#include <stddef.h>

/* A loss or an incident, which a snapshot's journal is to have too. */
struct nd_history_note {
	struct cds_list_head link;
	bool is_incident;
	union {
		struct nd_loss loss;
		struct nd_incident incident;
	};
};

struct nd_history_entry {
	struct cds_list_head link;
	struct cds_list_head notes; /* losses and incidents before this packet */
	struct nd_packet_facts facts;
	uint64_t kept_at;
	size_t size;
};

/* The histories of one node's streams. All zero keeps no history. */
struct nd_histories {
	struct nd_reserve *reserve;
	struct nd_history_entry *entries; /* indexed by the first page of the packet's chain */
	uint64_t span, after;
	unsigned sharers;
	uint64_t room, budget, ceiling; /* only protected history goes past the budget */
	uint64_t used;
	uint64_t largest; /* an upper bound on any one history's bytes */
	/* When a trigger fired, or ND_NEVER. Packets from the `span` before it are protected. */
	uint64_t protected_at;
	struct cds_list_head all;
	size_t count;
};

struct nd_history {
	struct nd_histories *node; /* NULL if the stream keeps none */
	struct cds_list_head link;
	struct cds_list_head entries; /* oldest first */
	struct cds_list_head notes;   /* losses and incidents after the newest packet */
	uint64_t owner; /* for its packets' records, if they are to outlive this engine */
	struct cds_list_head inherited; /* older packets, still in an earlier engine's reserve */
	uint64_t bytes;
	uint64_t forgotten_until; /* on the trace's clock; 0 while nothing is forgotten */
	unsigned empty_run;	  /* packets without events, at its end */

	bool is_being_read;
	struct nd_history_entry *pinned; /* this and all later ones are yet to be written */
};

/* The reserve is split equally among `sharers` users, of which the histories are one. `after` is
 * how much time after a trigger fires a snapshot should cover. */
int nd_histories_init(struct nd_histories *node, struct nd_reserve *reserve, unsigned sharers,
		      uint64_t span, uint64_t after, struct nd_error *err);
void nd_histories_deinit(struct nd_histories *node);

void nd_history_open(struct nd_history *history, struct nd_histories *node, uint64_t owner);

/* Accepts all zero. */
void nd_history_close(struct nd_history *history);

/* Adds a copy. False if there is no room, as all is protected: the packet is then noted as lost. */
bool nd_history_keep(struct nd_history *history, const struct nd_packet *packet, uint64_t now);

void nd_history_note_loss(struct nd_history *history, const struct nd_loss *loss);
void nd_history_note_incident(struct nd_history *history, const struct nd_incident *incident);

#define ND_HISTORY_BYTES_PER_TURN (2 * ND_MIB)

/* Copies about that much of `inherited` into this reserve, newest first. True if there is more. */
bool nd_history_move_inherited(struct nd_history *history, uint64_t bytes);

/* Closes it, but leaves its packets in the reserve for the next engine. Accepts all zero. */
void nd_history_leave(struct nd_history *history);

/* Not while it is being written to a snapshot. */
void nd_history_clear(struct nd_history *history);

/* The entry after `entry`, or the oldest if that is NULL. Returns NULL at the end. */
struct nd_history_entry *nd_history_next(struct nd_history *history,
					 const struct nd_history_entry *entry);

static inline nd_chain nd_history_chain(const struct nd_history *history,
					const struct nd_history_entry *entry)
{
	return (nd_chain)(entry - history->node->entries);
}

/* cold_copy.c: copying bytes that nobody is going to read soon. On x86-64 they bypass the cache,
 * which the traced programs then keep, and that takes about two thirds of memcpy's time. */

/* As memcpy. `to` must be page-aligned. */
void *nd_cold_copy(void *to, const void *from, size_t size);
