/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/layout.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/cpuset.h"
#include "common/text.h"
#include "common/units.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>

#define MIN_PAGE_SIZE 64
#define MAX_PAGE_SIZE (8 * ND_MIB)
#define MAX_INSTANCES 256
#define MAX_OPTION_SECTIONS 1024
#define OPTION_CPU_STATISTICS 2
#define SECTION_COMPRESSED 1
#define LATENCY_TEXT "it holds a latency tracer's text, not events"

struct drops {
	struct nd_dat_name instance;
	uint64_t cpu, count;
};

struct parser {
	struct nd_dat_layout *layout;
	const struct nd_dat_file *file;
	bool has_sections;	/* version 7 */
	uint64_t after_options; /* the end of the last whole section of them */
	struct nd_dat_name top_clock;
	struct nd_dat_name counted_instance; /* whose statistics come next */
	ND_LIST(struct drops) drops;

	/* Version 6 gives these once, for all instances. */
	uint32_t page_size, cpu_count;
	bool names_clock;
	uint64_t tables[MAX_INSTANCES]; /* where each instance lists its CPUs */
};

static struct nd_dat_extent rest_of_file(uint64_t offset)
{
	return (struct nd_dat_extent){.offset = offset, .size = UINT64_MAX};
}

/* A failure goes to `referrer`, which gave the offset. */
static struct nd_dat_extent find_section(struct nd_scanner *referrer, uint64_t offset, unsigned id)
{
	ND_CLEANUP(nd_scanner_deinit) struct nd_scanner in;
	struct nd_dat_extent extent;

	nd_scanner_init(&in, referrer->file, rest_of_file(offset));
	if (nd_scan_number(&in, 2) != id)
		nd_scanner_reject(&in, "a section is missing");
	extent.compressed = nd_scan_number(&in, 2) & SECTION_COMPRESSED;
	nd_scan_skip(&in, 4); /* its description */
	extent.size = nd_scan_number(&in, 8);
	extent.offset = in.position;
	if (referrer->err.code || nd_scanner_result(&in, &referrer->err) < 0)
		return (struct nd_dat_extent){0};
	return extent;
}

static struct nd_dat_instance *add_instance(struct parser *parser, struct nd_scanner *in,
					    struct nd_dat_name name)
{
	if (parser->layout->instances.count == MAX_INSTANCES)
		nd_scanner_reject(in, "there are too many instances");

	struct nd_dat_instance *instance = nd_list_add(&parser->layout->instances);
	instance->name = name;
	strcpy(instance->clock.text, "local");
	return instance;
}

static bool is_page_size(uint32_t size)
{
	return size >= MIN_PAGE_SIZE && size <= MAX_PAGE_SIZE && powerof2(size);
}

static void scan_cpu(struct nd_scanner *in, struct nd_dat_instance *instance, struct nd_dat_cpu cpu)
{
	cpu.data.offset = nd_scan_number(in, 8);
	cpu.data.size = nd_scan_number(in, 8);
	if (cpu.number >= ND_MAX_CPUS)
		nd_scanner_reject(in, "a CPU has an impossible number");
	if (!is_page_size(cpu.page_size))
		nd_scanner_reject(in, "the page size is impossible");
	if (cpu.data.offset > INT64_MAX / 2 || cpu.data.size > INT64_MAX / 2)
		nd_scanner_reject(in, "a CPU's data has an impossible place or size");
	if (!in->err.code && cpu.data.size > 0)
		*nd_list_add(&instance->cpus) = cpu;
}

static void scan_v7_instance(struct parser *parser, struct nd_scanner *in)
{
	bool compressed = find_section(in, nd_scan_number(in, 8), ND_OPTION_BUFFER).compressed;
	struct nd_dat_instance *instance = add_instance(parser, in, nd_scan_name(in));

	instance->clock = nd_scan_name(in);

	struct nd_dat_cpu cpu = {.page_size = nd_scan_number(in, 4), .data.compressed = compressed};
	uint32_t count = nd_scan_number(in, 4);
	if (count > ND_MAX_CPUS)
		nd_scanner_reject(in, "there are too many CPUs");
	for (; count > 0 && !in->err.code; count--) {
		cpu.number = nd_scan_number(in, 4);
		scan_cpu(in, instance, cpu);
	}
}

static void scan_time_offset(struct parser *parser, struct nd_scanner *in, int64_t unit)
{
	ND_CLEANUP(nd_freep) char *text = nd_scan_text(in, in->end - in->position);
	int64_t offset;

	if (__builtin_mul_overflow(strtoll(text, NULL, 0), unit, &offset) ||
	    __builtin_add_overflow(parser->layout->offset, offset, &parser->layout->offset))
		nd_scanner_reject(in, "the time offset is impossible");
}

static void scan_host(struct parser *parser, struct nd_scanner *in)
{
	ND_CLEANUP(nd_freep) char *uname = nd_scan_text(in, in->end - in->position);

	sscanf(uname, "%*s %255s", parser->layout->host.text);
}

/* From the kernel's list of clocks, which has the chosen one in brackets. */
static void scan_clock(struct nd_scanner *in, uint64_t size, struct nd_dat_name *clock)
{
	ND_CLEANUP(nd_freep) char *clocks = nd_scan_text(in, size);
	const char *chosen = strchr(clocks, '[');

	if (chosen)
		sscanf(chosen, "[%255[^]]", clock->text);
}

static void scan_tsc_scale(struct parser *parser, struct nd_scanner *in)
{
	uint32_t multiplier = nd_scan_number(in, 4), shift = nd_scan_number(in, 4);

	if (shift >= 64) {
		nd_scanner_reject(in, "the clock's scale is impossible");
	} else if (multiplier > 0) {
		parser->layout->multiplier = multiplier;
		parser->layout->shift = shift;
	}
}

/* The text is a CPU's `stats` file, or else names the instance of those that follow. */
static void scan_statistics(struct parser *parser, struct nd_scanner *in)
{
	ND_CLEANUP(nd_freep) char *text = nd_scan_text(in, in->end - in->position);
	uint64_t count = nd_number_after(text, "\ndropped events:") +
			 nd_number_after(text, "\ncommit overrun:");

	sscanf(text, " Buffer: %255[^\n]", parser->counted_instance.text);
	if (count > 0)
		*nd_list_add(&parser->drops) = (struct drops){parser->counted_instance,
							      nd_number_after(text, "CPU:"), count};
}

static void assign_drops(const struct drops *drops, struct nd_dat_layout *layout)
{
	for (ND_EACH(instance, &layout->instances))
		for (ND_EACH(cpu, &instance->cpus))
			if (cpu->number == drops->cpu &&
			    strcmp(instance->name.text, drops->instance.text) == 0)
				cpu->dropped = drops->count;
}

/* Leaves `in` after the option, whether or not it is one that we know. */
static void scan_option(struct parser *parser, struct nd_scanner *in, unsigned id)
{
	uint64_t size = nd_scan_number(in, 4), start = in->position, outer_end = in->end;

	nd_scan_skip(in, size);
	if (in->err.code)
		return;
	in->end = in->position;
	in->position = start;

	if (id == ND_OPTION_DATE) {
		scan_time_offset(parser, in, ND_MICROSECOND);
		parser->layout->dated = true;
	} else if (id == ND_OPTION_OFFSET) {
		scan_time_offset(parser, in, 1);
	} else if (id == OPTION_CPU_STATISTICS) {
		scan_statistics(parser, in);
	} else if (id == ND_OPTION_UNAME) {
		scan_host(parser, in);
	} else if (id == ND_OPTION_TSC_TO_NSEC) {
		scan_tsc_scale(parser, in);
	} else if (id == ND_OPTION_TRACE_CLOCK) {
		parser->names_clock = true;
		scan_clock(in, size, &parser->top_clock);
	} else if (id == ND_OPTION_BUFFER_TEXT) {
		nd_scanner_reject(in, LATENCY_TEXT);
	} else if (id == ND_OPTION_BUFFER && parser->has_sections) {
		scan_v7_instance(parser, in);
	} else if (id == ND_OPTION_BUFFER) {
		uint64_t table = nd_scan_number(in, 8);

		add_instance(parser, in, nd_scan_name(in));
		if (!in->err.code)
			parser->tables[parser->layout->instances.count - 1] = table;
	} else if (parser->has_sections && id - ND_OPTION_FIRST_PART < ND_DAT_PART_COUNT) {
		parser->layout->parts[id - ND_OPTION_FIRST_PART] =
			find_section(in, nd_scan_number(in, 8), id);
	}
	in->position = in->end;
	in->end = outer_end;
}

/* Returns the offset of the next such section, or 0. A failure goes to `header`. */
static uint64_t scan_v7_options(struct parser *parser, struct nd_scanner *header, uint64_t offset)
{
	struct nd_dat_extent section = find_section(header, offset, ND_OPTION_DONE);
	ND_CLEANUP(nd_scanner_deinit) struct nd_scanner in;

	nd_scanner_init(&in, parser->file, section);
	if (header->err.code)
		return 0;
	for (unsigned id; (id = nd_scan_number(&in, 2)) != ND_OPTION_DONE;)
		scan_option(parser, &in, id);
	nd_scan_skip(&in, 4);

	uint64_t next = nd_scan_number(&in, 8);
	if (nd_scanner_result(&in, &header->err) == 0)
		parser->after_options = section.offset + section.size;
	return next;
}

static void scan_compression(struct nd_scanner *in, struct nd_dat_file *file)
{
	struct nd_dat_name name = nd_scan_name(in);

	nd_scan_name(in); /* the library's version */
	if (strcmp(name.text, "zstd") == 0)
		file->compression = ND_DAT_ZSTD;
	else if (strcmp(name.text, "zlib") == 0)
		file->compression = ND_DAT_ZLIB;
	else if (strcmp(name.text, "none") != 0 && !in->err.code)
		nd_reject(&in->err, -EPROTONOSUPPORT, "its compression, '%s', is not zstd or zlib",
			  name.text);
}

/* An instance's data lies between two sections of options, and the second one describes it. */
static void salvage_instance(struct parser *parser)
{
	bool is_top = parser->layout->instances.count == 0;
	ND_CLEANUP(nd_scanner_deinit) struct nd_scanner in;

	nd_scanner_init(&in, parser->file, rest_of_file(0));

	struct nd_dat_extent data = find_section(&in, parser->after_options, ND_OPTION_BUFFER);
	if (in.err.code || !is_page_size(parser->page_size))
		return;

	struct nd_dat_instance *instance = add_instance(
		parser, &in, is_top ? (struct nd_dat_name){""} : (struct nd_dat_name){"unknown"});
	if (*parser->top_clock.text)
		instance->clock = parser->top_clock;
	nd_dat_salvage(parser->file, data, parser->page_size, instance);
}

static void scan_v7(struct parser *parser, struct nd_scanner *in)
{
	uint64_t visited[MAX_OPTION_SECTIONS], offset = nd_scan_number(in, 8);

	if (offset == 0)
		nd_scanner_reject(in, "it was never finished: it has no table of contents");
	for (size_t count = 0; offset != 0 && !in->err.code; count++) {
		for (size_t i = 0; i < count; i++)
			if (visited[i] == offset || count == MAX_OPTION_SECTIONS) {
				nd_scanner_reject(in, "its chain of options has no end");
				return;
			}
		visited[count] = offset;

		size_t instances = parser->layout->instances.count;
		offset = scan_v7_options(parser, in, offset);
		if (in->err.code == -ENODATA && parser->layout->instances.count == instances)
			salvage_instance(parser);
	}
}

static void skip_formats(struct nd_scanner *in)
{
	for (uint32_t left = nd_scan_number(in, 4); left > 0 && !in->err.code; left--) {
		uint64_t size = nd_scan_number(in, 8);

		if (size == 0)
			nd_scanner_reject(in, "an event format is empty");
		nd_scan_skip(in, size);
	}
}

static void skip_v6_part(struct nd_scanner *in, enum nd_dat_part part)
{
	if (part == ND_DAT_HEADERS) {
		for (int header = 0; header < 2; header++) {
			nd_scan_name(in);
			nd_scan_skip(in, nd_scan_number(in, 8));
		}
	} else if (part == ND_DAT_FTRACE_FORMATS) {
		skip_formats(in);
	} else if (part == ND_DAT_EVENT_FORMATS) {
		for (uint32_t left = nd_scan_number(in, 4); left > 0 && !in->err.code; left--) {
			if (!*nd_scan_name(in).text)
				nd_scanner_reject(in, "an event system has no name");
			skip_formats(in);
		}
	} else {
		nd_scan_skip(in, nd_scan_number(in, part == ND_DAT_TASK_NAMES ? 8 : 4));
	}
}

/* `label` is the word that came before. */
static void scan_v6_instance(struct parser *parser, struct nd_scanner *in, const char *label,
			     struct nd_dat_instance *instance)
{
	if (strcmp(label, "latency  ") == 0)
		nd_scanner_reject(in, LATENCY_TEXT);
	if (strcmp(label, "flyrecord") != 0)
		nd_scanner_reject(in, "the table of CPUs is missing");
	for (uint32_t cpu = 0; cpu < parser->cpu_count && !in->err.code; cpu++)
		scan_cpu(in, instance,
			 (struct nd_dat_cpu){.number = cpu, .page_size = parser->page_size});
	if (parser->names_clock)
		scan_clock(in, nd_scan_number(in, 8), &instance->clock);
}

static void scan_v6(struct parser *parser, struct nd_scanner *in)
{
	struct nd_dat_layout *layout = parser->layout;

	for (enum nd_dat_part part = 0; part < ND_DAT_PART_COUNT; part++) {
		layout->parts[part].offset = in->position;
		skip_v6_part(in, part);
		layout->parts[part].size = in->position - layout->parts[part].offset;
	}
	parser->cpu_count = nd_scan_number(in, 4);
	add_instance(parser, in, (struct nd_dat_name){""});

	struct nd_dat_name label = nd_scan_name(in);
	if (strcmp(label.text, "options  ") == 0) {
		for (unsigned id; (id = nd_scan_number(in, 2)) != ND_OPTION_DONE;)
			scan_option(parser, in, id);
		label = nd_scan_name(in);
	}
	scan_v6_instance(parser, in, label.text, layout->instances.items);
	for (size_t i = 1; i < layout->instances.count && !in->err.code; i++) {
		in->position = parser->tables[i];
		label = nd_scan_name(in);
		scan_v6_instance(parser, in, label.text, &layout->instances.items[i]);
	}
}

int nd_dat_layout_read(struct nd_dat_layout *layout, struct nd_dat_file *file, struct nd_error *err)
{
	struct parser parser = {.layout = layout, .file = file};
	ND_CLEANUP(nd_scanner_deinit) struct nd_scanner in;
	char magic[sizeof(ND_DAT_MAGIC) - 1];

	*layout = (struct nd_dat_layout){0};
	nd_scanner_init(&in, file, rest_of_file(0));
	nd_scan_bytes(&in, magic, sizeof(magic));
	if (memcmp(magic, ND_DAT_MAGIC, sizeof(magic)) != 0)
		return nd_reject(err, -EBADMSG,
				 "it is not a trace.dat file; for an LTTng trace, name its folder");

	struct nd_dat_name version = nd_scan_name(&in);
	file->big_endian = nd_scan_number(&in, 1);
	nd_scan_skip(&in, 1); /* the size of a long in user space */
	parser.page_size = nd_scan_number(&in, 4);
	parser.has_sections = strcmp(version.text, "7") == 0;
	if (parser.has_sections) {
		scan_compression(&in, file);
		scan_v7(&parser, &in);
	} else if (strcmp(version.text, "6") == 0) {
		scan_v6(&parser, &in);
	} else if (!in.err.code) {
		return nd_reject(err, -EPROTONOSUPPORT, "its version, '%s', is not 6 or 7",
				 version.text);
	}
	for (ND_EACH(drops, &parser.drops))
		assign_drops(drops, layout);
	free(parser.drops.items);
	return nd_scanner_result(&in, err);
}

void nd_dat_layout_deinit(struct nd_dat_layout *layout)
{
	for (ND_EACH(instance, &layout->instances)) {
		for (ND_EACH(cpu, &instance->cpus))
			nd_input_closep(&cpu->own_file.stream);
		free(instance->cpus.items);
	}
	free(layout->instances.items);
}
