/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain gather: moves routed files into their trace's folder. */
#include "common/cleanup.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/cli/commands.h"
#include "consumerd/cli/gather/move.h"
#include "consumerd/cli/gather/recording.h"
#include "consumerd/cli/usage.h"
#include "consumerd/dat/names.h"
#include "consumerd/report/list.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

static const char help[] =
	"Usage: numadrain gather DIR\n\n"
	"Replaces each link to a routed file, at any depth under DIR, by the file itself, and\n"
	"joins the files that an ftrace recording has on several disks into one trace.dat.\n"
	"It is safe to interrupt and to repeat.\n";

struct totals {
	unsigned moved, failed;
	uint64_t bytes;
};

/* Two runs would share their temporary names. The lock lasts until we leave the folder. */
static int lock_folder(const struct nd_tree_entry *entry, struct nd_error *err)
{
	if (flock(entry->folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return nd_reject(err, -EBUSY, "%s: another gather is at work there", entry->path);
	return 0;
}

static int gather_link(const struct nd_tree_entry *entry, struct totals *totals,
		       struct nd_error *err)
{
	struct nd_routed_link link;
	uint64_t bytes = 0;

	if (lock_folder(entry, err) < 0)
		return err->code;
	if (!nd_routed_link_read(entry, &link)) {
		nd_log_warning("%s: left alone, as it is no link to a routed file", entry->path);
		return 0;
	}

	int moved = nd_move_home(entry, &link, &bytes, err);
	if (moved < 0)
		return nd_wrap(err, "%s", entry->path);
	totals->moved += moved;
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
	totals->moved += MAX(joined, 0);
	return joined;
}

static int gather_entry(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct totals *totals = context;
	int r = 0;

	if (nd_dat_is_numbered_file(entry->name) || strcmp(entry->name, ND_DAT_WORK_FOLDER) == 0)
		r = gather_recording(entry, totals, err);
	if (r == 0 && entry->type == DT_DIR)
		r = nd_tree_descend(entry, gather_entry, totals, err);
	else if (r == 0 && entry->type == DT_LNK && !nd_dat_is_numbered_file(entry->name))
		r = gather_link(entry, totals, err);
	if (r < 0) {
		nd_log_warning("%s", err->text);
		totals->failed++;
	}
	return 0;
}

static int gather(const char *path)
{
	ND_CLEANUP(nd_closep) int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct totals totals = {0};
	struct nd_error err;

	if (folder < 0) {
		nd_log_error("opening %s: %m", path);
		return ND_EXIT_FAILED;
	}
	if (nd_tree_list(folder, path, gather_entry, &totals, &err) < 0) {
		nd_log_error("%s", err.text);
		return ND_EXIT_FAILED;
	}
	printf("gathered %u file%s, %s\n", totals.moved, totals.moved == 1 ? "" : "s",
	       nd_size_format(totals.bytes).text);
	if (totals.failed == 0)
		return ND_EXIT_DONE;
	nd_log_error("%s is not self-contained: %u left, for the reasons above", path,
		     totals.failed);
	return ND_EXIT_FAILED;
}

int nd_command_gather(int argc, char **argv)
{
	static const struct option known[] = {{"help", no_argument, NULL, 'h'}, {0}};
	int option = getopt_long(argc, argv, ":h", known, NULL);
	struct nd_error err;

	if (option == 'h') {
		fputs(help, stdout);
		return ND_EXIT_DONE;
	}
	if (option != -1)
		nd_usage_reject_option(&err, option, argv);
	else if (argc - optind != 1)
		nd_reject(&err, -EINVAL, "gather takes one folder");
	else
		return gather(argv[optind]);
	return nd_usage_fail("gather", &err);
}
