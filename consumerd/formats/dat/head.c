/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/dat/head.h"

#include "common/cleanup.h"
#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum {
	TABLE_SECTION = 0x444e, /* "ND" */
	OPTIONS_ROOM = 1024,	/* without the CPUs */
};

struct section {
	uint16_t id, flags;
	uint32_t description;
	uint64_t size;
};

struct __attribute__((packed)) file_header {
	char magic[sizeof(ND_DAT_MAGIC) - 1], version[2];
	uint8_t big_endian, long_size;
	uint32_t page_size;
	char compression[sizeof("none")], compression_version[1];
	uint64_t options;
	struct section table;
};

struct __attribute__((packed)) cpu_entry {
	uint32_t cpu;
	uint64_t offset, size;
};

_Static_assert(sizeof(struct file_header) == ND_DAT_TABLE_OFFSET, "the table follows it");

/* Of a part's section. The options come after the last. */
static uint64_t section_offset(const struct nd_dat_heading *heading, uint64_t piece_count,
			       enum nd_dat_part part)
{
	uint64_t offset = ND_DAT_TABLE_OFFSET + nd_dat_table_size(piece_count);

	for (enum nd_dat_part earlier = 0; earlier < part; earlier++)
		offset += sizeof(struct section) + heading->part_sizes[earlier];
	return offset;
}

uint64_t nd_dat_head_size(const struct nd_dat_heading *heading, uint64_t piece_count)
{
	return ND_ROUND_UP(section_offset(heading, piece_count, ND_DAT_PART_COUNT) + OPTIONS_ROOM +
				   piece_count * sizeof(struct cpu_entry),
			   heading->page_size);
}

static uint8_t *start_option(uint8_t *next, uint16_t id, size_t size)
{
	return mempcpy(mempcpy(next, &id, sizeof(id)), &(uint32_t){(uint32_t)size},
		       sizeof(uint32_t));
}

static uint8_t *put_option(uint8_t *next, uint16_t id, const void *bytes, size_t size)
{
	return mempcpy(start_option(next, id, size), bytes, size);
}

/* It has the top instance's empty name, or trace-cmd would print one before each line. Returns the
 * option's end, and leaves its first field to the caller. */
static uint8_t *put_buffer_option(uint8_t *option, const struct nd_dat_table *table)
{
	uint8_t *body = start_option(option, ND_OPTION_BUFFER, 0);
	uint8_t *next =
		(uint8_t *)stpcpy((char *)body + sizeof(uint64_t) + 1, table->heading.clock);
	const uint32_t sizes[] = {table->heading.page_size, (uint32_t)table->count};

	next = mempcpy(next + 1, sizes, sizeof(sizes));
	for (size_t i = 0; i < table->count; i++) {
		const struct nd_dat_piece *piece = &table->pieces[i];
		const struct cpu_entry entry = {(uint32_t)piece->cpu, piece->offset, piece->size};

		next = mempcpy(next, &entry, sizeof(entry));
	}
	start_option(option, ND_OPTION_BUFFER, (size_t)(next - body));
	return next;
}

/* `start` is zeroed, and will lie at `offset`. The section of pages begins straight after. */
static void put_options(uint8_t *start, uint64_t offset, const struct nd_dat_table *table)
{
	const struct nd_dat_heading *heading = &table->heading;
	uint8_t *next = start + sizeof(struct section);
	char clock[sizeof(heading->clock) + 2];

	for (enum nd_dat_part part = 0; part < ND_DAT_PART_COUNT; part++)
		next = put_option(next, ND_OPTION_FIRST_PART + part,
				  &(uint64_t){section_offset(heading, table->count, part)},
				  sizeof(uint64_t));
	snprintf(clock, sizeof(clock), "[%s]", heading->clock);
	next = put_option(next, ND_OPTION_TRACE_CLOCK, clock, strlen(clock) + 1);
	next = put_option(next, ND_OPTION_UNAME, heading->system, strlen(heading->system) + 1);
	next = put_option(next, ND_OPTION_CPU_COUNT, &heading->cpu_count, sizeof(uint32_t));

	uint8_t *buffer_field = start_option(next, ND_OPTION_BUFFER, 0);
	next = put_buffer_option(next, table);
	next = put_option(next, ND_OPTION_DONE, &(uint64_t){0}, sizeof(uint64_t));

	const struct nd_dat_piece *last = table->count ? &table->pieces[table->count - 1] : NULL;
	uint64_t pages = offset + (uint64_t)(next - start);
	uint64_t end = last ? last->offset + last->size : table->head_size;
	const struct section sections[] = {
		{.id = ND_OPTION_DONE, .size = pages - offset - sizeof(struct section)},
		{.id = ND_OPTION_BUFFER, .size = end - pages - sizeof(struct section)},
	};
	memcpy(buffer_field, &pages, sizeof(pages));
	memcpy(start, &sections[0], sizeof(*sections));
	memcpy(next, &sections[1], sizeof(*sections));
}

static int write_sections(int fd, const struct nd_dat_description *description,
			  const struct nd_dat_table *table, struct nd_error *err)
{
	uint64_t offset = section_offset(&table->heading, table->count, 0);

	for (enum nd_dat_part part = 0; part < ND_DAT_PART_COUNT; part++) {
		const struct section section = {.id = ND_OPTION_FIRST_PART + part,
						.size = table->heading.part_sizes[part]};

		if (nd_file_append(fd, &offset, &section, sizeof(section), "head", err) < 0 ||
		    nd_file_append(fd, &offset, description->parts[part], section.size, "head",
				   err) < 0)
			return err->code;
	}

	size_t size = table->head_size - offset;
	ND_CLEANUP(nd_freep) uint8_t *options = calloc(1, size);
	if (!options)
		return nd_fail(err, -ENOMEM, "writing its head");
	put_options(options, offset, table);
	return nd_file_append(fd, &offset, options, size, "head", err);
}

int nd_dat_head_write(int fd, const struct nd_dat_description *description,
		      const struct nd_dat_table *located, struct nd_error *err)
{
	const struct nd_dat_heading *heading = &located->heading;
	struct file_header header = {
		.version = "7",
		.long_size = sizeof(long),
		.page_size = heading->page_size,
		.compression = "none",
		.options = section_offset(heading, located->count, ND_DAT_PART_COUNT),
		.table = {.id = TABLE_SECTION, .size = nd_dat_table_size(located->count)},
	};

	if (memcmp(heading, &description->heading, sizeof(*heading)) != 0 ||
	    located->head_size != nd_dat_head_size(heading, located->count))
		return nd_reject(err, -EBADMSG, "its table does not fit its description");
	memcpy(header.magic, ND_DAT_MAGIC, sizeof(header.magic));
	if (write_sections(fd, description, located, err) < 0 ||
	    nd_file_append(fd, &(uint64_t){0}, &header, sizeof(header), "head", err) < 0)
		return err->code;
	if (fdatasync(fd) < 0)
		return nd_fail(err, -errno, "making it durable");
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	return 0;
}

int nd_dat_head_read(int fd, const struct nd_dat_table *table,
		     struct nd_dat_description *description, struct nd_error *err)
{
	*description = (struct nd_dat_description){.heading = table->heading};
	for (enum nd_dat_part part = 0; part < ND_DAT_PART_COUNT; part++) {
		uint64_t offset = section_offset(&table->heading, table->count, part) +
				  sizeof(struct section);

		if (nd_dat_description_read_part(description, part, fd, &offset, err) < 0)
			return err->code;
	}
	return 0;
}
