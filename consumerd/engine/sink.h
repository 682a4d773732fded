/* SPDX-License-Identifier: GPL-2.0-only */
/* Where one stream's packets go.
 *
 * A sink that is slow or failing keeps the packets it was given and tries again. The reserve and
 * then the ring fill, and the tracer counts exactly what it cannot record. A sink drops a packet
 * only when its stream's deadline has passed, its chunk is cleared or deleted, memory runs out, or
 * the packet cannot be read. It ends each packet with a call from packet.h.
 *
 * Threads: any thread makes it; from `start` on, only its stream's drain thread touches it.
 * Lifetime: it frees itself after `close`, once it has called nd_sink_closed. */
#pragma once

#include "consumerd/engine/packet.h"

struct nd_sink {
	const struct nd_sink_ops *ops;
	struct nd_stream *stream;

	uint64_t chunk; /* the source's id for the sink's trace chunk */

	void *part; /* the source's slot for this stretch of its stream; freed when the sink closes
		     */

	/* Set when it is made, if it goes on from an earlier engine's sink. */
	uint64_t next_position; /* the packets before this have been stored */
	uint64_t continues; /* names the slot that says exactly what is stored; 0 if none does */

	/* The stream sets these. */
	struct cds_list_head link;
	bool flush_requested; /* somebody waits: finish the output now */
	bool gives_up;	      /* the time to wait is over: drop what still fails */
	bool erased;	      /* its chunk was cleared: it gives up, and what it drops is no loss */
	bool cut; /* at `close`: the tracer goes on, and nobody takes or counts its events */

	/* The sink keeps these current. */
	const char *path;    /* of where it writes, for `status` */
	enum nd_cause fault; /* ND_CAUSE_RING_FULL unless it is failing */
	bool reads_early; /* it reads a packet at once, and then keeps it until that is confirmed */
	bool needs_stable_bytes; /* so it pins the packets that it writes from the source */
};

struct nd_sink_ops {
	void (*start)(struct nd_sink *sink);

	/* Never refuses: the ring and the reserve bound what a sink holds. */
	void (*queue)(struct nd_sink *sink, struct nd_packet *packet);

	/* Acts on what was queued, and on a change of `flush_requested` or `gives_up`. */
	void (*commit)(struct nd_sink *sink);

	/* Records the loss with the trace. */
	void (*record_loss)(struct nd_sink *sink, const struct nd_loss *loss);

	/* Likewise for an incident. NULL if the sink has no place for one. */
	void (*record_incident)(struct nd_sink *sink, const struct nd_incident *incident);

	/* Optional. Tells of each packet that it dropped, once its events have been counted, which
	 * may be within nd_packet_dropped. A sink that has this does not close before then. */
	void (*record_dropped)(struct nd_sink *sink, const struct nd_loss *loss);

	/* Optional. Memory has run out: drops the newest parked packet that no write has, if `now`.
	 * Returns whether there was one. */
	bool (*shed)(struct nd_sink *sink, bool now);

	/* True if a reader would find all that was queued, and nothing else. */
	bool (*settled)(const struct nd_sink *sink);

	/* Finishes what was queued. `flush_requested` is set, and `commit` can still be called. */
	void (*close)(struct nd_sink *sink);

	/* Any thread, in place of `start`. */
	void (*abandon)(struct nd_sink *sink);
};

/* For sinks. `whole` is false if anything is missing from the output. */
void nd_sink_closed(struct nd_sink *sink, bool whole);
