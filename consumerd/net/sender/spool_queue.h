/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/engine/loop/disk_queue.h"
#include "consumerd/net/sender/segment.h"

/* One link's records in the spool, oldest first. It appends them to segments, reads those back for
 * each new connection, and removes what is acknowledged. Workers do the I/O.
 *
 * Threads: that of `disk_queue`'s loop. Any thread may read `is_full`. */

/* Room comes back a segment at a time. */
#define ND_MAX_SEGMENT (8 * ND_MIB)

enum {
	ND_MAX_SPILL = 1024 /* records in one write */
};

struct nd_spool_queue;

struct nd_spool_queue_ops {
	/* The owner's records in memory, in order. NULL gives the first. */
	struct nd_tx_record *(*after)(struct nd_spool_queue *queue, struct nd_tx_record *record);

	/* A write has ended, and this record of it is now spooled or acknowledged. */
	void (*safe)(struct nd_spool_queue *queue, struct nd_tx_record *record);

	/* A segment with that many bytes of packets has been acknowledged. */
	void (*delivered)(struct nd_spool_queue *queue, uint64_t bytes);
};

struct nd_spool_queue {
	/* The owner sets these, and then calls nd_spool_queue_init. */
	const struct nd_spool_queue_ops *ops;
	struct nd_spool *spool;
	unsigned link_number;
	uint32_t collector;
	struct nd_disk_queue *disk_queue;
	struct nd_turn *turn; /* is asked for when a job ends */

	/* The owner may read these, and clears the first. */
	atomic_bool is_full;
	uint64_t bytes;
	uint64_t epoch;	   /* rises with each rewind */
	char trouble[256]; /* "" unless it is failing */

	struct cds_list_head segments, loaded;
	uint64_t loaded_bytes;
	uint64_t spills;       /* ever tried */
	uint64_t paused_until; /* after finding no room */
	uint64_t retry_at;     /* after a failed write */

	/* Each `segment` is NULL unless its job is under way. */
	struct nd_spill {
		struct nd_job job;
		struct nd_segment *segment;
		uint64_t end, size;
		size_t count;
		struct nd_tx_record *records[ND_MAX_SPILL];
		struct nd_error error;
	} spill;
	struct nd_load {
		struct nd_job job;
		struct nd_segment *segment;
		uint64_t epoch, paused_until;
		struct nd_segment_reading reading;
		struct nd_error error;
	} load;
	struct nd_removal {
		struct nd_job job;
		struct nd_segment *segment;
	} removal;
};

void nd_spool_queue_init(struct nd_spool_queue *queue);
void nd_spool_queue_deinit(struct nd_spool_queue *queue);

/* Takes a segment that an earlier process left. */
void nd_spool_queue_inherit(struct nd_spool_queue *queue, struct nd_segment *segment);

bool nd_spool_queue_is_empty(const struct nd_spool_queue *queue);
bool nd_spool_queue_is_writing(const struct nd_spool_queue *queue);
bool nd_spool_queue_is_idle(const struct nd_spool_queue *queue); /* no job is under way */

/* Begins to write the owner's oldest records, unless it is writing or has just found no room. */
void nd_spool_queue_spill(struct nd_spool_queue *queue);

/* Lets the next spill look for room at once. */
void nd_spool_queue_retry_now(struct nd_spool_queue *queue);

/* The next record to send, if it has been read. Taking it gives it to the caller. `sent_as` is 0
 * for one that is left out. */
struct nd_tx_record *nd_spool_queue_peek(struct nd_spool_queue *queue);
void nd_spool_queue_take(struct nd_spool_queue *queue, struct nd_tx_record *record,
			 uint64_t sent_as);
bool nd_spool_queue_is_sent(struct nd_spool_queue *queue);

/* Removes what the present connection has acknowledged, and reads ahead for it. */
void nd_spool_queue_advance(struct nd_spool_queue *queue, bool connected, uint64_t acknowledged);

/* The connection has ended, so the next begins with the first record. */
void nd_spool_queue_rewind(struct nd_spool_queue *queue);
