/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/file_ops.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/engine/placement/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

enum {
	MAX_SHARE_OF_FREE_SPACE = 16 /* one part in this many */
};

static void warn_of_page_cache(const char *cause)
{
	nd_log_warning_once("writing through the page cache, without O_DIRECT: %s", cause);
}

static bool enable_direct(int fd, const struct statfs *system)
{
	/* Newer kernels accept the flag on tmpfs, to no effect. */
	if (system->f_type == TMPFS_MAGIC)
		warn_of_page_cache("the output is on tmpfs");
	else if (fcntl(fd, F_SETFL, O_DIRECT) < 0)
		warn_of_page_cache(strerror(errno));
	else if (posix_fadvise(fd, 0, 0, POSIX_FADV_NORMAL) != EINVAL)
		return true;
	else /* overlayfs takes the flag unchecked, and then fails every call, even close */
		warn_of_page_cache("the file system under the overlay refuses it");
	fcntl(fd, F_SETFL, 0);
	return false;
}

void nd_trace_file_choose_io(struct nd_trace_file *file)
{
	struct statfs system;

	nd_announce_writer(file->data);
	if (!file->bypass_cache || fstatfs(file->data, &system) < 0)
		system = (struct statfs){0};
	file->direct = file->bypass_cache && enable_direct(file->data, &system);
	file->parallel = system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC;
	file->needs_stable_bytes = file->direct && nd_storage_needs_stable_bytes(file->data);
}

static int trim(struct nd_file_ops *ops, struct nd_trace_file *file)
{
	if (nd_region_cut(&file->series->region, file->data, ops->stored) < 0)
		return nd_fail(&ops->error, -errno, "cutting it back to its last whole packet");
	return 0;
}

static int write_index(struct nd_file_ops *ops, struct nd_trace_file *file)
{
	size_t size = ops->entry_count * sizeof(*ops->entries);

	if (file->index < 0)
		return 0;
	int r = nd_file_append(file->index, &file->index_size, ops->entries, size, "index",
			       &ops->error);
	if (r == 0 || !ops->last_try || ops->durability)
		return r;

	nd_file_series_log(file->series, LOG_WARNING,
			   "it has no index, so readers will scan it: %s", ops->error.text);
	nd_closep(&file->index);
	nd_file_series_remove_index(file->series, file->number);
	return 0;
}

static int evict(struct nd_file_ops *ops, struct nd_trace_file *file)
{
	const unsigned write_and_wait =
		SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
	const off_t start = (off_t)file->series->region.offset;

	if (sync_file_range(file->data, start, (off_t)ops->stored, write_and_wait) < 0)
		return nd_fail(&ops->error, -errno, "writing it out of the page cache");
	posix_fadvise(file->data, start, (off_t)ops->stored, POSIX_FADV_DONTNEED);
	return 0;
}

static int undirect(struct nd_file_ops *ops, struct nd_trace_file *file)
{
	warn_of_page_cache("the file system refuses direct writes of whole pages");
	file->direct = false;
	if (fcntl(file->data, F_SETFL, 0) < 0)
		return nd_fail(&ops->error, -errno, "turning O_DIRECT off");
	return 0;
}

/* This comes before the file is closed, so that no reader finds a mark without its writer. */
static int end_stream(struct nd_file_ops *ops, struct nd_trace_file *file)
{
	struct nd_error ignored; /* readers take a stream without an ending for one that was cut */
	bool has_entries = (ops->failed & ND_FILE_OP_JOURNAL) && !ops->durability;
	ND_CLEANUP(nd_freep)
	char *entries = has_entries ? nd_journal_print_batch(ops->journal, false) : NULL;

	nd_journal_close(ops->journal, ops->journal_series, ops->failed & ND_FILE_OP_JOURNAL);
	if (ops->keeps_mark || (ops->failed & ND_FILE_OP_TRIM) || (has_entries && !entries))
		return -1;
	ops->ending.cut |= (ops->failed & (ND_FILE_OP_EVICT | ND_FILE_OP_SYNC)) != 0;
	if (ops->durability && ops->durability->omits_ending && !ops->ending.cut)
		return nd_file_series_remove_mark(ops->journal_series);
	if (nd_file_series_end(ops->journal_series, &ops->ending, entries ?: "", &ignored) < 0)
		return -1;
	ops->ending_has_entries = has_entries;
	return 0;
}

static int close_file(struct nd_file_ops *ops, struct nd_trace_file *file)
{
	nd_closep(&file->index);
	/* Network file systems report failed writes only here. */
	if (close(nd_take_fd(&file->data)) == 0)
		return 0;

	int r = nd_fail(&ops->error, -errno, "closing it");
	ops->ending.cut = true;
	if (ops->wanted & ND_FILE_OP_END)
		end_stream(ops, file);
	return r;
}

static int open_file(struct nd_file_ops *ops, struct nd_trace_file *file)
{
	struct nd_index_header header = nd_index_header();
	struct nd_error *err = &ops->error;

	if (ops->failed & ND_FILE_OP_SYNC)
		return err->code; /* the checkpoint may be of the file that this would replace */
	nd_file_series_remove_before_moves(ops->journal_series, ops->replaces_earlier,
					   ops->next_number);
	if (nd_file_series_create(file->series, ops->next_number, &file->data, &file->index, err) <
	    0)
		return err->code;
	file->number = ops->next_number;
	file->index_size = 0;
	if (file->index >= 0 && nd_file_append(file->index, &file->index_size, &header,
					       sizeof(header), "index", err) < 0) {
		nd_closep(&file->index);
		nd_closep(&file->data);
		nd_file_series_remove_index(file->series, file->number);
		return err->code;
	}
	nd_trace_file_choose_io(file);
	return 0;
}

/* On a disk that is nearly full, room set aside for one stream would be missed by another. */
static int grow(struct nd_file_ops *ops, struct nd_trace_file *file)
{
	uint64_t size = ops->grow_to - ops->grow_from;
	struct statfs disk;

	if (fstatfs(file->data, &disk) < 0 ||
	    disk.f_bavail * (uint64_t)disk.f_bsize / MAX_SHARE_OF_FREE_SPACE < size)
		return -ENOSPC;
	return fallocate(file->data, FALLOC_FL_KEEP_SIZE, (off_t)ops->grow_from, (off_t)size);
}

static int write_journal(struct nd_file_ops *ops, struct nd_trace_file *file)
{
	struct nd_error ignored; /* the packet writes report the disk's errors */

	return nd_journal_write(ops->journal, ops->journal_series,
				ops->durability ? &ops->error : &ignored);
}

void nd_file_ops_do(struct nd_file_ops *ops, struct nd_trace_file *file)
{
	static const struct {
		enum nd_file_op op;
		int (*run)(struct nd_file_ops *ops, struct nd_trace_file *file);
	} order[] = {
		{ND_FILE_OP_TRIM, trim},
		{ND_FILE_OP_INDEX, write_index},
		{ND_FILE_OP_EVICT, evict},
		{ND_FILE_OP_UNDIRECT, undirect},
		{ND_FILE_OP_GROW, grow},
		{ND_FILE_OP_JOURNAL, write_journal},
		{ND_FILE_OP_SYNC, nd_file_ops_sync},
		{ND_FILE_OP_END, end_stream},
		{ND_FILE_OP_CLOSE, close_file},
		{ND_FILE_OP_OPEN, open_file},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(order); i++)
		if ((ops->wanted & order[i].op) && order[i].run(ops, file) < 0)
			ops->failed |= order[i].op;
}
