/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/dated_folder.h"

#include "common/log.h"
#include "common/units.h"
#include "consumerd/sinks/file/routing/routed.h"
#include "consumerd/sinks/file/usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

struct quota {
	uint64_t used, limit;
	const char *open;
};

static struct nd_usage measure(const struct nd_tree_entry *entry)
{
	return entry->type == DT_DIR && nd_is_chunk_name(entry->name) ? nd_usage_measure(entry)
								      : (struct nd_usage){0};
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

	const struct nd_usage usage = measure(entry);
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
