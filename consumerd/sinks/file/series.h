/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of one stream's files in one trace folder: NAME, or NAME_0, NAME_1 and so on under a
 * size limit, each with its index. Creating and removing can block, and act as the folder's owner.
 */
#pragma once

#include "common/file.h"
#include "common/log.h"
#include "consumerd/engine/trace_chunk.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/sinks/file/region.h"
#include "consumerd/sinks/file/routing/metadata_copy.h"
#include "consumerd/sinks/file/routing/route.h"

#include <limits.h>

struct nd_file_name {
	char text[NAME_MAX + 64]; /* a longer one than NAME_MAX is the system's to refuse */
};

/* Which files a stream has made in a chunk, so that a later engine can erase them. */
struct nd_series_slot {
	uint64_t file_count;
	unsigned moves;
	bool numbered, indexed, has_sidecars;
	char strings[]; /* its directory, then its name */
};

struct nd_file_series {
	struct nd_file_series *next;	/* the chunk's list */
	struct nd_file_series *sibling; /* the same stream's other series, after a move */
	struct nd_route route;		/* `disk` is NULL for files that stay in the folder */
	const char *name;
	struct nd_region region;
	const char *shm_root; /* NULL if it gets no mark (sidecar/ending.h) */
	bool numbered, indexed, has_journal, leads_channel;
	bool has_sidecars; /* it is the first series of a stream of events */
	bool begun;
	bool is_adopted;	     /* its slot is an earlier engine's */
	bool lacks_metadata;	     /* it is a trace's metadata, whose end was given up */
	uint64_t file_count;	     /* that may exist */
	struct nd_series_slot *slot; /* may be NULL */
	struct nd_metadata_copier copier;
	char strings[];
};

/* `disk` is "" for the trace's folder. Both give NULL without memory. */
struct nd_file_series *nd_file_series_new(const struct nd_file_home *home, const char *disk,
					  const struct nd_sink_request *request);
struct nd_file_series *nd_file_series_add_sibling(struct nd_file_series *series, const char *name,
						  const char *disk);

/* The base name of the stream's files after `moves` moves. */
struct nd_file_name nd_file_series_name_after(const struct nd_file_series *first, unsigned moves);

/* Makes its slot. False without memory. */
bool nd_file_series_keep(struct nd_file_series *first, struct nd_slot_parent chunk);

/* Before a file is created. Does not block. */
void nd_file_series_note_file(struct nd_file_series *first, unsigned moves, uint64_t number);

/* Frees its siblings too. Accepts NULL. */
void nd_file_series_free(struct nd_file_series *series);

/* A line of the log that begins with the files' path. */
void nd_file_series_log(const struct nd_file_series *series, int level, const char *format, ...)
	ND_PRINTF(3, 4);

/* Creates empty files in place of any earlier ones. `index` is -1 for a series without. */
int nd_file_series_create(struct nd_file_series *series, uint64_t number, int *data, int *index,
			  struct nd_error *err);

/* Reopens a series' existing files, following their links. Each member is a descriptor, which the
 * caller closes, or a negative errno. */
struct nd_reopened {
	int data, index, journal;
};

struct nd_reopened nd_file_series_reopen(struct nd_file_series *series, uint64_t number,
					 struct nd_file_series *first);

/* The disk that its first file was created on; false if there is no such file. */
bool nd_file_series_find_disk(struct nd_file_series *series, char disk[PATH_MAX]);

/* Returns a descriptor. */
int nd_file_series_create_journal(struct nd_file_series *series, struct nd_error *err);

/* Writes the stream's ending, once it has no more packets for this chunk. See nd_ending_write. */
int nd_file_series_end(struct nd_file_series *first, const struct nd_ending *ending,
		       const char *entries, struct nd_error *err);

/* Changes its ending to say that it is cut. */
void nd_file_series_mark_cut(struct nd_file_series *first);

/* Ends the stream with neither a mark nor an ending. Runs as the daemon, not as the owner. */
int nd_file_series_remove_mark(const struct nd_file_series *first);

/* Under a limit on their count, a stream's files are numbered on across its moves. A new one takes
 * the place of any that had its number before the last `moves`. */
void nd_file_series_remove_before_moves(struct nd_file_series *first, unsigned moves,
					uint64_t number);

void nd_file_series_remove_journal(struct nd_file_series *series);
void nd_file_series_remove_file(struct nd_file_series *series, uint64_t number);
void nd_file_series_remove_index(struct nd_file_series *series, uint64_t number);

/* Removes every file, link, index and dot-file that the series created. */
int nd_file_series_remove(struct nd_file_series *series, struct nd_error *err);

/* The same for a series of an earlier engine. */
void nd_file_series_remove_kept(const struct nd_file_home *home, const struct nd_series_slot *slot);
