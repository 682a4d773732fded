/* SPDX-License-Identifier: GPL-2.0-only */
/* Where things lie in a collector's output (docs/protocol.md):
 *
 *   HOST/SESSION/[CHUNK/]DOMAIN/...        the traces
 *   HOST/.state/UUID-ID/folder             the name that SESSION was given
 *   HOST/.state/UUID-ID/ID-DOMAIN/         an open chunk's checkpoints, and the parts of its end
 *   HOST/.state/UUID-ID/ID-DOMAIN.ended    so that its records are known for repeats
 *   HOST/.state/UUID-ID/ID-DOMAIN.place    where it is, unless at the top or in archives/
 *   HOST/.state/seen                       see fleet.c
 *   HOST/.trash/                           chunks that are being deleted
 *   .metadata/HOST/UUID-ID-ID-DOMAIN/      see metadata_copy.h
 *
 * Threads: any. The calls block. A chunk's end has its session to itself. */
#pragma once

#include "common/directory.h"
#include "common/tree.h"
#include "consumerd/archive/archive.h"
#include "consumerd/formats/sidecar/collector_state.h"
#include "consumerd/net/protocol.h"

struct nd_store {
	int output;
	struct nd_archive *archive; /* may be NULL */
};

/* Close it after a failure too. */
int nd_store_open(struct nd_store *store, const char *path, struct nd_archive *archive,
		  struct nd_error *err);
void nd_store_close(struct nd_store *store);

/* The drain's disk queue to the output. */
int nd_store_disk_queue(const struct nd_store *store, struct nd_drain *drain,
			struct nd_disk_queue **disk_queue, struct nd_error *err);

/* Returns the folder of the record's domain, and gives its stream's checkpoint, locked, and the
 * name of its session's folder. Fails with -EWOULDBLOCK while another connection has the stream or
 * the session, and -EALREADY if its chunk has ended. */
int nd_store_open_stream(const struct nd_store *store, const char *host,
			 const struct nd_record *record, int *checkpoint, char name[NAME_MAX + 1],
			 struct nd_error *err);

/* A stream that has been opened. */
struct nd_store_stream {
	const struct nd_store *store;
	const char *host, *session;
	const struct nd_record *record;
};

/* Of a file in the stream's directory, from the output. `name` may be "". */
struct nd_path_text nd_store_path(const struct nd_store_stream *stream, const char *name);

/* With its last part, moves or erases the chunk. Safe to repeat. */
int nd_store_end_chunk(const struct nd_store *store, const char *host,
		       const struct nd_record *record, struct nd_error *err);

struct nd_route_text {
	char text[128];
};

/* A chunk's folder on a configured disk, laid out as a local one's. No other host can name it. */
struct nd_route_text nd_store_route(const char *host, const struct nd_stream_key *key);

/* For store.c, chunk_end.c and inventory.c. */

/* One session, locked. */
struct nd_store_session {
	const char *host_name;
	int host, state, folder;
	char name[NAME_MAX + 1];       /* of `folder` */
	char chunk[48], tombstone[56]; /* in `state` */
};

/* `lock` is for flock. Call nd_store_leave after a failure too. The folder is not opened. */
int nd_store_enter(struct nd_store_session *session, const struct nd_store *store, const char *host,
		   const struct nd_stream_key *key, int lock, struct nd_error *err);
int nd_store_open_folder(struct nd_store_session *session, const char *wanted,
			 struct nd_error *err);
void nd_store_leave(struct nd_store_session *session);

/* Opens an entry of a host's state, and gives the name of that session's folder. -1 if it has none.
 */
int nd_store_open_state(const struct nd_tree_entry *entry, char name[NAME_MAX + 1]);

/* The small files of the state, each a line that gives its format and then a text. Reading gives
 * the text, and fails with -ENOENT if there is no such file. Writing is atomic and durable. */
int nd_store_read_text(int folder, const char *name, const char *format, char *text, size_t size,
		       struct nd_error *err);
int nd_store_write_text(int folder, const char *name, const char *format, const char *text,
			struct nd_error *err);
