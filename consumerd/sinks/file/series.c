/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/series.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "consumerd/formats/ctf/index.h"
#include "consumerd/formats/dat/description.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/formats/sidecar/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define INDEX_SUFFIX ".idx"

/* One file of a series, for the calls that run as its owner. */
struct series_file {
	struct nd_file_series *series;
	uint64_t number;
	bool routed;
	bool tidies; /* the folders that its removal empties go too */
	int data, index;
};

static struct nd_file_series *new_series(const struct nd_file_home *home, const char *directory,
					 const char *name, const char *disk, const char *shm_root)
{
	struct nd_file_series *series =
		malloc(sizeof(*series) + strlen(directory) + 1 + strlen(name) + 1 + strlen(disk) +
		       1 + strlen(shm_root ?: "") + 1);

	if (!series)
		return NULL;
	*series = (struct nd_file_series){.route = {.home = home, .directory = series->strings}};
	char *own_name = stpcpy(series->strings, directory) + 1,
	     *own_disk = stpcpy(own_name, name) + 1;
	char *own_root = stpcpy(own_disk, disk) + 1;
	stpcpy(own_root, shm_root ?: "");
	series->shm_root = shm_root ? own_root : NULL;
	series->name = own_name;
	series->route.disk = *disk ? own_disk : NULL;
	return series;
}

struct nd_file_series *nd_file_series_new(const struct nd_file_home *home, const char *disk,
					  const struct nd_sink_request *request)
{
	struct nd_file_series *series =
		new_series(home, request->directory, request->name, disk, request->shm_root);

	if (series)
		series->has_sidecars = request->content != ND_CONTENT_METADATA;
	if (series && request->content == ND_CONTENT_PAGES) {
		series->region = (struct nd_region){
			nd_dat_region_offset(request->region, request->file_size_limit),
			request->file_size_limit, request->head_size};
	} else if (series) {
		series->leads_channel = request->cpu == 0;
		series->numbered = request->file_size_limit > 0;
		series->indexed = request->content == ND_CONTENT_INDEXED_PACKETS;
	}
	return series;
}

struct nd_file_series *nd_file_series_add_sibling(struct nd_file_series *series, const char *name,
						  const char *disk)
{
	struct nd_file_series *sibling =
		new_series(series->route.home, series->route.directory, name, disk, NULL);

	if (sibling) {
		sibling->region = series->region;
		sibling->numbered = series->numbered;
		sibling->indexed = series->indexed;
		sibling->sibling = series->sibling;
		series->sibling = sibling;
	}
	return sibling;
}

struct nd_file_name nd_file_series_name_after(const struct nd_file_series *first, unsigned moves)
{
	struct nd_file_name name;

	if (moves > 0)
		snprintf(name.text, sizeof(name.text), "%s-%u", first->name, moves);
	else
		snprintf(name.text, sizeof(name.text), "%s", first->name);
	return name;
}

bool nd_file_series_keep(struct nd_file_series *first, struct nd_slot_parent chunk)
{
	struct nd_series_slot *slot =
		nd_slot_new(chunk, sizeof(*slot) + strlen(first->route.directory) + 1 +
					   strlen(first->name) + 1);

	if (!slot)
		return false;
	slot->numbered = first->numbered;
	slot->indexed = first->indexed;
	slot->has_sidecars = first->has_sidecars;
	stpcpy(stpcpy(slot->strings, first->route.directory) + 1, first->name);
	nd_slot_publish(slot, ND_SLOT_FILE_SERIES);
	first->slot = slot;
	return true;
}

void nd_file_series_note_file(struct nd_file_series *first, unsigned moves, uint64_t number)
{
	if (!first->slot)
		return;
	first->slot->moves = MAX(first->slot->moves, moves);
	first->slot->file_count = MAX(first->slot->file_count, number + 1);
}

void nd_file_series_free(struct nd_file_series *series)
{
	for (struct nd_file_series *sibling; series; series = sibling) {
		sibling = series->sibling;
		free(series);
	}
}

void nd_file_series_log(const struct nd_file_series *series, int level, const char *format, ...)
{
	const struct nd_route *route = &series->route;
	char text[1280];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	nd_log(level, "%s/%s%s%s: %s", route->home->label, route->directory,
	       *route->directory ? "/" : "", series->name, text);
}

static struct nd_file_name name_of(const struct series_file *file, const char *suffix)
{
	const struct nd_file_series *series = file->series;
	struct nd_file_name name;

	if (series->numbered)
		snprintf(name.text, sizeof(name.text), "%s_%" PRIu64 "%s", series->name,
			 file->number, suffix);
	else
		snprintf(name.text, sizeof(name.text), "%s%s", series->name, suffix);
	return name;
}

static int open_folder(const struct nd_file_series *series, struct nd_error *err)
{
	return nd_directory_open(series->route.home->directory, series->route.directory, err);
}

static void warn_not_routed(const struct nd_file_series *series, const struct nd_error *err)
{
	nd_file_series_log(series, LOG_WARNING, "it stays in its trace's folder, not on %s: %s",
			   series->route.disk, err->text);
}

static int create_data(const struct series_file *file, int folder, struct nd_error *err)
{
	struct nd_file_name name = name_of(file, "");
	nd_file_creator *create = nd_region_creator(&file->series->region);

	if (file->routed) {
		int fd = nd_route_create(&file->series->route, folder, name.text, create, err);

		if (fd >= 0)
			return fd;
		warn_not_routed(file->series, err);
	}
	return create(folder, name.text, ND_TRACE_FILE_MODE, err);
}

/* If the shared file cannot hold the region, tries again with a file for this stream alone. */
static int create_prepared_data(const struct series_file *file, int folder, struct nd_error *err)
{
	for (;;) {
		ND_CLEANUP(nd_closep) int data = create_data(file, folder, err);
		int r = data < 0 ? data : nd_region_prepare(&file->series->region, data, err);

		if (r <= 0)
			return r ?: nd_take_fd(&data);
	}
}

static int create_index(const struct series_file *file, int folder, struct nd_error *err)
{
	struct nd_file_name name = name_of(file, INDEX_SUFFIX);
	ND_CLEANUP(nd_closep) int indexes = nd_directory_open(folder, ND_INDEX_FOLDER, err);

	if (indexes < 0)
		return indexes;
	return nd_directory_replace_file(indexes, name.text, ND_TRACE_FILE_MODE, err);
}

static struct nd_file_name sidecar_name(const struct nd_file_series *series, const char *suffix)
{
	struct nd_file_name name;

	snprintf(name.text, sizeof(name.text), ".%s%s", series->name, suffix);
	return name;
}

static struct nd_file_name journal_name(const struct nd_file_series *series)
{
	return sidecar_name(series, ND_JOURNAL_SUFFIX);
}

/* One mark that outlasts a power cut is enough to find the rings. */
static void mark(struct nd_file_series *series, int folder)
{
	struct nd_error ignored; /* the trace is as good without */
	ND_CLEANUP(nd_closep)
	int fd = nd_directory_replace_file(folder, sidecar_name(series, ND_MARK_SUFFIX).text,
					   ND_TRACE_FILE_MODE, &ignored);

	if (fd < 0)
		return;
	dprintf(fd, ND_MARK_HEADER "%" PRIu64 "\n%s", series->route.home->chunk, series->shm_root);
	if (*series->shm_root && series->leads_channel)
		fsync(fd);
}

/* An earlier session may have used this folder. Replaces or removes its stream's sidecar files,
 * which would be taken for ours. */
static void begin(struct nd_file_series *series, int folder)
{
	if (series->begun || !series->has_sidecars)
		return;
	series->begun = true;
	if (series->shm_root)
		mark(series, folder);
	else
		unlinkat(folder, sidecar_name(series, ND_MARK_SUFFIX).text, 0);
	unlinkat(folder, sidecar_name(series, ND_ENDING_SUFFIX).text, 0);
	if (!series->has_journal)
		unlinkat(folder, journal_name(series).text, 0);
}

static int create_file(void *argument, struct nd_error *err)
{
	struct series_file *file = argument;
	ND_CLEANUP(nd_closep) int folder = open_folder(file->series, err);

	if (folder < 0)
		return folder;
	ND_CLEANUP(nd_closep) int data = create_prepared_data(file, folder, err);
	if (data < 0)
		return data;
	if (file->series->indexed) {
		file->index = create_index(file, folder, err);
		if (file->index < 0)
			return file->index;
	}
	begin(file->series, folder);
	file->data = nd_take_fd(&data);
	return 0;
}

int nd_file_series_create(struct nd_file_series *series, uint64_t number, int *data, int *index,
			  struct nd_error *err)
{
	struct series_file file = {.series = series, .number = number, .index = -1};

	if (series->route.disk) {
		file.routed = nd_route_admit_owner(&series->route, err) == 0;
		if (!file.routed)
			warn_not_routed(series, err);
	}
	series->file_count = MAX(series->file_count, number + 1);
	if (nd_identity_run(&series->route.home->owner, create_file, &file, err) < 0)
		return err->code;
	*data = file.data;
	*index = file.index;
	return 0;
}

static int reopen(int folder, const char *name)
{
	int fd = folder < 0 ? folder : openat(folder, name, O_RDWR | O_CLOEXEC);

	return folder >= 0 && fd < 0 ? -errno : fd;
}

struct nd_reopened nd_file_series_reopen(struct nd_file_series *series, uint64_t number,
					 struct nd_file_series *first)
{
	const struct series_file file = {.series = series, .number = number};
	struct nd_error ignored; /* the codes say as much */
	ND_CLEANUP(nd_closep) int folder = open_folder(series, &ignored);
	ND_CLEANUP(nd_closep)
	int indexes = folder < 0 ? folder : nd_directory_open(folder, ND_INDEX_FOLDER, &ignored);

	const struct nd_reopened files = {
		.data = reopen(folder, name_of(&file, "").text),
		.index = reopen(indexes, name_of(&file, INDEX_SUFFIX).text),
		.journal = reopen(folder, journal_name(first).text),
	};

	first->has_journal = files.journal != -ENOENT;
	if (files.data >= 0)
		begin(first, folder);
	return files;
}

bool nd_file_series_find_disk(struct nd_file_series *series, char disk[PATH_MAX])
{
	const struct series_file first = {.series = series};
	struct nd_error ignored; /* then there is no file either */
	ND_CLEANUP(nd_closep) int folder = open_folder(series, &ignored);

	return folder >= 0 &&
	       nd_route_read_link(&series->route, folder, name_of(&first, "").text, disk);
}

static int create_journal(void *argument, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int folder = open_folder(argument, err);

	if (folder < 0)
		return folder;
	return nd_directory_replace_file(folder, journal_name(argument).text, ND_TRACE_FILE_MODE,
					 err);
}

int nd_file_series_create_journal(struct nd_file_series *series, struct nd_error *err)
{
	series->has_journal = true;
	return nd_identity_run(&series->route.home->owner, create_journal, series, err);
}

static int remove_name(int folder, const char *name, struct nd_error *err)
{
	if (unlinkat(folder, name, 0) < 0 && errno != ENOENT)
		return nd_fail(err, -errno, "removing %s", name);
	return 0;
}

struct end {
	struct nd_file_series *series;
	const struct nd_ending *ending;
	const char *entries;
};

static int write_ending(void *argument, struct nd_error *err)
{
	const struct end *end = argument;
	ND_CLEANUP(nd_closep) int folder = open_folder(end->series, err);

	if (folder < 0)
		return folder;
	return nd_ending_write(folder, end->series->name, end->ending, end->entries,
			       ND_TRACE_FILE_MODE, err);
}

int nd_file_series_end(struct nd_file_series *first, const struct nd_ending *ending,
		       const char *entries, struct nd_error *err)
{
	return nd_identity_run(&first->route.home->owner, write_ending,
			       &(struct end){first, ending, entries}, err);
}

static int mark_cut(void *argument, struct nd_error *err)
{
	const struct nd_file_series *series = argument;
	ND_CLEANUP(nd_closep) int folder = open_folder(series, err);

	return folder < 0 ? folder : nd_ending_mark_cut(folder, series->name, err);
}

void nd_file_series_mark_cut(struct nd_file_series *first)
{
	struct nd_error ignored; /* it has no ending then */

	nd_identity_run(&first->route.home->owner, mark_cut, first, &ignored);
}

int nd_file_series_remove_mark(const struct nd_file_series *first)
{
	struct nd_error ignored; /* with its mark, the stream reads as cut */
	ND_CLEANUP(nd_closep) int folder = open_folder(first, &ignored);

	return folder < 0 ? folder : unlinkat(folder, sidecar_name(first, ND_MARK_SUFFIX).text, 0);
}

static int remove_index(void *argument, struct nd_error *err)
{
	const struct series_file *file = argument;
	ND_CLEANUP(nd_closep) int folder = open_folder(file->series, err);
	ND_CLEANUP(nd_closep)
	int indexes = folder < 0 ? folder : nd_directory_open(folder, ND_INDEX_FOLDER, err);

	if (indexes < 0)
		return indexes == -ENOENT ? 0 : indexes;
	return remove_name(indexes, name_of(file, INDEX_SUFFIX).text, err);
}

void nd_file_series_remove_index(struct nd_file_series *series, uint64_t number)
{
	struct series_file file = {.series = series, .number = number};
	struct nd_error ignored; /* readers pass over an index that does not match */

	nd_identity_run(&series->route.home->owner, remove_index, &file, &ignored);
}

static int remove_file(void *argument, struct nd_error *err)
{
	struct series_file *file = argument;
	struct nd_file_name name = name_of(file, "");
	struct nd_error on_disk;
	bool stays = file->routed && nd_route_remove(&file->series->route, name.text, &on_disk) < 0;

	ND_CLEANUP(nd_closep) int folder = open_folder(file->series, err);
	if (folder < 0)
		return folder == -ENOENT ? 0 : folder;

	/* Without a link, the file was never created on the routed disk. */
	stays = stays && readlinkat(folder, name.text, (char[1]){0}, 1) > 0;
	/* The name goes last, as the next engine finds the rest by it. */
	if ((file->series->indexed && remove_index(file, err) < 0) ||
	    remove_name(folder, name.text, err) < 0)
		return err->code;
	if (stays)
		*err = on_disk;
	return stays ? err->code : 0;
}

void nd_file_series_remove_file(struct nd_file_series *series, uint64_t number)
{
	struct series_file file = {
		.series = series, .number = number, .routed = series->route.disk};
	struct nd_error ignored; /* the caller is reporting worse */

	nd_identity_run(&series->route.home->owner, remove_file, &file, &ignored);
}

static int remove_on_any_disk(void *argument, struct nd_error *err)
{
	struct series_file *file = argument;
	struct nd_route *route = &file->series->route;
	ND_CLEANUP(nd_closep) int folder = open_folder(file->series, err);
	char disk[PATH_MAX];

	if (folder < 0 || !nd_route_read_link(route, folder, name_of(file, "").text, disk))
		return 0;
	route->disk = disk;
	file->routed = *disk;
	int r = remove_file(file, err);
	if (file->routed && file->tidies)
		nd_route_remove_empty_folders(route);
	route->disk = NULL;
	return r;
}

void nd_file_series_remove_before_moves(struct nd_file_series *first, unsigned moves,
					uint64_t number)
{
	struct nd_error err;

	while (first->numbered && moves-- > 0) {
		const struct nd_file_name name = nd_file_series_name_after(first, moves);
		struct nd_file_series earlier = {
			.route = {.home = first->route.home, .directory = first->route.directory},
			.name = name.text,
			.numbered = true,
			.indexed = first->indexed,
		};

		if (nd_identity_run(&first->route.home->owner, remove_on_any_disk,
				    &(struct series_file){.series = &earlier, .number = number},
				    &err) < 0)
			nd_file_series_log(&earlier, LOG_WARNING, "%s", err.text);
	}
}

static int remove_journal(void *argument, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int folder = open_folder(argument, err);

	return folder < 0 ? folder : remove_name(folder, journal_name(argument).text, err);
}

void nd_file_series_remove_journal(struct nd_file_series *series)
{
	struct nd_error ignored; /* the next journal replaces it */

	nd_identity_run(&series->route.home->owner, remove_journal, series, &ignored);
}

static int remove_sidecars(const struct nd_file_series *series, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int folder = open_folder(series, err);

	if (folder < 0)
		return folder == -ENOENT ? 0 : folder;
	if (remove_name(folder, journal_name(series).text, err) < 0 ||
	    remove_name(folder, sidecar_name(series, ND_MARK_SUFFIX).text, err) < 0)
		return err->code;
	return remove_name(folder, sidecar_name(series, ND_ENDING_SUFFIX).text, err);
}

static int remove_all(void *argument, struct nd_error *err)
{
	struct nd_file_series *series = argument;
	struct series_file file = {.series = series, .routed = series->route.disk};
	int r = series->has_sidecars ? remove_sidecars(series, err) : 0;

	for (; file.number < series->file_count; file.number++)
		if (remove_file(&file, err) < 0)
			r = err->code;
	if (file.routed)
		nd_route_remove_empty_folders(&series->route);
	return r;
}

int nd_file_series_remove(struct nd_file_series *series, struct nd_error *err)
{
	return nd_identity_run(&series->route.home->owner, remove_all, series, err);
}

static int remove_kept(void *argument, struct nd_error *err)
{
	struct nd_file_series *first = argument;
	int r = first->has_sidecars ? remove_sidecars(first, err) : 0;

	for (unsigned moves = 0; moves <= first->slot->moves; moves++) {
		const struct nd_file_name name = nd_file_series_name_after(first, moves);
		struct nd_file_series series = *first;
		struct series_file file = {.series = &series, .tidies = true};

		series.name = name.text;
		for (; file.number < first->slot->file_count; file.number++)
			if (remove_on_any_disk(&file, err) < 0)
				r = err->code;
	}
	return r;
}

void nd_file_series_remove_kept(const struct nd_file_home *home, const struct nd_series_slot *slot)
{
	struct nd_file_series first = {
		.route = {.home = home, .directory = slot->strings},
		.name = strchr(slot->strings, '\0') + 1,
		.numbered = slot->numbered,
		.indexed = slot->indexed,
		.has_sidecars = slot->has_sidecars,
		.slot = (struct nd_series_slot *)slot,
	};
	struct nd_error err;

	if (nd_identity_run(&home->owner, remove_kept, &first, &err) < 0)
		nd_file_series_log(&first, LOG_ERR, "clearing it: %s", err.text);
}
