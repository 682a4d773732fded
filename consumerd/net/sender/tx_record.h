/* SPDX-License-Identifier: GPL-2.0-only */
/* One record on its way to the collector. Whoever makes it hands it to a link, and gets it back
 * once it is acknowledged, spooled or given up. Meanwhile its packet may move from its ring to the
 * reserve. */
#pragma once

#include "consumerd/net/protocol.h"

/* What a link knows of one stream. */
struct nd_tx_stream {
	atomic_bool gives_up, erased; /* the sink's, as nd_sink has them */

	/* Only the link's thread touches these. */
	uint64_t urgent_until; /* somebody waits for the records numbered below this */
	uint64_t skipped_in;   /* the last spill that had no room for one of them */
};

/* A larger packet is never copied to the heap where that can be avoided, as such copies would
 * double the ring. */
#define ND_TX_MAX_COPY (8 * ND_MIB)

struct nd_tx_record {
	/* Set by its creator. A record without a `home` belongs to the link. */
	struct nd_loop *home;
	void (*returned)(struct nd_task *task);
	void *owner;
	struct nd_tx_stream *stream; /* may be NULL */
	struct nd_packet *packet;    /* likewise */
	uint64_t number;
	bool urgent;	 /* somebody waits for it, and so for its stream's earlier ones */
	bool holds_ring; /* its packet will never be parked */
	bool is_steady;	 /* no program can truncate the ring that has its packet */
	bool essential;	 /* small, and the trace needs it: anything but a packet of events */

	enum nd_tx_outcome {
		ND_TX_SAFE,
		ND_TX_POSTPONED, /* the link keeps a copy, in memory only */
		ND_TX_GIVEN_UP,
		ND_TX_UNREADABLE, /* a program truncated its ring */
	} outcome;

	/* The link's. */
	struct nd_task task;
	struct nd_link *link;
	struct cds_list_head order, urgency;
	struct nd_segment *segment; /* if it was read from the spool */
	uint8_t *body;		    /* from malloc; NULL if it is where its packet has it */
	uint64_t queued_at;
	uint64_t sent_as; /* its number on the connection, from 1; 0 if it is unsent */
	bool spilling, acknowledged;

	size_t body_size, head_size;
	uint8_t head[];
};

static inline struct nd_tx_record *nd_first_tx_record(struct cds_list_head *records)
{
	return ND_FIRST(records, struct nd_tx_record, order);
}

/* These give NULL without memory. */
struct nd_tx_record *nd_tx_record_new(const struct nd_record *record);
struct nd_tx_record *nd_tx_record_from_bytes(const uint8_t *head, const uint8_t *body);

/* A copy that has no `home`, and owns its bytes. */
struct nd_tx_record *nd_tx_record_copy(const struct nd_tx_record *record);

void nd_tx_record_free(struct nd_tx_record *record); /* accepts NULL */

/* For a packet that is not parked: a program can change or truncate its ring at any time. */
int nd_tx_record_copy_body(struct nd_tx_record *record);

/* For a packet that may yet be parked: after this, its bytes stay where they are. False without
 * memory. */
bool nd_tx_record_fix_body(struct nd_tx_record *record);

/* Copies bytes of a body that is still in its ring. False if it is not: use nd_tx_record_run. */
bool nd_tx_record_read_ring(const struct nd_tx_record *record, void *to, size_t offset,
			    size_t size);

/* The contiguous bytes of its body at `offset`. Sets `size` to their number. */
const uint8_t *nd_tx_record_run(const struct nd_tx_record *record, size_t offset, size_t *size);
