/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/describe.h"

#include "common/file.h"
#include "common/log.h"
#include "consumerd/engine/sysfs.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#define MAX_FILE_SIZE (15 * 1024 * ND_GIB) /* within ext4's */
#define MAX_SYMBOLS_SIZE (44 * ND_MIB)

typedef int part_writer(FILE *out, const struct nd_ftrace_instance *instance, struct nd_error *err);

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

static int put_headers(FILE *out, const struct nd_ftrace_instance *instance, struct nd_error *err)
{
	put_name(out, "header_page");
	if (put_file(out, "events/header_page", sizeof(uint64_t), err) < 0)
		return err->code;
	put_name(out, "header_event");
	return put_file(out, "events/header_event", sizeof(uint64_t), err);
}

static int put_own_formats(FILE *out, const struct nd_ftrace_instance *instance,
			   struct nd_error *err)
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

static int put_event_formats(FILE *out, const struct nd_ftrace_instance *instance,
			     struct nd_error *err)
{
	const struct nd_ftrace_events *events = &instance->events;
	size_t systems = 0;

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

static int put_symbols(FILE *out, const struct nd_ftrace_instance *instance, struct nd_error *err)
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
	if (length > MAX_SYMBOLS_SIZE) {
		nd_log_warning_once("only the first %s of /proc/kallsyms is kept",
				    nd_size_format(MAX_SYMBOLS_SIZE).text);
		length = (size_t)((char *)memrchr(symbols, '\n', MAX_SYMBOLS_SIZE) - symbols);
	}
	put_count(out, length + 1);
	fwrite(symbols, length, 1, out);
	fputc('\n', out);
	return 0;
}

static int put_printk_formats(FILE *out, const struct nd_ftrace_instance *instance,
			      struct nd_error *err)
{
	return put_file(out, "printk_formats", sizeof(uint32_t), err);
}

static int put_no_task_names(FILE *out, const struct nd_ftrace_instance *instance,
			     struct nd_error *err)
{
	fwrite(&(uint64_t){0}, sizeof(uint64_t), 1, out);
	return 0;
}

static int set_part(struct nd_dat_description *description, enum nd_dat_part part,
		    const struct nd_ftrace_instance *instance, struct nd_error *err)
{
	static part_writer *const writers[ND_DAT_PART_COUNT] = {
		put_headers, put_own_formats,	 put_event_formats,
		put_symbols, put_printk_formats, put_no_task_names,
	};
	ND_CLEANUP(nd_freep) char *bytes = NULL;
	size_t size;
	FILE *out = open_memstream(&bytes, &size);
	int r = out ? writers[part](out, instance, err) : 0;

	if (!out || !nd_file_close_text(out, &bytes))
		return nd_fail(err, -ENOMEM, "describing the events");
	if (r < 0)
		return r;
	free(description->parts[part]);
	description->parts[part] = ND_TAKE(bytes);
	description->heading.part_sizes[part] = (uint32_t)size;
	return 0;
}

/* Their names and addresses, without the counts of users that keep changing. */
static char *list_modules(void)
{
	char *text = nd_sysfs_read("/proc/modules") ?: strdup(""), *kept = text;

	for (char *rest = text, *word; (word = strsep(&rest, " \n"));) {
		size_t length = strlen(word);

		if (strspn(word, "0123456789") < length)
			kept = (char *)memmove(kept, word, length) + length;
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
	uint64_t share = MAX_FILE_SIZE / instance->rings.cpu_count;
	struct utsname machine;

	*descriptions = (struct nd_ftrace_descriptions){.modules = list_modules()};
	*heading = (struct nd_dat_heading){
		.format = ND_DAT_FORMAT,
		.region_size = MIN(share / ND_DAT_HEAD_ROOM * ND_DAT_HEAD_ROOM, ND_DAT_MAX_REGION),
		.page_size = (uint32_t)instance->rings.page_size,
		.cpu_count = instance->rings.cpu_count,
	};
	uname(&machine);
	snprintf(heading->clock, sizeof(heading->clock), "%s", clock);
	snprintf(heading->system, sizeof(heading->system), "%s %s %s %s", machine.sysname,
		 machine.nodename, machine.release, machine.machine);
	for (enum nd_dat_part part = 0; part < ND_DAT_PART_COUNT; part++)
		if (set_part(&descriptions->current, part, instance, err) < 0)
			return err->code;
	return nd_dat_heading_check(heading, err);
}

int nd_ftrace_descriptions_refresh(struct nd_ftrace_descriptions *descriptions,
				   struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *modules = list_modules();

	if (!modules || strcmp(modules, descriptions->modules ?: "") == 0)
		return 0;
	if (set_part(&descriptions->current, ND_DAT_SYMBOLS, NULL, err) < 0 ||
	    set_part(&descriptions->current, ND_DAT_PRINTK_FORMATS, NULL, err) < 0)
		return err->code;
	free(descriptions->modules);
	descriptions->modules = ND_TAKE(modules);
	return 0;
}

void nd_ftrace_descriptions_deinit(struct nd_ftrace_descriptions *descriptions)
{
	nd_dat_description_deinit(&descriptions->current);
	free(ND_TAKE(descriptions->modules));
}
