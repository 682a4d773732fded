/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/usage.h"

#include "common/macros.h"
#include "common/text.h"
#include "consumerd/formats/dat/names.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

/* What a busy file has allocated past its end is given back. In an unfinished ftrace chunk, a
 * disk's file has a name for each of its CPUs, and one of its own. */
void nd_usage_add(struct nd_usage *usage, const struct nd_tree_entry *entry)
{
	struct stat status;

	usage->unfinished |= strcmp(entry->name, ND_DAT_WORK_FOLDER) == 0;
	if (fstatat(entry->folder, entry->name, &status, 0) < 0 ||
	    nd_starts_with(entry->name, ND_DAT_SHARED_FILE))
		return;

	const bool is_shared = nd_starts_with(entry->name, ND_DAT_STREAM_PREFIX);
	const uint64_t bytes = MIN((uint64_t)status.st_blocks * 512,
				   (uint64_t)(status.st_size + 4095) / 4096 * 4096);
	usage->bytes += bytes / (is_shared ? MAX(status.st_nlink, 2) - 1 : 1);
	if (S_ISREG(status.st_mode))
		usage->last_write = MAX(usage->last_write, status.st_mtime);
}

static int add_up(const struct nd_tree_entry *entry, void *usage, struct nd_error *err)
{
	if (entry->type == DT_DIR)
		nd_tree_descend(entry, add_up, usage, err);
	nd_usage_add(usage, entry);
	return 0;
}

struct nd_usage nd_usage_measure(const struct nd_tree_entry *entry)
{
	struct nd_usage usage = {0};
	struct nd_error ignored;

	add_up(entry, &usage, &ignored);
	return usage;
}
