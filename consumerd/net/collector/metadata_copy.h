/* SPDX-License-Identifier: GPL-2.0-only */
/* A second copy of each open chunk's metadata, outside its host's folder (docs/protocol.md). A
 * sender sends metadata once. Without the copy, removing a folder would make all the events that
 * come later unreadable.
 *
 * Threads: any. The calls block. Only the holder of the metadata's checkpoint writes its copy. */
#pragma once

#include "consumerd/net/collector/store.h"
#include "consumerd/sinks/file/durability.h"

#define ND_METADATA_COPIES ".metadata"

/* Before any stream is resumed. For metadata, puts back what is missing of its file and of its
 * checkpoint. */
int nd_metadata_copy_resume(const struct nd_store_stream *stream, int checkpoint,
			    struct nd_error *err);

/* Before any stream's checkpoint is written. For metadata, brings the copy up to that checkpoint.
 * For another stream, puts its trace's metadata back if that is gone. */
int nd_metadata_copy_sync(const struct nd_store_stream *stream,
			  const struct nd_checkpoint *checkpoint, struct nd_error *err);

/* Removes the copies of a chunk that has ended. */
int nd_metadata_copy_remove(const struct nd_store *store, const char *host,
			    const struct nd_stream_key *key, struct nd_error *err);
