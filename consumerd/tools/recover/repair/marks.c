/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/steps.h"

#include "common/cleanup.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/tools/recover/repair/change.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

int nd_mark_read(struct nd_crashed_folder *folder, const struct nd_tree_entry *entry,
		 struct nd_error *err)
{
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes mark = {0};
	const size_t header = strlen(ND_MARK_HEADER);
	char *rest;

	if (fnmatch(".?*_+([0-9])" ND_MARK_SUFFIX, entry->name, FNM_EXTMATCH) != 0)
		return 0;
	if (nd_read_whole_file(entry->folder, entry->name, &mark, err) < 0)
		return err->code;
	nd_list_add(&folder->unfinished)->name = nd_allocated(
		strndup(entry->name + 1, strlen(entry->name) - strlen("." ND_MARK_SUFFIX)));

	/* A power cut can leave a name without its contents. */
	if (nd_is_all_zeros(mark.data, mark.size))
		return 0;
	if (!nd_bytes_start_with(&mark, ND_MARK_HEADER, header))
		return nd_reject(err, -EPROTO, "%s is of an unknown version", entry->name);

	uint64_t chunk = strtoull(mark.data + header, &rest, 10);
	if (*rest != '\n')
		return 0;
	folder->has_chunk = true;
	folder->chunk = chunk;
	if (rest[1] == '/' && !folder->shm_root)
		folder->shm_root = nd_allocated(strdup(rest + 1));
	return 0;
}

static uint64_t last_time_of(const struct nd_repair_stream *stream)
{
	const struct nd_found_packet *last = NULL;

	for (ND_EACH(file, &stream->files))
		last = nd_last_packet(&file->packets) ?: last;
	return last ? last->header.end : 0;
}

int nd_mark_as_cut(const struct nd_repair_ctx *ctx, const struct nd_repair_stream *stream,
		   struct nd_error *err)
{
	struct nd_marked_stream *marked = nd_find_mark(ctx->folder, stream->name);
	uint64_t last_time = last_time_of(stream);
	struct nd_ending ending;

	if (marked) {
		marked->last_time = last_time;
		return 0;
	}

	int r = nd_ending_read(ctx->fd, stream->name, &ending, err);
	if (r < 0 && r != -ENOENT && r != -EBADMSG)
		return r;
	if (r == 0 && ending.last_time == last_time) /* it is still true */
		return 0;
	if (nd_change_ending(ctx, stream->name, last_time, err) < 0)
		return err->code;

	ND_CLEANUP(nd_freep) char *path = nd_path_join(ctx->folder->path, stream->name);
	nd_recovery_report(ctx->recovery, path, "recorded that it was cut");
	return 0;
}

int nd_marks_replace(const struct nd_repair_ctx *ctx, struct nd_error *err)
{
	for (ND_EACH(marked, &ctx->folder->unfinished))
		if (nd_change_ending(ctx, marked->name, marked->last_time, err) < 0)
			return err->code;
	nd_recovery_report(ctx->recovery, ctx->folder->path, "recorded that its streams were cut");
	return 0;
}
