/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/reader/lttng/folder.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/report/input.h"
#include "consumerd/report/names.h"
#include "consumerd/report/packets.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* Timestamps are declared with their clock's name, before any event is. */
static bool uses_monotonic_clock(const char *metadata)
{
	static const char mapping[] = "clock.monotonic.value";
	struct nd_error ignored;
	ND_CLEANUP(nd_input_closep) FILE *file = nd_input_open(metadata, NULL, &ignored);
	char head[16 * 1024];

	return file && memmem(head, fread(head, 1, sizeof(head), file), mapping, strlen(mapping));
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

	int r = nd_report_identify_file(&file, &err);
	if (r < 0) {
		folder->damaged = true;
		nd_reading_add_fault(reading, path, &err);
	} else if (r == 1) {
		file.path = ND_TAKE(path);
		*nd_list_add(&folder->files) = file;
	}
}

static int may_be_stream(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && strcmp(entry->d_name, "metadata") != 0;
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

static int measure(const struct nd_report_file *file, struct nd_whole_part *whole,
		   struct nd_error *err)
{
	ND_CLEANUP(nd_packet_list_deinit) struct nd_packet_list list;
	struct nd_report_packet packet;
	int r;

	if (nd_packet_list_init(&list, file, err) < 0)
		return err->code;
	nd_packet_list_use_index(&list, file);
	while ((r = nd_packet_list_next(&list, &packet, err)) == 1) {
		if (packet.offset == 0)
			whole->begin = packet.begin;
		whole->end = packet.end;
		whole->size = packet.offset + packet.size;
	}
	return r;
}

static void measure_files(struct nd_lttng_folder *folder, struct nd_reading *reading)
{
	folder->whole = nd_allocated(calloc(folder->files.count, sizeof(*folder->whole)));
	for (size_t i = 0; i < folder->files.count; i++) {
		const struct nd_report_file *file = &folder->files.items[i];
		struct nd_whole_part *whole = &folder->whole[i];
		struct nd_error err;

		nd_name_set_add(&reading->channels, file->channel);
		whole->selected = nd_selection_has_channel(reading->selection, file->channel) &&
				  nd_selection_has_cpu(reading->selection, file->cpu);
		whole->is_all = measure(file, whole, &err) == 0;
		folder->damaged |= !whole->is_all;
		if (!whole->is_all && whole->selected)
			nd_reading_add_fault(reading, file->path, &err);
	}
}

struct nd_lttng_folder *nd_lttng_folder_survey(struct nd_reading *reading, const char *path)
{
	struct nd_lttng_folder *folder = nd_allocated(calloc(1, sizeof(*folder)));
	ND_CLEANUP(nd_freep) char *metadata = nd_path_join(path, "metadata");
	struct nd_error err;

	folder->base.path = nd_allocated(strdup(path));
	folder->base.indexed = true;
	if (nd_trace_metadata_read(&folder->base.metadata, metadata, &err) < 0)
		nd_reading_add_fault(reading, metadata, &err);
	else if (add_files(folder, reading, &err) < 0)
		nd_reading_add_fault(reading, path, &err);
	if (folder->files.count == 0) {
		nd_lttng_folder_free(folder);
		return NULL;
	}
	folder->monotonic =
		folder->base.metadata.frequency == ND_SECOND && uses_monotonic_clock(metadata);
	nd_name_channels(folder->files.items, folder->files.count);
	measure_files(folder, reading);
	return folder;
}

void nd_lttng_folder_free(struct nd_lttng_folder *folder)
{
	for (ND_EACH(file, &folder->files)) {
		free(file->path);
		free(file->channel);
	}
	free(folder->files.items);
	free(folder->whole);
	free(folder->base.path);
	free(folder);
}
