/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain gather: puts routed files into their trace's folder, or into a copy of it. */
#include "common/cleanup.h"
#include "common/list.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/cli/commands.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/tools/routed/export.h"
#include "consumerd/tools/routed/move.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

static const char help[] =
	"Usage: numadrain gather [--to OUT] DIR\n\n"
	"Replaces each link to a routed file, at any depth under DIR, by the file itself, and\n"
	"joins the files that an ftrace recording has on several disks into one trace.dat.\n"
	"Files are moved only into the folder that they were recorded for, and copied into any\n"
	"other. It is safe to interrupt and to repeat.\n\n"
	"      --to OUT  change nothing, and make a copy that stands alone in this new folder\n"
	"  -h, --help\n";

/* There are two walks. Copies of a trace get their files in the first, before the trace itself
 * takes them from their disks in the second. */
struct totals {
	bool moving;
	bool copy_failed; /* a copy failed, so its source must not be moved */
	unsigned gathered, failed;
	uint64_t bytes;
};

/* Two runs would share their temporary names. The lock lasts until we leave the folder. */
static int lock_folder(const struct nd_tree_entry *entry, struct nd_error *err)
{
	if (flock(entry->folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return nd_reject(err, -EBUSY, "%s: another gather is at work there", entry->path);
	return 0;
}

static int gather_link(const struct nd_tree_entry *entry, const struct nd_routed_link *link,
		       struct totals *totals, struct nd_error *err)
{
	uint64_t bytes = 0;

	if (lock_folder(entry, err) < 0)
		return err->code;

	int gathered = nd_move_home(entry, link, &bytes, err);
	if (gathered < 0)
		return nd_wrap(err, "%s", entry->path);
	totals->gathered += gathered;
	totals->bytes += bytes;
	return 0;
}

static int gather_recording(const struct nd_tree_entry *entry, struct totals *totals,
			    struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *path = nd_allocated(strdup(entry->path));

	if (entry->type != DT_DIR && lock_folder(entry, err) < 0)
		return err->code;

	int joined = nd_gather_recording(entry->folder, dirname(path), &totals->bytes, err);
	totals->gathered += MAX(joined, 0);
	return joined;
}

static int gather_entry(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct totals *totals = context;
	struct nd_routed_link link;
	bool is_routed = entry->type == DT_LNK && nd_routed_link_read(entry, &link);
	bool in_this_walk = totals->moving == (!is_routed || nd_move_takes_file(entry, &link));
	int r = 0;

	if (nd_is_open_work_folder(entry))
		r = in_this_walk ? gather_recording(entry, totals, err) : 0;
	else if (entry->type == DT_DIR)
		r = nd_tree_descend(entry, gather_entry, totals, err);
	else if (in_this_walk && nd_dat_is_numbered_file(entry->name))
		r = gather_recording(entry, totals, err);
	else if (in_this_walk && is_routed)
		r = gather_link(entry, &link, totals, err);
	else if (in_this_walk && entry->type == DT_LNK)
		nd_log_warning("%s: left alone, as it is no link to a routed file", entry->path);

	if (r < 0 && in_this_walk) {
		nd_log_warning("%s", err->text);
		totals->failed++;
		totals->copy_failed |= !totals->moving && (r == -ENOSPC || r == -EDQUOT ||
							   r == -EFBIG || r == -EROFS || r == -EIO);
	}
	return 0;
}

static void print_totals(const char *verb, unsigned files, uint64_t bytes)
{
	printf("%s %u file%s, %s\n", verb, files, files == 1 ? "" : "s",
	       nd_size_format(bytes).text);
	fflush(stdout);
}

static int exit_status(const char *path, unsigned failed)
{
	if (failed == 0)
		return ND_EXIT_DONE;
	nd_log_error("%s is not self-contained: %u left, for the reasons above", path, failed);
	return ND_EXIT_FAILED;
}

static int gather_in_place(int folder, const char *path, struct nd_error *err)
{
	struct totals totals = {0};

	if (nd_tree_list(folder, path, gather_entry, &totals, err) < 0)
		return err->code;

	unsigned copied = totals.gathered;
	totals.moving = true;
	if (!totals.copy_failed && nd_tree_list(folder, path, gather_entry, &totals, err) < 0)
		return err->code;
	print_totals("gathered", totals.gathered, totals.bytes);
	if (copied > 0)
		nd_log_info(
			"copied %u of them, as another folder may have the same links; `numadrain prune` deletes routed files that no trace needs",
			copied);
	if (totals.copy_failed)
		nd_log_warning("moved no file, as a copy that failed may need it");
	return exit_status(path, totals.failed);
}

static int gather_elsewhere(int folder, const char *path, const char *out, struct nd_error *err)
{
	struct nd_export_totals totals;

	if (nd_export(folder, path, out, &totals, err) < 0)
		return err->code;
	print_totals("copied", totals.files, totals.bytes);
	return exit_status(out, totals.failed);
}

static int gather(const char *path, const char *out)
{
	ND_CLEANUP(nd_closep) int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct nd_error err;
	int status;

	if (folder < 0)
		status = nd_fail(&err, -errno, "opening %s", path);
	else if (out)
		status = gather_elsewhere(folder, path, out, &err);
	else
		status = gather_in_place(folder, path, &err);
	return status < 0 ? nd_exit_with(ND_EXIT_FAILED, &err) : status;
}

int nd_command_gather(int argc, char **argv)
{
	const char *out = NULL;
	const struct nd_option known[] = {{"to", .text = &out}, {0}};
	int status = nd_usage_parse(known, help, NULL, argc, argv);
	struct nd_error err;

	if (status != ND_GO_ON)
		return status;
	if (argc - optind == 1)
		return gather(argv[optind], out);
	nd_reject(&err, -EINVAL, "gather takes one folder");
	return nd_usage_fail("gather", &err);
}
