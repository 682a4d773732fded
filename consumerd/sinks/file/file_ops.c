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

static int trim(struct nd_chores *chores, struct nd_trace_file *file)
{
	if (nd_region_cut(&file->series->region, file->data, chores->stored) < 0)
		return nd_fail(&chores->error, -errno, "cutting it back to its last whole packet");
	return 0;
}

static int write_index(struct nd_chores *chores, struct nd_trace_file *file)
{
	size_t size = chores->entry_count * sizeof(*chores->entries);

	if (file->index < 0)
		return 0;
	int r = nd_file_append(file->index, &file->index_size, chores->entries, size, "index",
			       &chores->error);
	if (r == 0 || !chores->last_try || chores->durability)
		return r;

	nd_file_series_log(file->series, LOG_WARNING,
			   "it has no index, so readers will scan it: %s", chores->error.text);
	nd_closep(&file->index);
	nd_file_series_remove_index(file->series, file->number);
	return 0;
}

static int evict(struct nd_chores *chores, struct nd_trace_file *file)
{
	const unsigned write_and_wait =
		SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
	const off_t start = (off_t)file->series->region.offset;

	if (sync_file_range(file->data, start, (off_t)chores->stored, write_and_wait) < 0)
		return nd_fail(&chores->error, -errno, "writing it out of the page cache");
	posix_fadvise(file->data, start, (off_t)chores->stored, POSIX_FADV_DONTNEED);
	return 0;
}

static int undirect(struct nd_chores *chores, struct nd_trace_file *file)
{
	warn_of_page_cache("the file system refuses direct writes of whole pages");
	file->direct = false;
	if (fcntl(file->data, F_SETFL, 0) < 0)
		return nd_fail(&chores->error, -errno, "turning O_DIRECT off");
	return 0;
}

/* This comes before the file is closed, so that no reader finds a mark without its writer. */
static int end_stream(struct nd_chores *chores, struct nd_trace_file *file)
{
	struct nd_error ignored; /* readers take a stream without an ending for one that was cut */
	bool has_entries = (chores->failed & ND_CHORE_JOURNAL) && !chores->durability;
	ND_CLEANUP(nd_freep)
	char *entries = has_entries ? nd_journal_print_batch(chores->journal) : NULL;

	nd_journal_close(chores->journal, chores->journal_series,
			 chores->failed & ND_CHORE_JOURNAL);
	if (chores->keeps_mark || (chores->failed & ND_CHORE_TRIM) || (has_entries && !entries))
		return -1;
	chores->ending.cut |= (chores->failed & (ND_CHORE_EVICT | ND_CHORE_SYNC)) != 0;
	if (chores->durability && chores->durability->omits_ending && !chores->ending.cut)
		return nd_chores_omit_ending(chores);
	if (nd_file_series_end(chores->journal_series, &chores->ending, entries ?: "", &ignored) <
	    0)
		return -1;
	chores->ending_has_entries = has_entries;
	return 0;
}

static int close_file(struct nd_chores *chores, struct nd_trace_file *file)
{
	nd_closep(&file->index);
	/* Network file systems report failed writes only here. */
	if (close(nd_take_fd(&file->data)) == 0)
		return 0;

	int r = nd_fail(&chores->error, -errno, "closing it");
	chores->ending.cut = true;
	if (chores->wanted & ND_CHORE_END)
		end_stream(chores, file);
	return r;
}

static int open_file(struct nd_chores *chores, struct nd_trace_file *file)
{
	struct nd_index_header header = nd_index_header();
	struct nd_error *err = &chores->error;

	if (chores->failed & ND_CHORE_SYNC)
		return err->code; /* the checkpoint may be of the file that this would replace */
	nd_file_series_remove_before_moves(chores->journal_series, chores->replaces_earlier,
					   chores->next_number);
	if (nd_file_series_create(file->series, chores->next_number, &file->data, &file->index,
				  err) < 0)
		return err->code;
	file->number = chores->next_number;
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
static int grow(struct nd_chores *chores, struct nd_trace_file *file)
{
	uint64_t size = chores->grow_to - chores->grow_from;
	struct statfs disk;

	if (fstatfs(file->data, &disk) < 0 ||
	    disk.f_bavail * (uint64_t)disk.f_bsize / MAX_SHARE_OF_FREE_SPACE < size)
		return -ENOSPC;
	return fallocate(file->data, FALLOC_FL_KEEP_SIZE, (off_t)chores->grow_from, (off_t)size);
}

static int write_journal(struct nd_chores *chores, struct nd_trace_file *file)
{
	struct nd_error ignored; /* the disk's trouble is told of for the packets */

	return nd_journal_write(chores->journal, chores->journal_series,
				chores->durability ? &chores->error : &ignored);
}

void nd_chores_do(struct nd_chores *chores, struct nd_trace_file *file)
{
	static const struct {
		enum nd_chore chore;
		int (*run)(struct nd_chores *chores, struct nd_trace_file *file);
	} order[] = {
		{ND_CHORE_TRIM, trim},		 {ND_CHORE_INDEX, write_index},
		{ND_CHORE_EVICT, evict},	 {ND_CHORE_UNDIRECT, undirect},
		{ND_CHORE_GROW, grow},		 {ND_CHORE_JOURNAL, write_journal},
		{ND_CHORE_SYNC, nd_chores_sync}, {ND_CHORE_END, end_stream},
		{ND_CHORE_CLOSE, close_file},	 {ND_CHORE_OPEN, open_file},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(order); i++)
		if ((chores->wanted & order[i].chore) && order[i].run(chores, file) < 0)
			chores->failed |= order[i].chore;
}
