/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain gather: moves routed files into their trace's folder. */
#include "common/cleanup.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/cli/commands.h"
#include "consumerd/cli/gather/move.h"
#include "consumerd/cli/usage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/file.h>

static const char help[] =
	"Usage: numadrain gather DIR\n\n"
	"Replaces each link to a routed file, at any depth under DIR, by the file itself.\n"
	"It is safe to interrupt and to repeat.\n";

struct totals {
	unsigned moved, failed;
	uint64_t bytes;
};

static int gather_link(const struct nd_tree_entry *entry, struct totals *totals,
		       struct nd_error *err)
{
	struct nd_routed_link link;
	uint64_t bytes = 0;

	/* Two runs would share their temporary names. The lock lasts until we leave the folder. */
	if (flock(entry->folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return nd_reject(err, -EBUSY, "%s: another gather is at work there", entry->path);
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

static int gather_entry(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct totals *totals = context;

	if ((entry->type == DT_DIR && nd_tree_descend(entry, gather_entry, totals, err) < 0) ||
	    (entry->type == DT_LNK && gather_link(entry, totals, err) < 0)) {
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
