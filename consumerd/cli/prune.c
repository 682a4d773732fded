/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain prune: lists or deletes routed files whose trace is gone. */
#include "common/cleanup.h"
#include "common/directory.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/cli/commands.h"
#include "consumerd/cli/prune/verdict.h"
#include "consumerd/cli/usage.h"
#include "consumerd/engine/plan.h"
#include "consumerd/sinks/file/layout.h"
#include "consumerd/sinks/file/routed.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
	OPTION_DELETE = 256,
	OPTION_SEARCH
};

static const char help[] =
	"Usage: numadrain prune [OPTION]...\n\n"
	"Lists the routed folders whose trace is gone: bytes, folder, and where the trace was.\n"
	"A trace that was moved out of the folder that held it counts as gone, unless --search\n"
	"leads to it.\n\n"
	"  -c, --config FILE  the configuration that names the disks\n"
	"      --search DIR   look for traces under DIR too; repeatable\n"
	"      --delete       delete what is listed\n"
	"  -h, --help\n";

struct prune {
	const char *config;
	bool help, deleting;
	const char **places;
	size_t place_count;

	unsigned gone;
	uint64_t bytes;
	bool failed;
};

static void prune_deinit(struct prune *prune)
{
	free(prune->places);
}

static int parse_options(struct prune *prune, int argc, char **argv, struct nd_error *err)
{
	static const struct option known[] = {
		{"config", required_argument, NULL, 'c'},
		{"search", required_argument, NULL, OPTION_SEARCH},
		{"delete", no_argument, NULL, OPTION_DELETE},
		{"help", no_argument, NULL, 'h'},
		{0},
	};

	prune->places = calloc(argc, sizeof(*prune->places));
	if (!prune->places)
		return nd_fail(err, -ENOMEM, "reading the options");
	for (int option; (option = getopt_long(argc, argv, ":c:h", known, NULL)) != -1;) {
		if (option == 'c')
			prune->config = optarg;
		else if (option == OPTION_SEARCH)
			prune->places[prune->place_count++] = optarg;
		else if (option == OPTION_DELETE)
			prune->deleting = true;
		else if (option == 'h')
			prune->help = true;
		else
			return nd_usage_reject_option(err, option, argv);
	}
	return optind < argc ? nd_reject(err, -EINVAL, "unexpected '%s'", argv[optind]) : 0;
}

static int remove_unless_origin(const struct nd_tree_entry *entry, void *context,
				struct nd_error *err)
{
	return strcmp(entry->name, ND_ORIGIN_FILE) == 0 ? 0 : nd_tree_remove(entry, NULL, err);
}

/* The origin goes last, so that an interrupted run can be repeated. */
static int delete_folder(int disk, const struct nd_routed_folder *folder, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int routed = nd_directory_open(disk, folder->name, err);

	if (routed < 0)
		return nd_wrap(err, "deleting %s", folder->path);
	if (nd_tree_list(routed, folder->path, remove_unless_origin, NULL, err) < 0)
		return err->code;
	nd_routed_tidy(disk, folder->name);
	return 0;
}

static void print_folder(const struct nd_routed_folder *folder)
{
	printf("%" PRIu64 "\t%s\t", folder->bytes, folder->path);
	/* Another user chose this name: it must not forge a line. */
	for (const char *at = folder->origin; *at; at++)
		putchar(iscntrl((unsigned char)*at) ? '?' : *at);
	putchar('\n');
}

static void prune_folder(struct prune *prune, int disk, const struct nd_routed_folder *folder,
			 struct nd_links *links)
{
	struct nd_error err;
	int gone = nd_trace_is_gone(folder, links, &err);

	if (gone < 0)
		nd_log_warning("keeping %s: %s", folder->path, err.text);
	if (gone <= 0)
		return;
	if (prune->deleting && delete_folder(disk, folder, &err) < 0) {
		nd_log_error("%s", err.text);
		prune->failed = true;
		return;
	}
	print_folder(folder);
	prune->gone++;
	prune->bytes += folder->bytes;
}

static int prune_disk(struct prune *prune, const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int disk = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ND_CLEANUP(nd_routed_folders_free)
	struct nd_routed_folders folders = STAILQ_HEAD_INITIALIZER(folders);
	ND_CLEANUP(nd_links_deinit) struct nd_links links = {0};
	const struct nd_routed_folder *folder;

	if (disk < 0)
		return nd_fail(err, -errno, "opening %s", path);
	if (nd_survey_disk(disk, path, &folders, err) < 0)
		return err->code;
	for (size_t i = 0; i < prune->place_count; i++)
		if (nd_links_search(&links, prune->places[i], ND_REACH_ALL, err) < 0)
			return nd_wrap(err, "leaving %s as it is: --search", path);
	STAILQ_FOREACH(folder, &folders, link)
	prune_folder(prune, disk, folder, &links);
	return 0;
}

static void print_totals(const struct prune *prune)
{
	fflush(stdout);
	if (prune->gone == 0)
		nd_log_info("nothing to prune");
	else
		nd_log_info("%s %s in %u folder%s",
			    prune->deleting ? "deleted" : "--delete would free",
			    nd_size_format(prune->bytes).text, prune->gone,
			    prune->gone == 1 ? "" : "s");
}

int nd_command_prune(int argc, char **argv)
{
	ND_CLEANUP(prune_deinit) struct prune prune = {0};
	ND_CLEANUP(nd_plan_freep) struct nd_plan *plan = NULL;
	struct nd_error err;

	if (parse_options(&prune, argc, argv, &err) < 0)
		return nd_usage_fail("prune", &err);
	if (prune.help) {
		fputs(help, stdout);
		return ND_EXIT_DONE;
	}
	if (nd_plan_load(&plan, prune.config, &err) < 0) {
		nd_log_error("%s", err.text);
		return ND_EXIT_USAGE;
	}
	if (plan->disk_count == 0)
		nd_log_warning("the configuration names no disks");
	for (size_t i = 0; i < plan->disk_count; i++) {
		if (prune_disk(&prune, plan->disks[i].path, &err) < 0) {
			nd_log_error("%s", err.text);
			prune.failed = true;
		}
	}
	if (prune.gone || !prune.failed)
		print_totals(&prune);
	return prune.failed ? ND_EXIT_FAILED : ND_EXIT_DONE;
}
