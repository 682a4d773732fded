/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/reading.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/macros.h"
#include "common/text.h"
#include "consumerd/tools/trace/clocks.h"
#include "consumerd/tools/trace/find.h"
#include "consumerd/tools/trace/ftrace/recording.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/lttng/trace.h"

#include <errno.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

/* What is reached twice counts once. Names that begin with a dot are passed over. */
struct search {
	struct nd_finder finder;
	struct nd_reading *reading;
	nd_names folders;    /* each has a metadata file */
	nd_names recordings; /* files, and the folders of unfinished chunks */
	void *seen;	     /* for tsearch */
	bool any;	     /* under the present input, counting faults */
};

struct identity {
	dev_t device;
	ino_t inode;
};

static int by_identity(const void *first, const void *second)
{
	const struct identity *a = first, *b = second;

	return ND_COMPARE(a->device, b->device) ?: ND_COMPARE(a->inode, b->inode);
}

static bool is_new(struct search *search, const struct stat *status)
{
	struct identity *identity = nd_allocated(malloc(sizeof(*identity)));

	*identity = (struct identity){status->st_dev, status->st_ino};
	if (*(void **)nd_allocated(tsearch(identity, &search->seen, by_identity)) == identity)
		return true;
	free(identity);
	return false;
}

static bool is_named_as_recording(const char *name)
{
	size_t length = strlen(name), suffix = strlen(".dat");

	return length > suffix && strcmp(name + length - suffix, ".dat") == 0;
}

static void add_recording(struct search *search, const char *path)
{
	struct stat status;

	search->any = true;
	/* If stat fails, opening the file reports the error later. */
	if (stat(path, &status) < 0 || is_new(search, &status))
		nd_names_add(&search->recordings, path);
}

static bool is_visible(struct nd_finder *finder, const FTSENT *entry)
{
	return entry->fts_level == FTS_ROOTLEVEL || entry->fts_name[0] != '.';
}

static void add_folder(struct nd_finder *finder, const struct nd_found_folder *folder)
{
	struct search *search = ND_CONTAINER_OF(finder, struct search, finder);

	if (folder->kind == ND_FOLDER_UNFINISHED_FTRACE) {
		add_recording(search, folder->path);
		return;
	}
	search->any |= folder->kind == ND_FOLDER_CTF;
	if (folder->kind == ND_FOLDER_CTF && is_new(search, folder->entry->fts_statp))
		nd_names_add(&search->folders, folder->path);
	for (const FTSENT *child = folder->children; child; child = child->fts_link) {
		if (child->fts_info == FTS_D || !is_visible(finder, child) ||
		    !is_named_as_recording(child->fts_name))
			continue;

		ND_CLEANUP(nd_freep) char *path = nd_path_join(folder->path, child->fts_name);
		add_recording(search, path);
	}
}

static void note_failure(struct nd_finder *finder, const FTSENT *entry)
{
	struct search *search = ND_CONTAINER_OF(finder, struct search, finder);
	struct nd_error err;

	if (!is_visible(finder, entry))
		return;
	search->any = true;
	nd_fail(&err, -entry->fts_errno, "reading it");
	nd_reading_add_fault(search->reading, entry->fts_path, &err);
}

static void add_input(struct search *search, const char *path)
{
	struct nd_error err;
	struct stat status;

	search->any = false;
	/* A link that dangles is taken for a recording. */
	if ((stat(path, &status) == 0 || lstat(path, &status) == 0) && !S_ISDIR(status.st_mode))
		add_recording(search, path);
	else if (nd_find_traces(&search->finder, path, &err) == 0)
		nd_reject(&err, -ENOENT, "it holds no trace: no metadata file, and no .dat file");
	if (!search->any)
		nd_reading_add_fault(search->reading, path, &err);
}

static void search_deinit(struct search *search)
{
	nd_names_deinit(&search->folders);
	nd_names_deinit(&search->recordings);
	tdestroy(search->seen, free);
}

bool nd_input_is_url(const char *input)
{
	return nd_starts_with(input, "net://") || nd_starts_with(input, "net4://");
}

void nd_inputs_open(struct nd_reading *reading, char *const *inputs, size_t count)
{
	ND_CLEANUP(search_deinit)
	struct search search = {{is_visible, add_folder, note_failure}, .reading = reading};
	struct nd_clocks clocks = {0};

	for (size_t i = 0; i < count; i++) {
		if (nd_input_is_url(inputs[i])) {
			nd_live_session_open(reading, inputs[i]);
			clocks.has_dates = true;
		} else {
			add_input(&search, inputs[i]);
		}
	}
	reading->has_traces = search.folders.count + search.recordings.count > 0;
	/* LTTng traces first: their clock offsets date the ftrace recordings. */
	nd_lttng_traces_open(reading, search.folders.items, search.folders.count, &clocks);
	for (ND_EACH(path, &search.recordings))
		nd_recording_open(reading, *path, &clocks);
	if (reading->has_ticks && reading->has_nanoseconds)
		nd_log_warning(
			"some times are ticks and others are seconds, so the order between the two means nothing");
	nd_clocks_deinit(&clocks);
}

uint64_t nd_inputs_first_time(char *const *inputs, size_t count)
{
	const struct nd_selection all = {.end = UINT64_MAX, .skips_fields = true};
	ND_CLEANUP(nd_reading_deinit) struct nd_reading reading = {.selection = &all};
	ND_CLEANUP(nd_freep) char **paths = nd_allocated(calloc(count + 1, sizeof(*paths)));
	const struct nd_event *event;
	size_t path_count = 0;
	enum nd_step step;

	for (size_t i = 0; i < count; i++)
		if (!nd_input_is_url(inputs[i]))
			paths[path_count++] = inputs[i];
	nd_log_set_level(LOG_CRIT); /* the reading that follows says the same */
	nd_inputs_open(&reading, paths, path_count);
	do
		step = nd_reading_step(&reading, &event);
	while (step == ND_STEP_PASSED);
	nd_log_set_level(LOG_INFO);
	return step == ND_STEP_EVENT ? event->time : 0;
}
