/* SPDX-License-Identifier: GPL-2.0-only */
/* What a collector adds to a file sink: it says which of the records that it was given would
 * survive a power cut, and goes on from exactly there.
 *
 * The files are synced, and then a checkpoint with their lengths. Whatever lies past a checkpoint
 * was never acknowledged, so the sender still has it. Any failure is handled the same way: the sink
 * acknowledges nothing more, and the next one starts from the checkpoint. */
#pragma once

#include "common/clock.h"
#include "consumerd/sinks/file/journal.h"

/* Each sync costs a few flushes of the disk, and each millisecond between two costs the sender a
 * millisecond's packets in memory. */
#define ND_SYNC_PERIOD (40 * ND_MILLISECOND)

enum {
	ND_RECEIPT_CAUSES = 16
};

/* How much of its sender's stream a sink has. The sink itself only reads `records`. */
struct nd_receipt {
	uint64_t records, packets;
	uint64_t last_time;
	struct nd_loss_count lost[ND_RECEIPT_CAUSES]; /* by the protocol's numbers */
};

/* As it is stored: one sector, which a disk writes whole or not at all. */
struct nd_checkpoint {
	char format[24];
	uint64_t moves, number; /* which of the stream's files is the last */
	uint64_t stored, index_size, journal_size;
	struct nd_receipt receipt;
};

/* It must outlive its sink. */
struct nd_durability {
	int fd;				 /* of the checkpoint */
	struct nd_checkpoint checkpoint; /* the worker's, during a sync */
	struct nd_receipt stored;	 /* the source keeps this current */
	uint64_t synced_at;
	uint64_t awaited_records; /* the source wants a sync as soon as this many are stored */
	uint64_t partial;	  /* the sink's, as a sync began */
	bool wants_check;  /* the source wants a sync with no new records, so that `confirm` runs */
	bool has_past;	   /* its first record on this connection is not the stream's first */
	bool omits_ending; /* its sender cannot say whether the stream ended in order */

	/* On the worker, before `checkpoint` is written: fails unless a reader would find the open
	 * file under `name`. `data` is -1 if none is open. May be NULL. */
	int (*confirm)(struct nd_durability *durability, const char *name, int data,
		       struct nd_error *err);

	/* The sink wakes its stream when these change. */
	uint64_t durable_records;
	bool broken;
	bool discards_file; /* the sync that it asks for removes empty metadata instead */
	bool lost_journal;  /* when it was resumed */
	struct nd_error error;
};

/* Can block. Before the sink starts: cuts its files back to the checkpoint in `durability->fd`,
 * which is empty for a new stream. If its file is gone, the checkpoint's `stored` becomes 0. After
 * a failure, abandon the sink. */
int nd_file_sink_resume(struct nd_sink *sink, struct nd_durability *durability,
			const struct nd_journal_heading *heading, struct nd_error *err);

/* Adds a journal entry for the record that `stored` is about to count. Safe to call from the
 * source's `stored` callback. */
void nd_file_sink_add_loss(struct nd_sink *sink, const struct nd_loss *loss);
void nd_file_sink_add_incident(struct nd_sink *sink, const struct nd_incident *incident);

/* These can block. */
int nd_checkpoint_read(int fd, struct nd_checkpoint *checkpoint, struct nd_error *err);
int nd_checkpoint_write(int fd, const struct nd_checkpoint *checkpoint, struct nd_error *err);
