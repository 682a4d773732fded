/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/change.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/tree.h"
#include "consumerd/sinks/file/home.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

struct step {
	const char *kind, *name;
	uint64_t byte;

	/* The step's file holds `size` bytes of `source` from `byte` on, or else `text`. */
	int source;
	uint64_t size;
	const char *text;
};

static int note_number(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	uint64_t *last = context;

	*last = MAX(*last, strtoull(entry->name, NULL, 10));
	return 0;
}

static int open_aside(const struct nd_repair_ctx *ctx, struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int aside = nd_directory_make(ctx->fd, ND_ASIDE_FOLDER, ND_TRACE_FOLDER_MODE, err);
	uint64_t *last = &ctx->folder->last_step;

	if (aside < 0 ||
	    (*last == 0 && (nd_flush(ctx->fd, err) < 0 ||
			    nd_tree_list(aside, ND_ASIDE_FOLDER, note_number, last, err) < 0)))
		return err->code;
	return nd_take_fd(&aside);
}

static int fill(int fd, const void *context, struct nd_error *err)
{
	const struct step *step = context;

	if (step->text)
		return nd_write_at(fd, step->text, strlen(step->text), 0, err);
	return nd_copy_sparsely(step->source, step->byte, step->size, fd, err);
}

static int add_step(const struct nd_repair_ctx *ctx, const struct step *step, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int aside = open_aside(ctx, err);
	struct stat source = {.st_mode = ND_TRACE_FILE_MODE};
	char name[NAME_MAX + 64];

	snprintf(name, sizeof(name), "%06" PRIu64 ",%s,%" PRIu64 ",%s", ++ctx->folder->last_step,
		 step->kind, step->byte, step->name);
	if (!step->text)
		fstat(step->source, &source);
	if (aside < 0 ||
	    nd_put_file(aside, name, source.st_mode & ACCESSPERMS, fill, step, err) < 0)
		return nd_wrap(err, "setting aside what would change");
	return 0;
}

int nd_aside_size(const struct nd_repair_ctx *ctx, const char *name, uint64_t size,
		  struct nd_error *err)
{
	return add_step(ctx, &(struct step){"size", name, size, .text = ""}, err);
}

int nd_aside_bytes(const struct nd_repair_ctx *ctx, const char *name, int fd, uint64_t offset,
		   uint64_t size, struct nd_error *err)
{
	if (size == 0)
		return 0;
	return add_step(ctx, &(struct step){"bytes", name, offset, .source = fd, .size = size},
			err);
}

int nd_aside_entry(const struct nd_repair_ctx *ctx, int folder, const char *name,
		   struct nd_error *err)
{
	char target[PATH_MAX] = "";
	uint64_t size;

	if (readlinkat(folder, name, target, sizeof(target) - 1) > 0)
		return add_step(ctx, &(struct step){"link", name, .text = target}, err);

	ND_CLEANUP(nd_closep) int fd = nd_file_open_regular(folder, name, O_RDONLY, &size, err);
	if (fd == -ENOENT)
		return add_step(ctx, &(struct step){"new", name, .text = ""}, err);
	if (fd < 0)
		return fd;
	return add_step(ctx, &(struct step){"file", name, .source = fd, .size = size}, err);
}
