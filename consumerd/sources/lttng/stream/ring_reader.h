/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads a ring packet by packet, ahead of what is consumed, and counts what it misses. It trusts
 * nothing that the ring says: one that fails is reported once and is empty from then on. */
#pragma once

#include "consumerd/sources/lttng/stream/loss_tracker.h"
#include "consumerd/sources/lttng/stream/ring.h"

struct nd_ring_reader {
	struct nd_ring *ring;
	const char *name;
	bool consuming;	     /* false for snapshots straight from the ring */
	bool leaves_packets; /* for a crash to find, though it takes each only once */
	atomic_bool failed;

	struct nd_ring_positions positions; /* when last looked at */
	uint64_t cursor;		    /* the next packet to take */
	uint64_t last_discarded;	    /* the tracer's count, in the last packet */
	struct nd_loss_tracker losses;
	uint64_t uncounted_losses; /* each is at least one event that the tracer did not count */
	bool damage_reported;
	struct nd_salvages *salvages; /* which stand in for unfinished packets */
};

enum nd_read {
	ND_READ_PACKET,
	ND_READ_SKIPPED, /* counted as lost; the cursor has moved */
	ND_READ_BLOCKED, /* a writer is still in the packet */
};

/* Updates `positions`, and moves the cursor past what was overwritten. */
void nd_ring_reader_look(struct nd_ring_reader *reader);

/* For a ring that an earlier engine read. `wanted` is the first packet that is not safe elsewhere,
 * or UINT64_MAX if that is not known. Any that have left the ring since are lost. */
void nd_ring_reader_resume(struct nd_ring_reader *reader, uint64_t wanted);

/* Gives the ring up. */
void nd_ring_reader_fail(struct nd_ring_reader *reader, const struct nd_error *err);

/* Where the closed packets end, when last looked at. */
uint64_t nd_ring_reader_end(const struct nd_ring_reader *reader);

/* On the trace's clock; 0 if the ring has failed. */
uint64_t nd_ring_reader_time(struct nd_ring_reader *reader);

/* Where the packets begin that it may yet take. */
uint64_t nd_ring_reader_oldest_wanted(const struct nd_ring_reader *reader);

/* The packet at the cursor, which must be closed. With `give_up_on_writers`, it is blocked only
 * while that packet is being salvaged. */
enum nd_read nd_ring_reader_take(struct nd_ring_reader *reader, struct nd_packet *packet,
				 bool give_up_on_writers);
void nd_ring_reader_release(struct nd_ring_reader *reader, struct nd_packet *packet);

/* Consumes all that is before the cursor. No packet may be held. */
void nd_ring_reader_catch_up(struct nd_ring_reader *reader);

/* Closes the open packet, and looks. True if the ring has moved on since before. */
bool nd_ring_reader_flush(struct nd_ring_reader *reader, bool even_if_empty);

bool nd_ring_reader_hides_loss(struct nd_ring_reader *reader);

/* Counts what the tracer has discarded and no packet has told of yet. */
void nd_ring_reader_update_losses(struct nd_ring_reader *reader);
uint64_t nd_ring_reader_lost_events(struct nd_ring_reader *reader);

/* No packet will follow in the present sink. */
void nd_ring_reader_close_losses(struct nd_ring_reader *reader);

/* Dates the incident, counts it, and has it kept with the trace. */
void nd_ring_reader_record(struct nd_ring_reader *reader, struct nd_incident incident);
