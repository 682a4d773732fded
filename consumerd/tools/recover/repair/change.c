/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/change.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/sinks/file/home.h"
#include "consumerd/tools/recover/survey/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

int nd_change_replace(const struct nd_repair_ctx *ctx, int folder, const char *name,
		      const struct nd_bytes *bytes, struct nd_error *err)
{
	if (ctx->recovery->dry_run)
		return 0;
	return nd_aside_entry(ctx, folder, name, err)
		       ?: nd_replace_whole_file(folder, name, bytes, err);
}

int nd_change_remove(const struct nd_repair_ctx *ctx, int folder, const char *name,
		     struct nd_error *err)
{
	if (ctx->recovery->dry_run || !nd_file_exists(folder, name))
		return 0;
	if (nd_aside_entry(ctx, folder, name, err) < 0)
		return err->code;
	return unlinkat(folder, name, 0) < 0 ? nd_fail(err, -errno, "removing %s", name) : 0;
}

int nd_change_ending(const struct nd_repair_ctx *ctx, const char *stream, uint64_t last_time,
		     struct nd_error *err)
{
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes old = {0};
	char mark[NAME_MAX + 32], name[NAME_MAX + 32];
	const int folder = ctx->fd;

	if (ctx->recovery->dry_run)
		return 0;
	snprintf(mark, sizeof(mark), ".%s" ND_MARK_SUFFIX, stream);
	snprintf(name, sizeof(name), ".%s" ND_ENDING_SUFFIX, stream);
	if ((nd_file_exists(folder, mark) ? nd_aside_entry(ctx, folder, mark, err)
					  : nd_read_whole_file(folder, name, &old, err)) < 0 ||
	    nd_aside_entry(ctx, folder, name, err) < 0)
		return err->code;

	const char *heading_end = old.data ? strchr(old.data, '\n') : NULL;
	return nd_ending_write(folder, stream, &(struct nd_ending){true, last_time},
			       heading_end ? heading_end + 1 : "", ND_TRACE_FILE_MODE, err);
}

void nd_change_free_blocks(const struct nd_repair_ctx *ctx, const struct nd_repair_file *file,
			   uint64_t end)
{
	struct nd_error ignored; /* the repair meets the same failure */

	if (ctx->recovery->dry_run)
		return;

	ND_CLEANUP(nd_closep)
	int fd = nd_stream_file_open(ctx->fd, file->name, O_RDWR, &ignored);
	off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
	if (size < 0 || nd_find_end_of_data(fd, &end, (uint64_t)size, &ignored) < 0)
		return;
	/* To free blocks past the end of the file, ext4 needs the truncation and btrfs the hole. */
	if (ftruncate(fd, size) == 0)
		fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)end,
			  size - (off_t)end + INT32_MAX);
}

int nd_edit_init(struct nd_edit *edit, const struct nd_repair_ctx *ctx,
		 const struct nd_repair_file *file, struct nd_error *err)
{
	*edit = (struct nd_edit){ctx, file, -1};
	if (ctx->recovery->dry_run)
		return 0;
	if (file->is_new &&
	    nd_change_replace(ctx, ctx->fd, file->name, &(struct nd_bytes){0}, err) < 0)
		return err->code;
	edit->fd = nd_stream_file_open(ctx->fd, file->name, O_RDWR, err);
	if (edit->fd < 0)
		return edit->fd;
	return nd_aside_size(ctx, file->name, file->size, err);
}

void nd_edit_deinit(struct nd_edit *edit)
{
	nd_closep(&edit->fd);
}

int nd_edit_keep(const struct nd_edit *edit, uint64_t offset, uint64_t size, struct nd_error *err)
{
	if (edit->fd < 0 || offset >= edit->file->size)
		return 0;
	return nd_aside_bytes(edit->ctx, edit->file->name, edit->fd, offset,
			      MIN(size, edit->file->size - offset), err);
}

int nd_edit_write(const struct nd_edit *edit, const void *bytes, size_t size, uint64_t offset,
		  struct nd_error *err)
{
	if (edit->fd < 0)
		return 0;
	return nd_edit_keep(edit, offset, size, err)
		       ?: nd_write_at(edit->fd, bytes, size, offset, err);
}

int nd_edit_flush(const struct nd_edit *edit, struct nd_error *err)
{
	return edit->fd < 0 ? 0 : nd_flush(edit->fd, err);
}

int nd_edit_finish(const struct nd_edit *edit, uint64_t size, struct nd_error *err)
{
	uint64_t end = size;

	if (edit->fd < 0)
		return 0;
	if (nd_find_end_of_data(edit->fd, &end, edit->file->size, err) < 0 ||
	    nd_edit_keep(edit, size, end - size, err) < 0)
		return err->code;
	if (ftruncate(edit->fd, (off_t)size) < 0)
		return nd_fail(err, -errno, "setting its size");
	return nd_flush(edit->fd, err);
}
