/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/pages.h"

#include "common/cleanup.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/formats/dat/regions.h"
#include "consumerd/tools/trace/input.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

static const struct nd_dat_piece *piece_of(const struct nd_dat_table *table, uint32_t cpu)
{
	for (size_t i = 0; table && i < table->count; i++)
		if (table->pieces[i].cpu == cpu)
			return &table->pieces[i];
	return NULL;
}

uint64_t nd_unfinished_shift(const struct nd_dat_cpu *cpu)
{
	int fd = fileno(cpu->own_file.stream);
	struct nd_error ignored; /* without a table, nothing has moved */
	ND_CLEANUP(nd_freep) struct nd_dat_table *table = nd_dat_table_read(fd, &ignored);
	const struct nd_dat_piece *piece = piece_of(table, cpu->number);

	if (!piece || nd_dat_table_locate(table, fd, &ignored) < 0)
		return 0;
	return cpu->data.offset - MIN(piece->offset, cpu->data.offset);
}

static int add_cpu(struct nd_dat_instance *instance, const struct nd_dat_heading *heading,
		   const char *path, uint32_t number, struct nd_error *err)
{
	ND_CLEANUP(nd_input_closep) FILE *file = nd_input_open(path, NULL, err);
	ND_CLEANUP(nd_freep) struct nd_dat_table *found = nd_dat_table_new(heading, err);
	struct nd_cpuset cpus = {0};

	if (!file || !found)
		return err->code;
	if (number >= heading->cpu_count)
		return nd_reject(err, -EBADMSG, "the recording has no such CPU");
	nd_cpuset_add(&cpus, number);
	if (nd_dat_find_pieces(fileno(file), &cpus, found, err) < 0)
		return err->code;

	/* Once it has a table, the pages may have left their region. */
	ND_CLEANUP(nd_freep) struct nd_dat_table *stored = nd_dat_table_read(fileno(file), err);
	const struct nd_dat_piece *piece = piece_of(stored ?: found, number);
	if (piece)
		*nd_list_add(&instance->cpus) = (struct nd_dat_cpu){
			.number = number,
			.page_size = heading->page_size,
			.data = {.offset = piece->offset, .size = piece->size},
			.own_file = {.stream = ND_TAKE(file), .size = piece->offset + piece->size},
		};
	return 0;
}

static int is_stream(const struct dirent *entry)
{
	return fnmatch(ND_DAT_STREAM_PREFIX "+([0-9])?(-+([0-9]))", entry->d_name, FNM_EXTMATCH) ==
	       0;
}

static int describe(struct nd_dat_description *description, const char *work_folder,
		    struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *path = nd_path_join(work_folder, ND_DAT_DESCRIPTION);
	ND_CLEANUP(nd_input_closep) FILE *file = nd_input_open(path, NULL, err);

	if (!file || nd_dat_description_read(description, fileno(file), err) < 0)
		return nd_wrap(err, "its description");
	return 0;
}

int nd_unfinished_read(struct nd_dat_layout *layout, struct nd_dat_description *description,
		       struct nd_reading *reading, const char *work_folder, struct nd_error *err)
{
	const struct nd_dat_heading *heading = &description->heading;
	ND_CLEANUP(nd_freep) struct dirent **entries = NULL;
	int count = scandir(work_folder, &entries, is_stream, versionsort);

	if (count < 0)
		return nd_fail(err, -errno, "listing it");

	struct nd_dat_instance *instance = nd_list_add(&layout->instances);
	strcpy(instance->clock.text, "mono");
	if (count == 0)
		return 0; /* it has only just begun, and its description may not be whole */

	int r = describe(description, work_folder, err);
	if (r == 0) {
		sscanf(heading->system, "%*s %255s", layout->host.text);
		stpcpy(instance->clock.text, heading->clock);
	}
	for (int i = 0; i < count; i++) {
		ND_CLEANUP(nd_freep) struct dirent *entry = entries[i];
		ND_CLEANUP(nd_freep) char *path = nd_path_join(work_folder, entry->d_name);
		uint32_t cpu = strtoul(entry->d_name + strlen(ND_DAT_STREAM_PREFIX), NULL, 10);
		struct nd_error fault;

		if (r == 0 && nd_selection_has_cpu(reading->selection, cpu) &&
		    add_cpu(instance, heading, path, cpu, &fault) < 0)
			nd_reading_add_fault(reading, path, &fault);
	}
	return r;
}
