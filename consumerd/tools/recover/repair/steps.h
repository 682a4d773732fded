/* SPDX-License-Identifier: GPL-2.0-only */
/* The steps of a repair, in the order in which repair.c takes them. */
#pragma once

#include "common/tree.h"
#include "consumerd/formats/ctf/index.h"
#include "consumerd/tools/recover/repair/repair_ctx.h"

/* streams.c: a folder's stream files, scanned and sorted into streams. */

typedef ND_LIST(struct nd_repair_stream) nd_repair_streams;

/* Each mark and ring gives a stream too, even without files. An unusable file counts as a fault. */
int nd_streams_gather(const struct nd_repair_ctx *ctx, nd_repair_streams *streams,
		      struct nd_error *err);
void nd_streams_deinit(nd_repair_streams *streams);

void nd_repair_file_init(struct nd_repair_file *file, const struct nd_repair_ctx *ctx,
			 const char *name);
void nd_stream_sort_files(struct nd_repair_stream *stream);

/* splice.c: decides where a ring's packets go among a stream's. Those in the files never move. */

/* `ring` is in order, and owns the bytes that the stream's packets then point to. */
void nd_splice_ring(const struct nd_repair_ctx *ctx, struct nd_repair_stream *stream,
		    const nd_found_packets *ring);

/* holes.c: readers need each packet to begin where the last one ends. A hole becomes the padding of
 * the packet before it, so closing one moves nothing, and a ring can still fill it later. */
void nd_close_holes(const struct nd_repair_ctx *ctx, struct nd_repair_file *file);

/* losses.c: enters what the crash cost a stream in its journal, with the cause "crash". */

/* What is known of the time after a stream's last packet. */
struct nd_stream_end {
	bool ring_read;
	bool cut_off;	  /* it was being written, and the amount lost is unknown */
	uint64_t packets; /* that its ring had, and that are lost in whole or in part */
};

/* Call before nd_close_holes. Removes an earlier run's entries for packets now recovered. */
int nd_losses_record(const struct nd_repair_ctx *ctx, const struct nd_repair_stream *stream,
		     struct nd_stream_end end, struct nd_error *err);

/* mend.c: makes a stream file match its list of packets. Whole packets are never moved, events
 * reach the disk before the headers that claim them, and the index comes last. So after any
 * interruption the next run finds all that this one did. */
int nd_mend_file(const struct nd_repair_ctx *ctx, const struct nd_repair_stream *stream,
		 const struct nd_repair_file *file, struct nd_error *err);

/* repair.c: repairs one folder: its metadata, then each stream that shows evidence of a crash. */

/* The context is a struct nd_repair_ctx with `recovery`, `validator` and `folder` set. Repair a
 * trace's last chunk after its other folders. */
nd_folder_action nd_repair_folder;

/* index.c: a stream file's index. */

typedef ND_LIST(struct nd_index_entry) nd_index_entries;

/* Returns false, and no entries, if the index is missing or in an unknown format. The caller frees
 * the items either way. */
bool nd_index_read(const struct nd_repair_ctx *ctx, const char *name, nd_index_entries *entries);

struct nd_index_entry nd_index_entry_of(const struct nd_repair_ctx *ctx,
					const struct nd_found_packet *packet);

/* Does nothing if the index is right, or if the file has not crashed and has any index. */
int nd_index_rebuild(const struct nd_repair_ctx *ctx, const struct nd_repair_file *file,
		     struct nd_error *err);

int nd_index_remove(const struct nd_repair_ctx *ctx, const char *name, struct nd_error *err);

/* marks.c: a stream that was never closed leaves a mark (formats/sidecar/ending.h). After the
 * repair, an ending replaces the mark and records that the stream was cut. */

/* Does nothing unless the entry is a mark. */
int nd_mark_read(struct nd_crashed_folder *folder, const struct nd_tree_entry *entry,
		 struct nd_error *err);

/* Call before changing a crashed stream's files. An existing mark stays until nd_marks_replace. */
int nd_mark_as_cut(const struct nd_repair_ctx *ctx, const struct nd_repair_stream *stream,
		   struct nd_error *err);

/* Turns all the folder's marks into endings. */
int nd_marks_replace(const struct nd_repair_ctx *ctx, struct nd_error *err);
