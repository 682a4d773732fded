/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/report/survey.h"

#include "common/cleanup.h"
#include "consumerd/dat/names.h"
#include "consumerd/report/input.h"
#include "consumerd/report/names.h"
#include "consumerd/report/packets.h"
#include "consumerd/report/recording.h"
#include "consumerd/report/warnings.h"

#include <errno.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

static void add_file(struct nd_report *report, const struct nd_report_folder *folder,
		     const char *name)
{
	struct nd_report_file file = {.folder = folder, .path = nd_path_join(folder->path, name)};
	struct nd_error err;
	int r = *name == '.' ? nd_name_journal(&file) : nd_report_identify_file(&file, &err);

	if (r < 0)
		nd_report_damage(report, file.path, &err);
	if (r == 1)
		*nd_list_add(&report->files) = file;
	else
		free(file.path);
}

static bool holds_metadata(const FTSENT *children)
{
	for (; children; children = children->fts_link)
		if (strcmp(children->fts_name, "metadata") == 0)
			return children->fts_info != FTS_D;
	return false;
}

static struct nd_report_folder *new_folder(struct nd_report *report, const char *path)
{
	struct nd_report_folder *folder = nd_allocated(calloc(1, sizeof(*folder)));

	*nd_list_add(&report->folders) = folder;
	folder->path = nd_allocated(strdup(path));
	return folder;
}

static struct nd_report_folder *add_folder(struct nd_report *report, const char *path,
					   const FTSENT *children)
{
	struct nd_report_folder *folder = new_folder(report, path);
	ND_CLEANUP(nd_freep) char *metadata = nd_path_join(path, "metadata");
	size_t first = report->files.count;
	struct nd_error err;

	if (nd_trace_metadata_read(&folder->metadata, metadata, &err) < 0) {
		nd_report_damage(report, metadata, &err);
		if (err.code == -EPROTONOSUPPORT)
			return folder;
	}
	for (const FTSENT *child = children; child; child = child->fts_link)
		if (child->fts_info != FTS_D && strcmp(child->fts_name, "metadata") != 0)
			add_file(report, folder, child->fts_name);
	if (report->files.count > first)
		nd_name_channels(report->files.items + first, report->files.count - first);
	return folder;
}

static void add_recording(struct nd_report *report, const char *path, const FTSENT *children)
{
	struct nd_report_folder *folder = NULL;

	for (const FTSENT *child = children; child; child = child->fts_link) {
		if (child->fts_info == FTS_D || !nd_dat_is_file(child->fts_name))
			continue;
		folder = folder ?: new_folder(report, path);
		folder->metadata.ftrace = true;
		nd_recording_survey(report, folder, child->fts_name);
	}
	for (const FTSENT *child = children; folder && child; child = child->fts_link)
		if (nd_dat_is_journal(child->fts_name))
			add_file(report, folder, child->fts_name);
}

/* A snapshot has an index folder too, but nothing in it. */
static void note_file_in(const FTSENT *parent)
{
	if (parent->fts_level <= FTS_ROOTLEVEL || strcmp(parent->fts_name, "index") != 0)
		return;

	struct nd_report_folder *folder = parent->fts_parent->fts_pointer;
	if (folder)
		folder->indexed = true;
}

static void visit(struct nd_report *report, FTS *walk, FTSENT *entry)
{
	struct nd_error err;

	if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
		nd_fail(&err, -entry->fts_errno, "reading it");
		nd_report_damage(report, entry->fts_path, &err);
	} else if (entry->fts_info == FTS_D) {
		/* Listing a folder reuses the memory of its path. */
		ND_CLEANUP(nd_freep) char *path = nd_allocated(strdup(entry->fts_path));
		const FTSENT *children = fts_children(walk, 0);

		if (holds_metadata(children))
			entry->fts_pointer = add_folder(report, path, children);
		else if (nd_is_unfinished_recording(path, &err))
			nd_report_damage(report, path, &err);
		else
			add_recording(report, path, children);
	} else {
		note_file_in(entry->fts_parent);
	}
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

int nd_report_survey(struct nd_report *report, const char *path, struct nd_error *err)
{
	char *roots[] = {(char *)path, NULL};
	struct stat status;

	if (stat(path, &status) < 0)
		return nd_fail(err, -errno, "opening %s", path);

	FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
	if (!walk)
		return nd_fail(err, -errno, "opening %s", path);
	for (FTSENT *entry; (entry = fts_read(walk));)
		visit(report, walk, entry);
	fts_close(walk);

	if (report->folders.count == 0)
		return nd_reject(
			err, -ENOENT,
			"%s holds no trace: no folder has a metadata file, or a finished trace.dat",
			path);
	return 0;
}
