/* SPDX-License-Identifier: GPL-2.0-only */
/* The memory file behind a reserve, and which of its extents have memory. An extent is one huge
 * page, and its pages are in `chains` while it has memory.
 *
 * A claimed file has all of it from the start. Any other follows the demand, within its allowance.
 * Finding a huge page and punching a hole are both slow, so a worker does them: while packets flow
 * it keeps some free extents ready, and afterwards it gives them back.
 *
 * Threads: the reserve's drain thread. */
#pragma once

#include "common/units.h"
#include "consumerd/engine/reserve/allowance.h"
#include "consumerd/engine/reserve/chains.h"

enum {
	ND_RESERVE_RECORD_SIZE = 128
};

struct nd_reserve_file {
	uint8_t *bytes;

	/* A second file lets a later engine find what is in the first. For each page, it has room
	 * for a record of the chain that begins there, and then the chains' links. */
	uint8_t *table;
	int fd, table_fd; /* -1 for a file that has none */

	size_t page_size;
	uint32_t page_count, extent_count;
	struct nd_chains chains;
	bool claimed, locked;

	/* The rest is unused if it is claimed. */
	struct nd_allowance allowance;
	struct nd_loop *loop;
	uint8_t *states; /* by extent */

	struct nd_timer period;
	struct nd_demand {
		uint64_t used, flow; /* peaks: bytes in use, and bytes that arrived in one window */
	} demand, earlier_demand;    /* in this period, and in the last */
	uint64_t used, window_start, window_flow;

	struct nd_job job;
	unsigned drain_cpu;		   /* when the job began */
	uint32_t job_first, job_count;	   /* its extents; none while the worker is idle */
	bool job_failed, wants_huge_pages; /* the worker's, during a job */
};

/* Deinit after a failure too, and only once the loop has stopped. */
int nd_reserve_file_claim(struct nd_reserve_file *file, uint64_t size, int node,
			  struct nd_error *err);
int nd_reserve_file_open(struct nd_reserve_file *file, uint64_t size,
			 const struct nd_plan_drain *place, size_t drain_count,
			 struct nd_loop *loop, nd_allowance_changed *changed, struct nd_error *err);
void nd_reserve_file_deinit(struct nd_reserve_file *file);

/* Maps the two files of an earlier engine's reserve, from which nothing more is taken. Takes the
 * descriptors. */
int nd_reserve_file_inherit(struct nd_reserve_file *file, int fd, int table_fd,
			    struct nd_error *err);

/* False if RLIMIT_FSIZE has left it without descriptors. */
static inline bool nd_reserve_file_can_be_kept(const struct nd_reserve_file *file)
{
	return file->table && file->fd >= 0 && file->table_fd >= 0;
}

static inline void *nd_reserve_file_record(const struct nd_reserve_file *file, nd_chain chain)
{
	return file->table + (size_t)chain * ND_RESERVE_RECORD_SIZE;
}

/* The first page from `from` on whose record may be in use, or ND_NO_CHAIN. Sets `end` to where
 * that run of pages ends. Reading any other record would give it memory. */
nd_chain nd_reserve_file_next_record(const struct nd_reserve_file *file, nd_chain from,
				     nd_chain *end);

/* The contiguous bytes at `offset` in a chain. Sets `size` to their number. */
uint8_t *nd_reserve_file_run(const struct nd_reserve_file *file, nd_chain chain, size_t offset,
			     size_t *size);

/* Packets of this many bytes have come, and the next may need room at short notice. */
void nd_reserve_file_note_flow(struct nd_reserve_file *file, size_t size);

/* After each change of the bytes in use, and of the allowance. */
void nd_reserve_file_note_use(struct nd_reserve_file *file, uint64_t used);

/* For when the worker is behind: adds an extent on this thread, unless the file would then have
 * more than `limit` bytes. */
bool nd_reserve_file_grow(struct nd_reserve_file *file, uint64_t limit);
