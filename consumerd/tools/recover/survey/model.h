/* SPDX-License-Identifier: GPL-2.0-only */
/* The LTTng traces under DIR. A trace is one UUID: a folder for each of its chunks or snapshots,
 * and perhaps a folder of rings. */
#pragma once

#include "common/list.h"
#include "consumerd/tools/recover/files.h"
#include "consumerd/tools/recover/recovery.h"
#include "consumerd/tools/recover/survey/found_packet.h"
#include "consumerd/tools/recover/survey/place.h"

#include <uuid/uuid.h>

struct nd_ring_folder {
	char *path;
	int fd;
	nd_names rings;
};

/* Packets of one stream that follow each other in a folder. */
struct nd_stored_run {
	uint64_t stream_class, instance;
	uint64_t first, last;
	struct nd_place place; /* of that folder */
};

struct nd_crashed_trace {
	uuid_t uuid;
	struct nd_bytes text;		      /* the fullest metadata that was seen anywhere */
	struct nd_ring_folder *rings;	      /* may be NULL */
	struct nd_crashed_folder *last_chunk; /* the newest that was being written, or NULL */
	ND_LIST(struct nd_stored_run) stored; /* in its other folders, if it has rings */
	bool busy;
};

struct nd_marked_stream {
	char *name;
	uint64_t last_time; /* of its last packet, once it is repaired */
};

struct nd_crashed_folder {
	char *path;
	struct nd_place place;
	struct nd_crashed_trace *trace; /* NULL while nothing tells its UUID */
	bool has_metadata;
	bool refused;

	/* From its marks (formats/sidecar/ending.h). */
	ND_LIST(struct nd_marked_stream) unfinished;
	char *shm_root; /* may be NULL */
	bool has_chunk;
	uint64_t chunk;

	bool settled;	    /* fully repaired, so its marks can be replaced */
	uint64_t last_step; /* in its .set-aside; 0 until that is opened */
};

struct nd_trace_set {
	ND_LIST(struct nd_crashed_trace *) traces;
	ND_LIST(struct nd_crashed_folder *) folders;
};

static inline bool nd_is_closed(const struct nd_crashed_folder *folder)
{
	return folder->place.archived || folder->place.snapshot;
}

static inline bool nd_is_last_chunk(const struct nd_crashed_folder *folder)
{
	return folder->trace && folder->trace->last_chunk == folder;
}

/* These give NULL if there is none. */
struct nd_ring_folder *nd_rings_for(const struct nd_crashed_folder *folder);
struct nd_marked_stream *nd_find_mark(const struct nd_crashed_folder *folder, const char *stream);
struct nd_crashed_trace *nd_trace_set_find_trace(const struct nd_trace_set *set, const uuid_t uuid);

/* These return the existing item if there is one. */
struct nd_crashed_trace *nd_trace_set_add_trace(struct nd_trace_set *set, const uuid_t uuid);
struct nd_crashed_folder *nd_trace_set_add_folder(struct nd_trace_set *set, const char *path);

/* The folder above its "ust" or "kernel", from malloc; NULL if that is not within `top`. */
char *nd_chunk_path(const struct nd_crashed_folder *folder, const char *top);

void nd_trace_offer_text(struct nd_crashed_trace *trace, const struct nd_bytes *text);
void nd_ring_folder_free(struct nd_ring_folder *rings);
void nd_trace_set_deinit(struct nd_trace_set *set);

/* survey.c: the read-only first pass: which trace a folder belongs to, and whether it is being
 * written. */

/* Adds the folder to `set` if it belongs to an LTTng trace. */
void nd_survey_folder(struct nd_recovery *recovery, struct nd_trace_set *set, const char *path);

/* ring_search.c: finds --shm-path rings, and gives each trace that has some a last chunk to join
 * them to: a new folder, if the crash left none. */

/* Looks where the command line says, or else where the marks do. */
void nd_search_rings(struct nd_recovery *recovery, struct nd_trace_set *set);
