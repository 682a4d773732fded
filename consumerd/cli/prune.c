/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain prune: lists or deletes routed files whose trace is gone. */
#include "common/cleanup.h"
#include "common/directory.h"
#include "common/list.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/cli/commands.h"
#include "consumerd/engine/placement/plan.h"
#include "consumerd/sinks/file/routing/layout.h"
#include "consumerd/sinks/file/routing/routed.h"
#include "consumerd/tools/routed/verdict.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char help[] =
	"Usage: numadrain prune [OPTION]...\n\n"
	"Lists the routed folders whose trace is gone: bytes, folder, where the trace was, session\n"
	"and date. It searches the whole file system that the trace was on. A trace that was\n"
	"moved to another counts as gone, unless --search leads to it.\n\n"
	"  -c, --config FILE  the configuration that names the disks\n"
	"      --search DIR   look for traces under DIR too; repeatable\n"
	"      --force        count a trace as gone even if some folders could not be searched\n"
	"      --delete       delete what is listed; on a terminal, ask first\n"
	"  -y, --yes          do not ask\n"
	"  -h, --help\n";

struct prune {
	const char *config;
	bool deleting, force, yes;
	nd_words search_paths;

	struct nd_routed_folders folders;
	struct nd_links links;
	bool failed;
};

struct tally {
	unsigned folders;
	uint64_t bytes;
};

static void prune_deinit(struct prune *prune)
{
	free(prune->search_paths.items);
	nd_routed_folders_free(&prune->folders);
	nd_links_deinit(&prune->links);
}

static int remove_unless_origin(const struct nd_tree_entry *entry, void *context,
				struct nd_error *err)
{
	return strcmp(entry->name, ND_ORIGIN_FILE) == 0 ? 0 : nd_tree_remove(entry, NULL, err);
}

/* The origin goes last, so that an interrupted run can be repeated. */
static int delete_folder(const struct nd_routed_folder *folder, struct nd_error *err)
{
	const char *disk_path = strndupa(folder->path, (size_t)(folder->name - folder->path));
	ND_CLEANUP(nd_closep) int disk = open(disk_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	ND_CLEANUP(nd_closep)
	int routed = disk < 0 ? nd_fail(err, -errno, "opening its disk")
			      : nd_directory_open(disk, folder->name, err);

	if (routed < 0)
		return nd_wrap(err, "deleting %s", folder->path);
	if (nd_tree_list(routed, folder->path, remove_unless_origin, NULL, err) < 0)
		return err->code;
	nd_routed_tidy(disk, folder->name);
	return 0;
}

/* Another user chose this text: it must not forge a line. */
static void print_field(const char *text)
{
	for (; *text; text++)
		putchar(iscntrl((unsigned char)*text) ? '?' : *text);
	putchar('\t');
}

static void print_folder(const struct nd_routed_folder *folder)
{
	struct tm local = {0};
	char date[32] = "";

	localtime_r(&folder->origin->written.tv_sec, &local);
	strftime(date, sizeof(date), "%F %T", &local);
	printf("%" PRIu64 "\t%s\t", folder->bytes, folder->path);
	print_field(folder->origin->path);
	print_field(nd_session_name_of(folder).text);
	puts(date);
}

static bool is_gone(struct prune *prune, const struct nd_routed_folder *folder)
{
	struct nd_error err;

	if (folder->in_use || nd_links_lead_to(&prune->links, folder->name))
		return false;
	if (folder->keep_reason) {
		nd_log_warning("keeping %s: %s", folder->path, folder->keep_reason);
		return false;
	}

	int gone = nd_trace_is_gone(folder, &prune->links, &err);
	if (gone < 0 && !prune->force)
		nd_log_warning(
			"keeping %s: its trace may still exist: %s; --force counts it as gone",
			folder->path, err.text);
	return gone < 0 ? prune->force : gone;
}

static int survey(struct prune *prune, const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int disk = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ND_CLEANUP(nd_routed_folders_free)
	struct nd_routed_folders folders = STAILQ_HEAD_INITIALIZER(folders);

	if (disk < 0)
		return nd_fail(err, -errno, "opening %s", path);
	if (nd_survey_disk(disk, path, &folders, err) < 0)
		return err->code;
	STAILQ_CONCAT(&prune->folders, &folders);
	return 0;
}

static void report(struct prune *prune, const struct nd_error *err)
{
	nd_log_error("%s", err->text);
	prune->failed = true;
}

static struct tally list_gone(struct prune *prune)
{
	struct tally gone = {0};
	struct nd_routed_folder *folder;
	struct nd_error err;

	for (ND_EACH(path, &prune->search_paths)) {
		if (nd_links_search(&prune->links, *path, ND_REACH_ALL, &err) < 0) {
			nd_wrap(&err, "leaving the disks as they are: --search");
			report(prune, &err);
			return gone;
		}
	}
	STAILQ_FOREACH(folder, &prune->folders, link)
		folder->gone = is_gone(prune, folder);

	/* The search for a later trace may have found an earlier one. */
	STAILQ_FOREACH(folder, &prune->folders, link) {
		folder->gone &= !nd_links_lead_to(&prune->links, folder->name);
		if (!folder->gone)
			continue;
		print_folder(folder);
		gone.folders++;
		gone.bytes += folder->bytes;
	}
	fflush(stdout);
	return gone;
}

static bool is_confirmed(const struct prune *prune, struct tally gone)
{
	char answer[64];

	if (prune->yes || !isatty(STDIN_FILENO))
		return true;
	fprintf(stderr,
		"A trace that was moved to another file system is listed too.\nDelete %s in %u folder%s? [y/N] ",
		nd_size_format(gone.bytes).text, gone.folders, gone.folders == 1 ? "" : "s");
	return fgets(answer, sizeof(answer), stdin) && rpmatch(answer) == 1;
}

static struct tally delete_gone(struct prune *prune)
{
	struct tally deleted = {0};
	const struct nd_routed_folder *folder;
	struct nd_error err;

	STAILQ_FOREACH(folder, &prune->folders, link) {
		if (!folder->gone)
			continue;
		if (delete_folder(folder, &err) < 0) {
			report(prune, &err);
			continue;
		}
		deleted.folders++;
		deleted.bytes += folder->bytes;
	}
	return deleted;
}

static void print_tally(const char *verb, struct tally tally)
{
	nd_log_info("%s %s in %u folder%s", verb, nd_size_format(tally.bytes).text, tally.folders,
		    tally.folders == 1 ? "" : "s");
}

int nd_command_prune(int argc, char **argv)
{
	ND_CLEANUP(prune_deinit)
	struct prune prune = {.folders = STAILQ_HEAD_INITIALIZER(prune.folders)};
	ND_CLEANUP(nd_plan_freep) struct nd_plan *plan = NULL;
	struct nd_error err;
	const struct nd_option known[] = {
		{"config", 'c', .text = &prune.config}, {"search", .list = &prune.search_paths},
		{"delete", .flag = &prune.deleting},	{"force", .flag = &prune.force},
		{"yes", 'y', .flag = &prune.yes},	{0},
	};
	int status = nd_usage_parse(known, help, "name a folder with --search", argc, argv);

	if (status != ND_GO_ON)
		return status;
	if (nd_plan_load(&plan, prune.config, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);
	if (plan->disk_count == 0)
		nd_log_warning("the configuration names no disks");
	for (size_t i = 0; i < plan->disk_count; i++)
		if (survey(&prune, plan->disks[i].path, &err) < 0)
			report(&prune, &err);

	const struct tally gone = list_gone(&prune);
	if (gone.folders == 0 && !prune.failed)
		nd_log_info("nothing to prune");
	else if (gone.folders > 0 && !prune.deleting)
		print_tally("--delete would free", gone);
	else if (gone.folders > 0 && !is_confirmed(&prune, gone))
		nd_log_info("deleted nothing");
	else if (gone.folders > 0)
		print_tally("deleted", delete_gone(&prune));
	return prune.failed ? ND_EXIT_FAILED : ND_EXIT_DONE;
}
