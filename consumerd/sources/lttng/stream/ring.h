/* SPDX-License-Identifier: GPL-2.0-only */
/* One CPU's ring buffer, whichever tracer fills it. A position is a count of bytes since the ring
 * was made; packets begin at multiples of `packet_size`.
 *
 * Threads: its stream's drain thread, unless a call says otherwise. No call waits for a writer. */
#pragma once

#include "consumerd/engine/packet.h"
#include "consumerd/sources/lttng/wire/protocol.h"

struct nd_ring_positions {
	uint64_t consumed;
	uint64_t produced; /* inside the open packet, if there is one */
};

struct nd_ring_clock {
	uint64_t time;
	uint64_t stream_class; /* which tells a reader what clock that is */
};

struct nd_ring {
	const struct nd_ring_ops *ops;
	void *slot; /* the parent of its stream's */
	uint64_t packet_size;
	size_t header_size;
	uint64_t packet_count;	 /* 0 if the tracer does not say */
	unsigned depth;		 /* packets that can be held at once */
	unsigned high_watermark; /* closed packets in it that leave its writers short of room */
	bool consumes_early; /* a packet leaves it when it is held, and so dies with the engine */
	bool survives_crash; /* so a packet stays in it until it is stored */

	/* For a ring that programs share. */
	const struct nd_repair_ops *repair_ops; /* NULL if its writers always finish their events */
	const struct nd_owner_ops *owner_ops;	/* NULL unless they sign their packets */
	uintptr_t address;			/* of our mapping */
	bool overwrites;

	/* Added to the discarded count of each packet that is held, so that readers show the gaps
	 * that the tracer does not know of. Only for a ring with `repair_ops`. */
	uint64_t added_discards;

	int wait_fd;	       /* signals edges: new packets, and the end */
	bool woken_by_timer;   /* so packets appear well before they are signalled */
	bool ends_by_itself;   /* the tracer flushes it last, and then it must not be flushed */
	bool shared_positions; /* any thread may call `sample` */
};

enum nd_hold {
	ND_HOLD_TAKEN,
	ND_HOLD_UNFINISHED, /* a writer is still in it */
	ND_HOLD_OVERWRITTEN,
	ND_HOLD_DAMAGED, /* only this packet is unusable */
	ND_HOLD_FAILED,	 /* the whole ring is unusable */
};

/* Once a call has failed, only `free` and `expect_end` may follow. */
struct nd_ring_ops {
	int (*sample)(struct nd_ring *ring, struct nd_ring_positions *positions,
		      struct nd_error *err);

	/* Closes the open packet. If none is, `even_if_empty` makes one, given room. */
	int (*flush)(struct nd_ring *ring, bool even_if_empty, struct nd_error *err);

	/* Protects the closed packet at `packet->position` from writers, and describes it. */
	enum nd_hold (*hold)(struct nd_ring *ring, struct nd_packet *packet, struct nd_error *err);

	/* Oldest first. With `consume`, its room goes back to the writers. */
	int (*release)(struct nd_ring *ring, const struct nd_packet *packet, bool consume,
		       struct nd_error *err);

	/* Consumes the closed packets before `position` unread. None may be held. */
	int (*skip)(struct nd_ring *ring, uint64_t position, struct nd_error *err);

	/* True if events were discarded that no packet tells of: `told` is the last one's count. */
	bool (*hides_loss)(struct nd_ring *ring, uint64_t told);

	int (*read_clock)(struct nd_ring *ring, struct nd_ring_clock *now, struct nd_error *err);

	void (*free)(struct nd_ring *ring); /* any thread */

	/* The rest are optional. */

	/* Events discarded so far, where the ring knows more than its packets. */
	uint64_t (*discarded)(struct nd_ring *ring);

	/* True if no writer has yet come to where a released packet lay. */
	bool (*is_untouched)(struct nd_ring *ring, uint64_t position);

	/* Takes note of a signal on `wait_fd`. */
	void (*acknowledge)(struct nd_ring *ring);

	/* The channel is gone: have `wait_fd` hang up as soon as the writers have. */
	void (*expect_end)(struct nd_ring *ring);

	/* For a ring that hangs up without an edge. Asked when all its packets are consumed. */
	bool (*has_ended)(struct nd_ring *ring);

	/* Nothing has come for a while. */
	void (*rest)(struct nd_ring *ring);

	/* Has the closed packets that ended `age` ago, or all for 0, give back their memory once
	 * they are consumed. With `drops`, they are consumed now, unread. */
	void (*reclaim)(struct nd_ring *ring, uint64_t age, bool drops);

	/* Adds those that have done so since the last call, and says how many are still to. */
	void (*count_reclaimed)(struct nd_ring *ring, struct nd_memory_entry *entry);

	bool (*has_been_idle)(struct nd_ring *ring, uint64_t age);
};

/* For `hold`, in ring_reader.c: fills in the packet's size and facts. False if the header is not
 * sound on this machine. */
bool nd_packet_header_read(const struct nd_packet_header *header, uint64_t capacity,
			   struct nd_packet *packet);
