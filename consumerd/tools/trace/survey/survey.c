/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/survey.h"

#include "common/cleanup.h"
#include "common/macros.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/tools/trace/find.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/survey/names.h"
#include "consumerd/tools/trace/survey/packets.h"
#include "consumerd/tools/trace/survey/recording.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

/* One entry stands for all of a stream's dot-files. */
static void add_sidecar(struct nd_report *report, const struct nd_report_folder *folder,
			const char *name)
{
	struct nd_report_file file = {.folder = folder};
	const struct nd_report_file *known = report->files.items;

	if (!nd_name_sidecar(&file, name))
		return;
	for (size_t i = report->files.count; i-- > 0 && known[i].folder == folder;) {
		if (known[i].is_sidecar && strcmp(known[i].path, file.path) == 0) {
			nd_report_file_deinit(&file);
			return;
		}
	}
	*nd_list_add(&report->files) = file;
}

/* False for a file that another trace has left. */
static bool add_stream_file(struct nd_report *report, const struct nd_report_folder *folder,
			    const char *name)
{
	struct nd_report_file file = {.folder = folder, .path = nd_path_join(folder->path, name)};
	struct nd_error err;
	int r = nd_report_identify_file(&file, &err);

	if (r == -EXDEV)
		nd_report_warn(report, "%s is left out: %s", file.path, err.text);
	else if (r < 0)
		nd_report_unreadable(report, folder, file.path, &err);
	if (r == 1)
		*nd_list_add(&report->files) = file;
	else
		free(file.path);
	return r != -EXDEV;
}

static bool has_channel(const struct nd_report *report, size_t first, const char *channel)
{
	for (size_t i = first; i < report->files.count; i++)
		if (!report->files.items[i].is_sidecar &&
		    strcmp(report->files.items[i].channel, channel) == 0)
			return true;
	return false;
}

/* Drops the dot-files of a channel that only an earlier trace had. `leftover` is one of that
 * trace's stream files. The folder's files begin at `first`. */
static void drop_sidecars_of(struct nd_report *report, size_t first, const char *leftover)
{
	for (size_t i = report->files.count; i-- > first;) {
		struct nd_report_file *file = &report->files.items[i];
		size_t length = strlen(file->channel);

		if (file->is_sidecar && strncmp(leftover, file->channel, length) == 0 &&
		    leftover[length] == '_' && !has_channel(report, first, file->channel)) {
			nd_report_file_deinit(file);
			*file = report->files.items[--report->files.count];
		}
	}
}

static struct nd_report_folder *add_lttng_trace(struct nd_report *report, const char *path,
						const FTSENT *entry, const FTSENT *children)
{
	struct nd_report_folder *folder = nd_report_add_folder(report, path);
	ND_CLEANUP(nd_freep) char *metadata = nd_path_join(path, ND_METADATA_FILE);
	size_t first = report->files.count;
	nd_words leftovers = {0};
	struct nd_error err;

	nd_folder_look_for_writers(folder, entry, children);
	if (nd_trace_metadata_read(&folder->metadata, metadata, &err) < 0) {
		nd_report_unreadable(report, folder, metadata, &err);
		if (err.code == -EPROTONOSUPPORT)
			return folder;
	}
	folder->dated = folder->metadata.frequency > 0;
	for (const FTSENT *child = children; child; child = child->fts_link) {
		if (*child->fts_name == '.')
			add_sidecar(report, folder, child->fts_name);
		else if (child->fts_info != FTS_D && nd_ctf_is_stream_name(child->fts_name) &&
			 !add_stream_file(report, folder, child->fts_name))
			*nd_list_add(&leftovers) = child->fts_name;
	}
	if (report->files.count > first)
		nd_name_channels(report->files.items + first, report->files.count - first);
	for (ND_EACH(name, &leftovers))
		drop_sidecars_of(report, first, *name);
	free(leftovers.items);
	return folder;
}

static bool is_ftrace_sidecar(const char *name)
{
	return fnmatch("." ND_DAT_STREAM_PREFIX "+([0-9]).*", name, FNM_EXTMATCH) == 0;
}

static void add_ftrace_sidecars(struct nd_report *report, const struct nd_report_folder *folder,
				const FTSENT *children)
{
	for (const FTSENT *child = children; child; child = child->fts_link)
		if (is_ftrace_sidecar(child->fts_name))
			add_sidecar(report, folder, child->fts_name);
}

/* Only its journals can be read. */
static void add_unfinished_chunk(struct nd_report *report, const char *path, const FTSENT *entry,
				 const FTSENT *children)
{
	struct nd_report_folder *folder = nd_report_add_folder(report, path);
	struct nd_error err;

	folder->unfinished = true;
	nd_folder_look_for_writers(folder, entry, children);
	folder->live = folder->live || nd_folder_changes_soon(folder);
	nd_recording_describe_unfinished(folder);
	add_ftrace_sidecars(report, folder, children);
	if (!folder->live) {
		nd_reject(&err, -EBUSY,
			  "this recording was interrupted, and needs `numadrain recover`");
		nd_report_damage(report, path, &err);
	}
}

static void scan(struct nd_report *report, const char *path)
{
	size_t known = report->folders.count;
	struct nd_error err;

	if (report->depth == ND_REPORT_FULL && nd_dat_scan(report, path, &err) < 0)
		nd_report_damage(report, path, &err);
	if (report->folders.count == known)
		nd_report_add_folder(report, path);
}

/* With `only`, the folder's other files are not asked for. */
static void add_recordings(struct nd_report *report, const char *path, const FTSENT *children,
			   const char *only)
{
	bool has_sidecars = false, has_chunk = !only;
	ND_LIST(char *) others = {0};

	for (const FTSENT *child = children; child; child = child->fts_link)
		has_sidecars |= is_ftrace_sidecar(child->fts_name);

	struct nd_report_folder *chunk = has_sidecars ? nd_report_add_folder(report, path) : NULL;
	for (const FTSENT *child = children; child; child = child->fts_link) {
		const char *name = child->fts_name;
		ND_CLEANUP(nd_freep) char *file = nd_path_join(path, name);

		if (child->fts_info == FTS_D || (only && strcmp(name, only) != 0))
			continue;
		if (chunk && nd_dat_is_file(name) && nd_recording_survey(report, chunk, file))
			has_chunk = true;
		else if (only || nd_dat_is_file(name) || nd_is_named_recording(file))
			*nd_list_add(&others) = ND_TAKE(file);
	}
	if (chunk)
		chunk->metadata.ftrace = true;
	if (chunk && has_chunk)
		add_ftrace_sidecars(report, chunk, children);
	for (ND_EACH(file, &others)) {
		scan(report, *file);
		free(*file);
	}
	free(others.items);
}

struct search {
	struct nd_finder finder;
	struct nd_report *report;
	const char *only; /* the one file of the folder that is asked for, or NULL */
};

static struct search *search_of(struct nd_finder *finder)
{
	return ND_CONTAINER_OF(finder, struct search, finder);
}

/* A snapshot has an index folder too, but nothing in it. */
static void note_index(const struct nd_found_folder *found)
{
	if (found->entry->fts_level == FTS_ROOTLEVEL ||
	    strcmp(found->entry->fts_name, "index") != 0)
		return;

	struct nd_report_folder *folder = found->entry->fts_parent->fts_pointer;
	for (const FTSENT *child = found->children; folder && child; child = child->fts_link)
		folder->indexed |= child->fts_info != FTS_D;
}

static void add_folder(struct nd_finder *finder, const struct nd_found_folder *folder)
{
	const struct search *search = search_of(finder);

	note_index(folder);
	if (search->only || folder->kind == ND_FOLDER_OTHER)
		add_recordings(search->report, folder->path, folder->children, search->only);
	else if (folder->kind == ND_FOLDER_CTF)
		folder->entry->fts_pointer = add_lttng_trace(search->report, folder->path,
							     folder->entry, folder->children);
	else
		add_unfinished_chunk(search->report, folder->path, folder->entry, folder->children);
}

static bool is_wanted(struct nd_finder *finder, const FTSENT *folder)
{
	const struct search *search = search_of(finder);

	return !search->only && (search->report->depth != ND_REPORT_ENDINGS ||
				 strcmp(folder->fts_name, "index") == 0 ||
				 strcmp(folder->fts_name, ND_DAT_WORK_FOLDER) == 0);
}

static void note_failure(struct nd_finder *finder, const FTSENT *entry)
{
	struct nd_report *report = search_of(finder)->report;
	struct nd_error err;

	if (search_of(finder)->only)
		return;
	if (entry->fts_errno == ENOENT) { /* a rotation has just moved it */
		report->ended = MAX(report->ended, ND_ENDED_NOT_YET);
		return;
	}
	nd_fail(&err, -entry->fts_errno, "reading it");
	nd_report_damage(report, entry->fts_path, &err);
	report->ended = MAX(report->ended, ND_ENDED_UNKNOWN);
}

static int survey_folder(struct nd_report *report, const char *path, const char *only,
			 struct nd_error *err)
{
	struct search search = {{is_wanted, add_folder, note_failure}, report, only};

	return nd_find_traces(&search.finder, path, err);
}

/* The dot-files beside a trace.dat describe that file alone. Those beside a numbered file also
 * cover its siblings, so it is scanned instead. */
static void survey_file(struct nd_report *report, const char *path)
{
	ND_CLEANUP(nd_freep) char *copy = nd_allocated(strdup(path));
	struct nd_error ignored;

	if (fnmatch("?(*/)" ND_DAT_FILE, path, FNM_EXTMATCH) == 0)
		survey_folder(report, dirname(copy), ND_DAT_FILE, &ignored);
	if (report->folders.count == 0)
		scan(report, path);
}

static int by_identity(const void *first, const void *second)
{
	const struct stat *a = first, *b = second;

	return ND_COMPARE(a->st_dev, b->st_dev) ?: ND_COMPARE(a->st_ino, b->st_ino);
}

/* A disk's routed folders open as traces too, but have no journals. */
static void drop_link_targets(struct nd_report *report)
{
	ND_LIST(struct stat) targets = {0};
	struct stat status;
	size_t kept = 0;

	for (ND_EACH(file, &report->files))
		if (lstat(file->path, &status) == 0 && S_ISLNK(status.st_mode) &&
		    stat(file->path, &status) == 0)
			*nd_list_add(&targets) = status;
	if (targets.count == 0)
		return;
	nd_list_sort(&targets, by_identity);
	for (ND_EACH(file, &report->files)) {
		if (!file->is_sidecar && lstat(file->path, &status) == 0 &&
		    bsearch(&status, targets.items, targets.count, sizeof(status), by_identity)) {
			((struct nd_report_folder *)file->folder)->repeated = true;
			nd_report_file_deinit(file);
		} else {
			report->files.items[kept++] = *file;
		}
	}
	report->files.count = kept;
	free(targets.items);
}

int nd_report_survey(struct nd_report *report, const char *path, struct nd_error *err)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return nd_fail(err, -errno, "opening %s", path);
	if (!S_ISDIR(status.st_mode))
		survey_file(report, path);
	else if (survey_folder(report, path, NULL, err) < 0)
		return err->code;
	drop_link_targets(report);
	if (report->folders.count == 0)
		return nd_reject(err, -ENOENT,
				 "%s holds no trace: no metadata file, and no trace.dat", path);
	return 0;
}
