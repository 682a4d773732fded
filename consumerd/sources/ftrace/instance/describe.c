/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/instance/describe.h"

#include "common/file.h"
#include "common/log.h"
#include "consumerd/engine/placement/sysfs.h"
#include "consumerd/formats/dat/head.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#define MAX_FILE_SIZE (15 * 1024 * ND_GIB) /* within ext4's */
#define MAX_SYMBOLS_SIZE (44 * ND_MIB)

struct part_input {
	const struct nd_ftrace_events *events;
	uint64_t max_symbols_size;
};

typedef int part_writer(FILE *out, const struct part_input *input, struct nd_error *err);

static void put_count(FILE *out, size_t count)
{
	fwrite(&(uint32_t){(uint32_t)count}, sizeof(uint32_t), 1, out);
}

static void put_name(FILE *out, const char *name)
{
	fwrite(name, strlen(name) + 1, 1, out);
}

static int put_file(FILE *out, const char *file, size_t length_size, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *text = nd_tracefs_read(NULL, file, err);

	if (!text)
		return err->code;
	fwrite(&(uint64_t){strlen(text)}, length_size, 1, out);
	fputs(text, out);
	return 0;
}

static int put_format(FILE *out, const char *system, const char *name, struct nd_error *err)
{
	char file[PATH_MAX];

	snprintf(file, sizeof(file), "events/%s/%s/format", system, name);
	return put_file(out, file, sizeof(uint64_t), err);
}

static int put_headers(FILE *out, const struct part_input *input, struct nd_error *err)
{
	put_name(out, "header_page");
	if (put_file(out, "events/header_page", sizeof(uint64_t), err) < 0)
		return err->code;
	put_name(out, "header_event");
	return put_file(out, "events/header_event", sizeof(uint64_t), err);
}

static int put_own_formats(FILE *out, const struct part_input *input, struct nd_error *err)
{
	ND_CLEANUP(nd_tracefs_list_freep) char **names = tracefs_system_events(NULL, "ftrace");

	if (!names)
		return nd_reject(err, -ENOENT, "tracefs has no events/ftrace");
	put_count(out, (size_t)tracefs_list_size(names));
	for (char **name = names; *name; name++)
		if (put_format(out, "ftrace", *name, err) < 0)
			return err->code;
	return 0;
}

static size_t end_of_system(const struct nd_ftrace_events *events, size_t first)
{
	size_t end = first;

	while (end < events->count &&
	       strcmp(events->items[end].system, events->items[first].system) == 0)
		end++;
	return end;
}

static int put_event_formats(FILE *out, const struct part_input *input, struct nd_error *err)
{
	ND_CLEANUP(nd_freep)
	struct nd_ftrace_event *items = calloc(input->events->count + 1, sizeof(*items));
	struct nd_ftrace_events *events = &(struct nd_ftrace_events){.items = items};
	size_t systems = 0;

	if (!items)
		return nd_fail(err, -ENOMEM, "describing the events");
	for (size_t i = 0; i < input->events->count; i++)
		if (!input->events->items[i].is_gone)
			items[events->count++] = input->events->items[i];
	for (size_t first = 0; first < events->count; first = end_of_system(events, first))
		systems++;
	put_count(out, systems);
	for (size_t i = 0, end = 0; i < events->count; i++) {
		if (i == end) {
			end = end_of_system(events, i);
			put_name(out, events->items[i].system);
			put_count(out, end - i);
		}
		if (put_format(out, events->items[i].system, events->items[i].name, err) < 0)
			return err->code;
	}
	return 0;
}

static int put_symbols(FILE *out, const struct part_input *input, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *symbols = nd_sysfs_read("/proc/kallsyms");
	size_t length = symbols ? strlen(symbols) : 0;

	/* The last line is no per-CPU variable, whose address could really be 0. */
	if (length == 0 || strtoull(strrchr(symbols, '\n') ?: symbols, NULL, 16) == 0) {
		nd_log_warning_once("/proc/kallsyms hides its addresses, so functions will have no "
				    "names; see the sysctl kernel.kptr_restrict");
		put_count(out, 0);
		return 0;
	}
	if (length > input->max_symbols_size) {
		nd_log_warning_once("only the first %s of /proc/kallsyms is kept",
				    nd_size_format(input->max_symbols_size).text);
		length = (size_t)(((char *)memrchr(symbols, '\n', input->max_symbols_size)
					   ?: symbols) -
				  symbols);
	}
	put_count(out, length + 1);
	fwrite(symbols, length, 1, out);
	fputc('\n', out);
	return 0;
}

static int put_printk_formats(FILE *out, const struct part_input *input, struct nd_error *err)
{
	return put_file(out, "printk_formats", sizeof(uint32_t), err);
}

static int put_no_task_names(FILE *out, const struct part_input *input, struct nd_error *err)
{
	fwrite(&(uint64_t){0}, sizeof(uint64_t), 1, out);
	return 0;
}

static int set_part(struct nd_ftrace_descriptions *descriptions, enum nd_dat_part part,
		    const struct nd_ftrace_events *events, struct nd_error *err)
{
	struct nd_dat_description *description = &descriptions->current;
	static part_writer *const writers[ND_DAT_PART_COUNT] = {
		put_headers, put_own_formats,	 put_event_formats,
		put_symbols, put_printk_formats, put_no_task_names,
	};
	ND_CLEANUP(nd_freep) char *bytes = NULL;
	size_t size;
	FILE *out = open_memstream(&bytes, &size);
	int r = out ? writers[part](out,
				    &(struct part_input){events, descriptions->max_symbols_size},
				    err)
		    : 0;

	if (!out || !nd_file_close_text(out, &bytes))
		return nd_fail(err, -ENOMEM, "describing the events");
	if (r < 0)
		return r;
	free(description->parts[part]);
	description->parts[part] = ND_TAKE(bytes);
	description->heading.part_sizes[part] = (uint32_t)size;
	return 0;
}

/* The line has its newline. */
static bool has_line(const char *text, const char *line, size_t length)
{
	for (const char *at = text; (at = memmem(at, strlen(at), line, length)); at++)
		if (at == text || at[-1] == '\n')
			return true;
	return false;
}

/* The live modules, limited to those in `known` if that is given. NULL without memory. */
static char *list_modules(const char *known)
{
	char *text = nd_sysfs_read("/proc/modules") ?: strdup(""), *kept = text;

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		char name[64], address[24], entry[sizeof(name) + sizeof(address) + 1];

		if (sscanf(line, "%63s %*s %*s %*s Live %23s", name, address) != 2)
			continue;

		size_t length = (size_t)snprintf(entry, sizeof(entry), "%s %s\n", name, address);
		if (!known || has_line(known, entry, length))
			kept = mempcpy(kept, entry, length);
	}
	if (text)
		*kept = '\0';
	return text;
}

int nd_ftrace_descriptions_init(struct nd_ftrace_descriptions *descriptions,
				const struct nd_ftrace_instance *instance, const char *clock,
				struct nd_error *err)
{
	struct nd_dat_heading *heading = &descriptions->current.heading;
	uint64_t size_per_cpu = MAX_FILE_SIZE / instance->rings.cpu_count;
	struct utsname machine;

	*descriptions = (struct nd_ftrace_descriptions){
		.modules = list_modules(NULL),
		.max_symbols_size = MIN(MAX_SYMBOLS_SIZE, instance->rings.max_file_size / 2),
	};
	if (!descriptions->modules)
		return nd_fail(err, -ENOMEM, "listing the modules");
	*heading = (struct nd_dat_heading){
		.format = ND_DAT_FORMAT,
		.region_size =
			MIN(size_per_cpu / ND_DAT_HEAD_ROOM * ND_DAT_HEAD_ROOM, ND_DAT_MAX_REGION),
		.page_size = (uint32_t)instance->rings.page_size,
		.cpu_count = instance->rings.cpu_count,
	};
	uname(&machine);
	snprintf(heading->clock, sizeof(heading->clock), "%s", clock);
	snprintf(heading->system, sizeof(heading->system), "%s %s %s %s", machine.sysname,
		 machine.nodename, machine.release, machine.machine);
	for (enum nd_dat_part part = 0; part < ND_DAT_PART_COUNT; part++)
		if (set_part(descriptions, part, &instance->events, err) < 0)
			return err->code;

	const uint64_t head_size = nd_dat_head_size(heading, heading->cpu_count);
	if (head_size > instance->rings.max_file_size / 8 * 7)
		return nd_reject(
			err, -EFBIG,
			"`ulimit -f` allows files of %s, and each needs %s besides its events",
			nd_size_format(instance->rings.max_file_size).text,
			nd_size_format(head_size).text);
	return nd_dat_heading_check(heading, err);
}

int nd_ftrace_descriptions_refresh(struct nd_ftrace_descriptions *descriptions,
				   const struct nd_ftrace_events *events, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *staying = list_modules(descriptions->modules);

	if (!staying ||
	    (!descriptions->has_grown && strlen(staying) == strlen(descriptions->modules)))
		return 0;
	for (enum nd_dat_part part = ND_DAT_EVENT_FORMATS; part < ND_DAT_TASK_NAMES; part++)
		if (set_part(descriptions, part, events, err) < 0)
			return err->code;
	free(descriptions->modules);
	descriptions->modules = ND_TAKE(staying);
	descriptions->has_grown = false;
	return 0;
}

bool nd_ftrace_descriptions_lack_module(const struct nd_ftrace_descriptions *descriptions)
{
	ND_CLEANUP(nd_freep) char *modules = list_modules(NULL);

	for (const char *line = modules, *end; line && (end = strchr(line, '\n')); line = end + 1)
		if (!has_line(descriptions->modules, line, (size_t)(end + 1 - line)))
			return true;
	return false;
}

static const char *text_of(const struct nd_ftrace_descriptions *descriptions, enum nd_dat_part part)
{
	return descriptions->current.parts[part] + sizeof(uint32_t);
}

/* A module's line of kallsyms ends in a tab and its name in brackets. */
static void print_symbols_of(const char *module, const char *symbols, FILE *out)
{
	char ending[80];

	snprintf(ending, sizeof(ending), "\t[%.*s]\n", (int)strcspn(module, " "), module);
	for (const char *end; (end = strstr(symbols, ending)); symbols = end + strlen(ending)) {
		const char *before = memrchr(symbols, '\n', (size_t)(end - symbols));
		const char *line = before ? before + 1 : symbols;

		fprintf(out, ND_DAT_SYMBOL_LINE "%.*s%s", (int)(end - line), line, ending);
	}
}

static int add_modules(struct nd_ftrace_descriptions *descriptions, FILE *out, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *modules = list_modules(NULL);
	ND_CLEANUP(nd_freep) char *strings = strdup(text_of(descriptions, ND_DAT_PRINTK_FORMATS));
	const char *line, *end;

	if (!modules || !strings)
		return nd_fail(err, -ENOMEM, "listing the modules");
	if (set_part(descriptions, ND_DAT_SYMBOLS, NULL, err) < 0 ||
	    set_part(descriptions, ND_DAT_PRINTK_FORMATS, NULL, err) < 0)
		return err->code;
	for (line = modules; (end = strchr(line, '\n')); line = end + 1)
		if (!has_line(descriptions->modules, line, (size_t)(end + 1 - line)))
			print_symbols_of(line, text_of(descriptions, ND_DAT_SYMBOLS), out);
	for (line = text_of(descriptions, ND_DAT_PRINTK_FORMATS); (end = strchr(line, '\n'));
	     line = end + 1)
		if (!has_line(strings, line, (size_t)(end + 1 - line)))
			fprintf(out, ND_DAT_PRINTK_LINE "%.*s\n", (int)(end - line), line);
	free(descriptions->modules);
	descriptions->modules = ND_TAKE(modules);
	return 0;
}

/* An event that has come back with its module may have another number. */
static int add_format(struct nd_dat_description *description, const struct nd_ftrace_event *event,
		      FILE *out, struct nd_error *err)
{
	ND_CLEANUP(nd_freep)
	char *format = tracefs_event_file_read(NULL, event->system, event->name, "format", NULL);
	char *made;

	if (!format ||
	    memmem(description->parts[ND_DAT_EVENT_FORMATS],
		   description->heading.part_sizes[ND_DAT_EVENT_FORMATS], format, strlen(format)))
		return 0;
	for (char *mark = format; (mark = strchr(mark, '\n'));)
		*mark = '\r';
	if (asprintf(&made, ND_DAT_FORMAT_LINE "%s %s\n", event->system, format) < 0)
		return nd_fail(err, -ENOMEM, "describing the events");

	ND_CLEANUP(nd_freep) char *line = made;
	fputs(line, out);
	return nd_dat_description_add(description, line, err);
}

char *nd_ftrace_descriptions_add_new(struct nd_ftrace_descriptions *descriptions,
				     struct nd_ftrace_events *events, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *lines = NULL;
	size_t size;
	FILE *out = open_memstream(&lines, &size);
	int r = 0;

	/* Formats first, as symbols are slow to read, and the module may go meanwhile. */
	for (size_t i = 0; out && r == 0 && i < events->count; i++) {
		if (events->items[i].is_new)
			r = add_format(&descriptions->current, &events->items[i], out, err);
		events->items[i].is_new = false;
	}
	if (out && r == 0 && nd_ftrace_descriptions_lack_module(descriptions))
		r = add_modules(descriptions, out, err);
	if (!out || !nd_file_close_text(out, &lines))
		r = nd_fail(err, -ENOMEM, "describing the events");
	descriptions->has_grown |= r < 0 || size > 0;
	return r < 0 ? NULL : ND_TAKE(lines);
}

void nd_ftrace_descriptions_deinit(struct nd_ftrace_descriptions *descriptions)
{
	nd_dat_description_deinit(&descriptions->current);
	free(ND_TAKE(descriptions->modules));
}
