/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/recovery.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "common/log.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/formats/dat/table.h"
#include "consumerd/sinks/file/dat_folder.h"
#include "consumerd/sinks/file/routing/layout.h"
#include "consumerd/tools/recover/resumable.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/words.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

struct recording {
	struct nd_recovery *recovery;
	const char *path;
	bool found;
};

static int copy(const struct recording *recording, const struct nd_dat_work *work,
		struct nd_error *err)
{
	ND_CLEANUP(nd_freep)
	char *path = nd_path_join(recording->path, ND_DAT_WORK_FOLDER "/" ND_DAT_FILE);
	int copied = nd_copy_open_recording(work, recording->recovery->dry_run, err);

	if (copied < 0)
		return copied;
	if (copied)
		nd_recovery_report(recording->recovery, path, "copied the pages that have come");
	nd_log_warning(
		"%s stays unfinished, as its sender may have more; if it has not, give --final",
		recording->path);
	return 0;
}

static int finish(const struct recording *recording, struct nd_dat_work *work, struct nd_error *err)
{
	int files = recording->recovery->dry_run ? nd_dat_work_check(work, err)
						 : nd_dat_work_recover(work, err);

	if (files > 0)
		nd_recovery_report(
			recording->recovery, recording->path, "finished the recording, in %s%s",
			nd_say_amount((uint64_t)files, "file").text,
			work->was_cut ? "; what was still in memory is missing from its end" : "");
	else if (files == 0)
		nd_recovery_report(recording->recovery, recording->path,
				   "removed " ND_DAT_WORK_FOLDER
				   ", which had nothing more to give");
	return MIN(files, 0);
}

/* The chunk's name in a collector's state, from malloc. NULL if its description is unreadable. */
static char *name_chunk(const struct nd_dat_work *work)
{
	ND_CLEANUP(nd_dat_description_deinit) struct nd_dat_description description;
	struct nd_error ignored; /* a later step fails the same way, and reports it */
	char *name;

	if (nd_dat_work_describe(work, &description, &ignored) < 0)
		return NULL;
	return nd_allocated(
		asprintf(&name, "%" PRIu64 "-" ND_FTRACE_DOMAIN, description.heading.chunk) < 0
			? NULL
			: name);
}

/* Finishing a chunk moves its pages, which invalidates a collector's checkpoints. So a chunk that
 * may be resumed is only copied, unless --final was given. */
static int repair(const struct recording *recording, struct nd_dat_work *work, struct nd_error *err)
{
	ND_CLEANUP(nd_resumable_deinit) struct nd_resumable resumable = {.lock = -1};
	ND_CLEANUP(nd_freep) char *chunk = name_chunk(work);

	if (nd_dat_work_check_idle(work, err) < 0 ||
	    nd_resumable_init(&resumable, work->folder, chunk, err) < 0)
		return err->code;
	if (!nd_may_resume(&resumable))
		return finish(recording, work, err);
	if (!recording->recovery->final)
		return copy(recording, work, err);
	if (chunk && !recording->recovery->dry_run &&
	    nd_resumable_end_chunk(&resumable, chunk, err) < 0)
		return err->code;
	return finish(recording, work, err);
}

static int check_finished_file(const struct nd_tree_entry *entry, void *context,
			       struct nd_error *err)
{
	struct recording *recording = context;

	if (!nd_dat_is_file(entry->name))
		return 0;

	ND_CLEANUP(nd_input_closep) FILE *file = nd_input_open(entry->path, NULL, err);
	ND_CLEANUP(nd_freep)
	struct nd_dat_table *table = file ? nd_dat_table_read(fileno(file), err) : NULL;
	if (!table && err->code == -ENOMSG) /* another program's */
		return 0;
	recording->found = true;
	if (!table || nd_dat_table_locate(table, fileno(file), err) < 0)
		nd_recovery_fault(recording->recovery, entry->path, err);
	return 0;
}

static int visit(int folder, void *context, struct nd_error *err)
{
	ND_CLEANUP(nd_dat_work_deinit) struct nd_dat_work work = {.fd = -1};
	struct recording *recording = context;

	/* Routed files are reached by their trace's links. */
	if (nd_file_exists(folder, ND_ORIGIN_FILE))
		return 0;

	int unfinished = nd_dat_work_init(&work, folder, err);
	if (unfinished < 0)
		return unfinished;
	if (unfinished && (work.count > 0 || nd_file_exists(work.fd, ND_DAT_DESCRIPTION))) {
		recording->found = true;
		return repair(recording, &work, err);
	}
	if (nd_tree_list(folder, recording->path, check_finished_file, recording, err) < 0)
		return err->code;
	/* An empty work folder is a recording's only if it lies beside one. */
	return unfinished && recording->found ? finish(recording, &work, err) : 0;
}

void nd_recover_ftrace(struct nd_recovery *recovery, const nd_names *paths)
{
	nd_allow_open_files(RLIM_INFINITY); /* finishing may open a few for each CPU */
	for (ND_EACH(path, paths)) {
		struct recording recording = {.recovery = recovery, .path = *path};
		struct nd_error err;

		if (strcmp(basename(*path), ND_DAT_WORK_FOLDER) != 0 &&
		    nd_recovery_enter(recovery, *path, visit, &recording, &err) < 0)
			nd_recovery_fault(recovery, *path, &err);
		recovery->traces += recording.found;
	}
}
