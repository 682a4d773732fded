/* SPDX-License-Identifier: GPL-2.0-only */
/* The inside of a collector, for the files that make it up. A caller is one connection.
 *
 * Records are stored by stream and acknowledged in the order they came. Any failure ends the
 * connection: its sender still has all that was not acknowledged, and the streams' checkpoints say
 * where to go on.
 *
 * Threads: the host's makes and frees a caller. In between, it belongs to its drain thread. */
#pragma once

#include "consumerd/engine/loop/acceptor.h"
#include "consumerd/net/codec.h"
#include "consumerd/net/collector/collector.h"
#include "consumerd/net/collector/store.h"
#include "consumerd/net/transport.h"

struct nd_collector {
	struct nd_engine *engine;
	struct nd_loop *loop;
	struct nd_shelf shelf;
	struct nd_tls tls;
	struct nd_acceptor acceptor;
	struct cds_list_head callers;
	unsigned caller_count;
	uint64_t last_id;

	unsigned max_open_streams;
	atomic_uint open_streams;

	struct nd_collector_node {
		struct nd_lane *lane; /* to the output's disk */
		unsigned cpu;	      /* stands for the node when disks are chosen */
		unsigned caller_count;

		/* Its drain thread's. */
		unsigned next_disk;
		struct cds_list_head shares;
	} nodes[];
};

/* What one host has of one node, over all its connections there. */
struct nd_share {
	struct cds_list_head link;
	unsigned callers, streams;
	uint64_t reserve_used;
	char host[];
};

/* A record, from its head until it is acknowledged. A packet that is too large to hold has one of
 * these for each part. */
struct nd_arrival {
	struct cds_list_head order; /* on its connection */
	struct cds_list_head link;  /* in its stream */
	struct nd_record_start start;
	uint64_t number, packets;
	uint64_t before, size,
		after; /* bytes of the body: in earlier parts, this one and later ones */
	union {
		struct nd_packet_facts facts;
		struct nd_record_incident incident;
	};
	uint8_t *bytes; /* its body, until that is written */
	nd_chain chain;
	uint8_t *head; /* of a chunk's end */
	bool durable;
	unsigned loss_count;
	struct nd_record_loss losses[];
};

struct nd_caller;

struct nd_intake {
	int (*step)(struct nd_caller *caller, struct nd_error *err); /* see intake.c */
	size_t have;
	union {
		struct nd_record_start start;
		uint8_t head[ND_RELAY_MAX_HEAD];
	};
	struct nd_record record;
	struct nd_arrival *arrival;
	size_t part_done;
	struct nd_block_header block;
	bool block_waits; /* for the next part, as this one has no room for it */
	uint8_t *packed;  /* NULL without compression */
	uint64_t unpacked;
	struct nd_codec codec;
	uint64_t heard_at, heard_bytes;
};

struct nd_caller {
	struct nd_collector *collector;
	struct nd_collector_node *node;
	struct nd_drain *drain;
	struct nd_loop *loop;
	int socket;
	uint64_t id;
	struct nd_address_text address;
	struct nd_relay_hello hello; /* fixed once `greeted` is posted */

	/* The host's. */
	struct cds_list_head link;
	struct nd_task begin, greeted, ended;
	bool known;
	const char *_Atomic dismissal; /* why it must go; "" if that is nobody's fault */

	struct nd_transport *transport;
	struct nd_watch watch;
	struct nd_turn turn;
	struct nd_timer tick, retry;
	struct nd_link_entry entry;
	struct nd_intake intake;
	bool secured, welcomed; /* it is past the handshake; past the greeting */
	bool reply_due, closing;

	struct cds_list_head arrivals; /* oldest first */
	unsigned arrival_count;
	uint64_t durable_count, durable_bytes, undurable_bytes;
	struct nd_share *share; /* NULL until it is welcomed */

	void *inflows_by_key;	      /* for tsearch */
	struct cds_list_head inflows; /* the one used longest ago first */
	unsigned inflow_count;

	struct nd_job chunk_job;
	struct nd_arrival *chunk_end; /* NULL unless that job is under way */
	struct nd_error chunk_error;
};

static inline void nd_caller_wake(struct nd_caller *caller)
{
	nd_loop_ask_turn(caller->loop, &caller->turn);
}

/* caller.c */
void nd_caller_begin(struct nd_task *begin);
void nd_caller_reply(struct nd_caller *caller, enum nd_relay_reply_kind kind, uint64_t value,
		     const char *text);

/* Logs why, tells the sender, and closes. */
void nd_caller_refuse(struct nd_caller *caller, const struct nd_error *why);

/* share.c */
int nd_share_join(struct nd_caller *caller, struct nd_error *err);
void nd_share_leave(struct nd_caller *caller);

/* The size of the parts in which a body is received. */
uint64_t nd_share_part_size(const struct nd_caller *caller, uint64_t body_size);

/* False if there is no room for it now. */
bool nd_share_take_body(struct nd_caller *caller, struct nd_arrival *arrival);
void nd_share_release_body(struct nd_caller *caller, struct nd_arrival *arrival);

bool nd_share_allows_stream(const struct nd_caller *caller);

/* intake.c */
void nd_intake_init(struct nd_caller *caller);
int nd_intake_read(struct nd_caller *caller, struct nd_error *err);
void nd_intake_deinit(struct nd_caller *caller);

/* inflow.c */

/* Hands a record, or a part of one, to its stream. Returns 0 if another stream must close first,
 * and then 1. */
int nd_inflow_deliver(struct nd_caller *caller, const struct nd_record *record, const uint8_t *head,
		      struct nd_arrival *arrival, struct nd_error *err);

/* Closes its streams, behind what they have. */
void nd_inflows_dismiss(struct nd_caller *caller);

/* Of those that have had no record since then, closes any that are removed or in others' way. */
void nd_inflows_review(struct nd_caller *caller, uint64_t idle_since);

/* Closes those of a chunk. True if it has none open. */
bool nd_inflows_leave_chunk(struct nd_caller *caller, const struct nd_stream_key *key);
