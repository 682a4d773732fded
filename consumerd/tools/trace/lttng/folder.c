/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/lttng/folder.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/units.h"
#include "consumerd/decode/graph.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/lttng/stand_in.h"
#include "consumerd/tools/trace/reading.h"
#include "consumerd/tools/trace/survey/names.h"
#include "consumerd/tools/trace/survey/packets.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* numadrain fetches metadata about once a second. */
#define WAIT (250 * ND_MILLISECOND)
#define MAX_WAITS 12

#define MAX_SEEK_COPIES (2 * ND_GIB)
#define COPIES_PER_DECODING 8 /* of a packet, in the same time */

bool nd_await_writer(struct nd_reading *reading)
{
	if (reading->waits == MAX_WAITS)
		return false;
	reading->waits++;
	nanosleep(&(struct timespec){.tv_nsec = WAIT}, NULL);
	return true;
}

static bool is_folder(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void add_file(struct nd_lttng_folder *folder, struct nd_reading *reading, const char *name)
{
	ND_CLEANUP(nd_freep) char *path = nd_path_join(folder->base.path, name);
	struct nd_report_file file = {.folder = &folder->base, .path = path};
	struct nd_error err;

	if (is_folder(path))
		return;

	int r = nd_whole_part_identify(&file, &err);
	if (r < 0) {
		folder->damaged = true;
		/* Under a limit on the number of files, a writer removes the oldest. */
		if (!folder->being_written || lstat(path, &(struct stat){0}) == 0)
			nd_reading_add_fault(reading, path, &err);
	} else if (r == 1) {
		file.path = ND_TAKE(path);
		*nd_list_add(&folder->files) = file;
	}
}

static int may_be_stream(const struct dirent *entry)
{
	return nd_ctf_is_stream_name(entry->d_name);
}

static int add_files(struct nd_lttng_folder *folder, struct nd_reading *reading,
		     struct nd_error *err)
{
	struct dirent **entries;
	int count = scandir(folder->base.path, &entries, may_be_stream, versionsort);

	if (count < 0)
		return nd_fail(err, -errno, "listing it");
	for (int i = 0; i < count; i++) {
		add_file(folder, reading, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return 0;
}

uint32_t nd_lttng_file_cpu(const struct nd_report_file *file)
{
	return nd_report_file_is_per_channel(file) ? ND_UNKNOWN_CPU : file->cpu;
}

static void measure_files(struct nd_lttng_folder *folder, struct nd_reading *reading)
{
	folder->whole = nd_allocated(calloc(folder->files.count, sizeof(*folder->whole)));
	for (size_t i = 0; i < folder->files.count; i++) {
		const struct nd_report_file *file = &folder->files.items[i];
		struct nd_whole_part *whole = &folder->whole[i];

		nd_names_add_once(&reading->channels, file->channel);
		whole->selected = nd_selection_has_channel(reading->selection, file->channel) &&
				  nd_selection_has_cpu(reading->selection, nd_lttng_file_cpu(file));
		nd_whole_part_measure(whole, file, 0, whole->selected ? reading : NULL);
		whole->selected &= whole->runs.count > 0;
		whole->bookmark = nd_bookmark_open(reading->bookmarks, folder->base.metadata.uuid,
						   file->stream_class, file->cpu);
		folder->damaged |= !whole->is_all;
	}
	reading->may_copy |= folder->damaged || reading->selection->begin > 0;
}

/* The `ip` context, as CTF 1.8 or CTF 2 declares it. */
static bool declares_addresses(const char *path)
{
	struct nd_error ignored; /* it has just been read */
	ND_CLEANUP(nd_input_closep) FILE *file = nd_input_open(path, NULL, &ignored);
	ND_CLEANUP(nd_freep) char *part = NULL;

	for (size_t room = 0; file && getdelim(&part, &room, '\0', file) > 0;)
		if (strstr(part, " _ip;") || strstr(part, "\"ip\""))
			return true;
	return false;
}

/* Returns false if it cannot be used. */
static bool read_metadata(struct nd_lttng_folder *folder, struct nd_reading *reading)
{
	ND_CLEANUP(nd_freep) char *path = nd_path_join(folder->base.path, ND_METADATA_FILE);
	struct nd_trace_metadata *metadata = &folder->base.metadata;
	struct nd_error err;
	int r;

	do
		r = nd_trace_metadata_read(metadata, path, &err);
	while (r == -EBADMSG && folder->being_written && nd_await_writer(reading));
	if (metadata->is_ctf_2 && nd_graph_check_ctf_2(&err) < 0) {
		nd_reading_add_fault(reading, path, &err);
		return false;
	}
	folder->has_addresses = reading->selection->names_code && !reading->bookmarks &&
				!metadata->kernel && declares_addresses(path);
	folder->of_other_tracer = metadata->layout.kind == ND_LAYOUT_OTHER ||
				  metadata->layout.kind == ND_LAYOUT_UNREADABLE;
	if (r == -EBADMSG && folder->being_written)
		nd_reading_add_note(reading, "%s: it is not written yet, so no event can be read",
				    path);
	else if (r < 0 && !folder->of_other_tracer)
		nd_reading_add_fault(reading, path, &err);
	return r == 0 || folder->of_other_tracer;
}

struct nd_lttng_folder *nd_lttng_folder_survey(struct nd_reading *reading, const char *path)
{
	struct nd_lttng_folder *folder = nd_allocated(calloc(1, sizeof(*folder)));
	struct nd_error err;

	folder->base.path = nd_allocated(strdup(path));
	folder->base.indexed = true;
	folder->being_written =
		nd_note_ending(reading, path, &(struct nd_timescale){.multiplier = 1}, 0);

	bool has_metadata = read_metadata(folder, reading);
	if (folder->of_other_tracer)
		return folder;
	if (has_metadata && add_files(folder, reading, &err) < 0)
		nd_reading_add_fault(reading, path, &err);
	if (folder->files.count == 0) {
		nd_lttng_folder_free(folder);
		return NULL;
	}
	nd_name_channels(folder->files.items, folder->files.count);
	measure_files(folder, reading);
	return folder;
}

struct nd_lttng_folder *nd_lttng_folder_rest(const struct nd_lttng_folder *folder,
					     uint64_t stream_class, uint32_t cpu, uint64_t since)
{
	struct nd_lttng_folder *rest = nd_allocated(malloc(sizeof(*rest)));

	*rest = (struct nd_lttng_folder){
		.base = folder->base,
		.whole = nd_allocated(calloc(folder->files.count, sizeof(*rest->whole))),
		.damaged = true,
		.being_written = folder->being_written,
	};
	rest->base.path = nd_allocated(strdup(folder->base.path));
	for (ND_EACH(file, &folder->files)) {
		struct nd_whole_part whole = {.selected = true};

		if (file->stream_class == stream_class && file->cpu == cpu)
			nd_whole_part_measure(&whole, file, since, NULL);
		if (whole.runs.count == 0)
			continue;
		rest->whole[rest->files.count] = whole;

		struct nd_report_file *copy = nd_list_add(&rest->files);
		*copy = *file;
		copy->folder = &rest->base;
		copy->path = nd_allocated(strdup(file->path));
		copy->channel = NULL;
	}
	if (rest->files.count > 0)
		return rest;
	nd_lttng_folder_free(rest);
	return NULL;
}

static uint64_t room_for_copies(const struct nd_reading *reading)
{
	struct statvfs disk;

	if (statvfs(nd_stand_in_place(), &disk) < 0 || access(nd_stand_in_place(), W_OK) < 0)
		return 0;
	return MIN(MAX_SEEK_COPIES - reading->copied, disk.f_bavail * disk.f_frsize / 4);
}

void nd_lttng_folder_seek(struct nd_lttng_folder *folder, struct nd_reading *reading)
{
	uint64_t room =
		reading->selection->begin > 0 || reading->bookmarks ? room_for_copies(reading) : 0;

	for (size_t i = 0; room > 0 && i < folder->files.count; i++) {
		struct nd_whole_part *whole = &folder->whole[i], part;
		const uint64_t begin = nd_reading_begin_of(reading, whole->bookmark);

		if (!whole->selected || whole->begin >= begin)
			continue;
		nd_whole_part_narrow(&part, &folder->files.items[i], begin,
				     reading->selection->end);
		if (part.size == 0 || part.size > room ||
		    part.runs.items[0].offset < part.size / COPIES_PER_DECODING) {
			free(part.runs.items);
			continue;
		}
		free(whole->runs.items);
		*whole = part;
		folder->damaged |= !part.is_all;
		reading->copied += part.size;
		room -= part.size;
	}
}

void nd_lttng_folder_free(struct nd_lttng_folder *folder)
{
	for (ND_EACH(file, &folder->files)) {
		free(file->path);
		free(file->channel);
	}
	for (size_t i = 0; folder->whole && i < folder->files.count; i++)
		free(folder->whole[i].runs.items);
	free(folder->files.items);
	free(folder->whole);
	free(folder->base.path);
	free(folder);
}
