/* SPDX-License-Identifier: GPL-2.0-only */
/* How a stream ended. While it is open it has a mark, .NAME.unfinished, and its writer holds a lock
 * on its data file. Closing it turns the mark into .NAME.ended (docs/journal.md). That file is the
 * only evidence that nothing is missing from the end of the stream. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define ND_ENDING_SUFFIX ".ended"

struct nd_ending {
	bool cut; /* events after the last stored packet may be missing, uncounted */

	/* The end of the last stored packet on the trace's clock, or 0 if there is none. It ties
	 * the file to its stream: another writer may have reused the folder. */
	uint64_t last_time;
};

/* Reads the first line; any others are journal entries. -ENOENT if the stream has no such file. */
int nd_ending_read(int folder, const char *stream, struct nd_ending *ending, struct nd_error *err);

/* Takes over the stream's mark and its block, if it has one, and so works on a full disk. `entries`
 * are lines that the journal had no room for, or "". */
int nd_ending_write(int folder, const char *stream, const struct nd_ending *ending,
		    const char *entries, mode_t mode, struct nd_error *err);

/* Rewrites the ending in place to say "cut". If that fails, removes the file. */
int nd_ending_mark_cut(int folder, const char *stream, struct nd_error *err);

/* The lock goes with the last descriptor of this open file, so a crash releases it. */
void nd_announce_writer(int data);
bool nd_has_writer(int data);

/* An LTTng stream has the file .NAME.unfinished beside it until it ends, so one that is left tells
 * `numadrain recover` of a crash. It holds this header, the chunk's number and a newline, then, up
 * to the end of the file, the session's --shm-path folder, if it has one. */
#define ND_MARK_SUFFIX ".unfinished"
#define ND_MARK_HEADER "numadrain-unfinished 1\n"
