/* SPDX-License-Identifier: GPL-2.0-only */
/* Hands finished trace folders to rclone, one at a time, on a thread of its own. docs/archive.md
 * has the rules.
 *
 * Threads: the main thread starts and stops it. The other calls are for any thread but a drain. */
#pragma once

#include "config/config.h"
#include "consumerd/engine/trace_chunk.h"

struct nd_archive;
struct nd_archive_entry;

struct nd_archive_setup {
	const struct nd_archive_settings *settings;
	const char *config_path;
	bool keep_own; /* what this process adds is never deleted, whoever uploads it */
};

/* A chunk's `ust` and `kernel` folders count as one each. */
struct nd_archive_counters {
	uint64_t waiting; /* with the one under way */
	uint64_t uploaded_chunks, uploaded_bytes;
	uint64_t failures;				    /* each failed try */
	char last_error[sizeof((struct nd_error){0}.text)]; /* any bytes; "" once none is waiting */
};

/* Fails if rclone is missing. Takes up what earlier processes left in the queue. */
int nd_archive_start(struct nd_archive **archive, const struct nd_archive_setup *setup,
		     struct nd_error *err);

/* Goes on uploading for up to `shutdown_wait`. The rest stays in the queue. Accepts NULL. */
void nd_archive_stop(struct nd_archive *archive);

/* `folder` is the absolute, final path of a finished `ust` or `kernel` folder of this process's
 * user, and `name` its relative path on the remote. Returns once the entry is durable. Repeating
 * it is harmless, even after the folder has been uploaded and deleted. */
int nd_archive_add(struct nd_archive *archive, const char *folder, const char *name,
		   struct nd_error *err);

/* The same for any entry. After a failure it is uploaded all the same, while this process lasts. */
int nd_archive_add_entry(struct nd_archive *archive, struct nd_archive_entry *entry,
			 struct nd_error *err);

/* Says that a new session writes to `folder`, whose earlier entries therefore no longer hold.
 * Never waits for a disk. */
void nd_archive_note_reuse(struct nd_archive *archive, const char *folder);

/* Gives the folders that are yet to be uploaded, as a tsearch tree in the order of strcmp. Destroy
 * it with `free`, after a failure too. */
int nd_archive_list_waiting(struct nd_archive *archive, void **folders, struct nd_error *err);

/* Never waits for a disk or the store. */
struct nd_archive_counters nd_archive_count(struct nd_archive *archive);

/* archived_chunk.c: a local chunk that joins the archive's queue when it is finished, unless it was
 * erased. It counts as finished only then, so a rotation that has completed survives a kill. */

/* `files` makes the chunk itself. Takes `request->directory`, on failure too. */
int nd_archived_chunk_new(struct nd_archive *archive, struct nd_output *files,
			  const struct nd_chunk_request *request, struct nd_trace_chunk **chunk,
			  struct nd_error *err);
