/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/dated_folder.h"

#include "common/log.h"
#include "common/text.h"
#include "common/units.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/sinks/file/routing/routed.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

struct usage {
	uint64_t bytes;
	bool unfinished;
};

struct quota {
	uint64_t used, limit;
	const char *open;
};

/* In an unfinished chunk, a disk's file has a name for each of its CPUs, and one of its own. */
static int add_up(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct usage *usage = context;
	struct stat status;

	usage->unfinished |= strcmp(entry->name, ND_DAT_WORK_FOLDER) == 0;
	if (entry->type == DT_DIR)
		nd_tree_descend(entry, add_up, usage, err); /* an archive may be deleting it */
	if (fstatat(entry->folder, entry->name, &status, 0) < 0)
		return 0;

	bool is_shared = nd_starts_with(entry->name, ND_DAT_STREAM_PREFIX);
	if (!nd_starts_with(entry->name, ND_DAT_SHARED_FILE))
		usage->bytes += (uint64_t)status.st_blocks * 512 /
				(is_shared ? MAX(status.st_nlink, 2) - 1 : 1);
	return 0;
}

static struct usage measure(const struct nd_tree_entry *entry)
{
	struct usage usage = {0};
	struct nd_error ignored;

	if (entry->type == DT_DIR && nd_is_chunk_name(entry->name))
		add_up(entry, &usage, &ignored);
	return usage;
}

static int count_chunk(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	((struct quota *)context)->used += measure(entry).bytes;
	return 0;
}

static int delete_if_over(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct quota *quota = context;

	if (quota->used <= quota->limit || entry->type != DT_DIR ||
	    !nd_is_chunk_name(entry->name) || strcmp(entry->name, quota->open) == 0)
		return 0;

	const struct usage usage = measure(entry);
	if (usage.unfinished)
		return 0;
	if (nd_routed_remove(entry, NULL, err) < 0) {
		nd_log_warning("keeping within the quota: %s", err->text);
		return 0;
	}
	nd_log_info("deleted %s (%s) to keep within the quota", entry->path,
		    nd_size_format(usage.bytes).text);
	quota->used -= MIN(quota->used, usage.bytes);
	return 0;
}

uint64_t nd_quota_measure(int output)
{
	struct quota quota = {0};
	struct nd_error ignored; /* writing there will report the same failure */

	nd_tree_list(output, "", count_chunk, &quota, &ignored);
	return quota.used;
}

void nd_quota_enforce(int output, const char *path, uint64_t limit, const char *open)
{
	struct quota quota = {.limit = limit, .open = open};
	struct nd_error err;

	if (nd_tree_list(output, path, count_chunk, &quota, &err) < 0 ||
	    nd_tree_list(output, path, delete_if_over, &quota, &err) < 0)
		nd_log_warning("keeping within the quota: %s", err.text);
	else if (quota.used > limit)
		nd_log_warning("%s may pass its quota: the chunks that cannot be deleted take %s",
			       path, nd_size_format(quota.used).text);
}
