/* SPDX-License-Identifier: GPL-2.0-only */
/* All that a file sink does besides writing packets. It can block, so it runs on a worker. */
#pragma once

#include "consumerd/formats/ctf/index.h"
#include "consumerd/sinks/file/durability.h"
#include "consumerd/sinks/file/journal.h"

struct nd_trace_file {
	struct nd_file_series *series;
	uint64_t number;
	int data, index; /* -1 while closed */
	uint64_t index_size;
	bool bypass_cache; /* wanted */
	bool direct;	   /* achieved */
	bool write_back;   /* promptly, though it goes through the page cache */
	bool needs_stable_bytes;
	bool parallel; /* io_uring's workers make its direct writes side by side */
};

/* Done in this order. */
enum nd_file_op {
	ND_FILE_OP_TRIM = 1 << 0,     /* cut the file back to `stored` */
	ND_FILE_OP_INDEX = 1 << 1,    /* append the entries */
	ND_FILE_OP_EVICT = 1 << 2,    /* push what is stored out of the page cache */
	ND_FILE_OP_UNDIRECT = 1 << 3, /* stop using O_DIRECT */
	ND_FILE_OP_GROW = 1 << 4,     /* allocate from `grow_from` to `grow_to`, keeping its size */
	ND_FILE_OP_JOURNAL = 1 << 5,
	ND_FILE_OP_SYNC = 1 << 6, /* make all of that durable, then write the checkpoint */
	ND_FILE_OP_END = 1 << 7,  /* close the journal, and record how the stream ended */
	ND_FILE_OP_CLOSE = 1 << 8,
	ND_FILE_OP_OPEN = 1 << 9,    /* create file `next_number` */
	ND_FILE_OP_REOPEN = 1 << 10, /* only by itself; see resume.c */
};

/* Packets can be written while these run. */
#define ND_FILE_OPS_IN_BACKGROUND                                                     \
	(ND_FILE_OP_INDEX | ND_FILE_OP_EVICT | ND_FILE_OP_GROW | ND_FILE_OP_JOURNAL | \
	 ND_FILE_OP_SYNC)

struct nd_file_ops {
	unsigned wanted;
	uint64_t stored;
	const struct nd_index_entry *entries;
	size_t entry_count;
	bool last_try; /* an index that cannot be completed is removed, and readers rebuild it */
	struct nd_ending ending;
	bool keeps_mark; /* leave the mark, and write no ending */
	uint64_t next_number;
	unsigned replaces_earlier; /* the file of that number from before this many moves */
	uint64_t grow_from, grow_to;
	struct nd_journal *journal;
	struct nd_file_series *journal_series;
	struct nd_durability *durability;

	unsigned failed;
	bool ending_has_entries; /* those that the journal had no room for */
	struct nd_error error;	 /* of the last that failed, among those that hold packets up */
};

void nd_file_ops_do(struct nd_file_ops *ops, struct nd_trace_file *file);

/* ND_FILE_OP_SYNC, in durability.c. */
int nd_file_ops_sync(struct nd_file_ops *ops, struct nd_trace_file *file);

/* Once its data file is open. */
void nd_trace_file_choose_io(struct nd_trace_file *file);
