/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/dat/description.h"

#include "common/cleanup.h"
#include "common/cpuset.h"
#include "common/file.h"
#include "common/text.h"

#include <errno.h>
#include <string.h>

_Static_assert(sizeof(struct nd_dat_heading) == 384, "this is version 1's layout");

#define MIN_PAGE_SIZE (4 * ND_KIB)
#define MAX_PAGE_SIZE ND_MIB
#define MAX_LINE (256 * ND_KIB)

static uint64_t size_of_parts(const struct nd_dat_heading *heading)
{
	uint64_t size = 0;

	for (size_t part = 0; part < ND_DAT_TASK_NAMES; part++)
		size += heading->part_sizes[part];
	return size;
}

int nd_dat_heading_check(const struct nd_dat_heading *heading, struct nd_error *err)
{
	const uint64_t parts_size = size_of_parts(heading);

	if (memcmp(heading->format, ND_DAT_FORMAT, sizeof(ND_DAT_FORMAT)) != 0)
		return nd_reject(err, -EPROTONOSUPPORT, "it is damaged, or of a later version");
	if (!nd_dat_is_region_size(heading->region_size) || heading->cpu_count > ND_MAX_CPUS ||
	    heading->page_size < MIN_PAGE_SIZE || heading->page_size > MAX_PAGE_SIZE ||
	    !powerof2(heading->page_size) || parts_size > ND_DAT_MAX_PARTS_SIZE ||
	    parts_size + heading->part_sizes[ND_DAT_TASK_NAMES] > ND_DAT_HEAD_ROOM - ND_MIB ||
	    !memchr(heading->clock, '\0', sizeof(heading->clock)) ||
	    !memchr(heading->system, '\0', sizeof(heading->system)))
		return nd_reject(err, -EBADMSG, "its heading is damaged");
	return 0;
}

int nd_dat_description_read_part(struct nd_dat_description *description, enum nd_dat_part part,
				 int fd, uint64_t *offset, struct nd_error *err)
{
	size_t size = description->heading.part_sizes[part];

	description->parts[part] = malloc(MAX(size, 1));
	if (!description->parts[part])
		return nd_fail(err, -ENOMEM, "reading it");
	*offset += size;
	return nd_file_read_at(fd, description->parts[part], size, *offset - size, err);
}

/* These parts begin with a count of 32 bits, which grows by `step`. */
static int extend(struct nd_dat_description *description, enum nd_dat_part part, const void *bytes,
		  size_t size, size_t step, struct nd_error *err)
{
	uint32_t *part_size = &description->heading.part_sizes[part], count;

	if (*part_size < sizeof(count) ||
	    size_of_parts(&description->heading) + size > ND_DAT_MAX_PARTS_SIZE)
		return 0;

	char *grown = realloc(description->parts[part], *part_size + size);
	if (!grown)
		return nd_fail(err, -ENOMEM, "adding to the description");
	description->parts[part] = grown;
	memcpy(grown + *part_size, bytes, size);
	*part_size += (uint32_t)size;
	memcpy(&count, grown, sizeof(count));
	memcpy(grown, &(uint32_t){count + (uint32_t)step}, sizeof(count));
	return 0;
}

/* Appends an event format as a new system that has only that event. */
static int add_format(struct nd_dat_description *description, char *text, struct nd_error *err)
{
	const char *system = strsep(&text, " ");

	if (!text)
		return 0;

	const uint64_t length = strcspn(text, "\n");
	const size_t size = strlen(system) + 1 + sizeof(uint32_t) + sizeof(length) + length;
	ND_CLEANUP(nd_freep) char *entry = malloc(size);
	if (!entry)
		return nd_fail(err, -ENOMEM, "adding to the description");
	for (char *mark = text; (mark = strchr(mark, '\r'));)
		*mark = '\n';

	char *next = mempcpy(stpcpy(entry, system) + 1, &(uint32_t){1}, sizeof(uint32_t));
	memcpy(mempcpy(next, &length, sizeof(length)), text, length);
	return extend(description, ND_DAT_EVENT_FORMATS, entry, size, 1, err);
}

static char *after(char *line, const char *prefix)
{
	return nd_starts_with(line, prefix) ? line + strlen(prefix) : NULL;
}

int nd_dat_description_add(struct nd_dat_description *description, char *line, struct nd_error *err)
{
	char *text;

	if ((text = after(line, ND_DAT_SYMBOL_LINE)))
		return extend(description, ND_DAT_SYMBOLS, text, strlen(text), strlen(text), err);
	if ((text = after(line, ND_DAT_PRINTK_LINE)))
		return extend(description, ND_DAT_PRINTK_FORMATS, text, strlen(text), strlen(text),
			      err);
	return (text = after(line, ND_DAT_FORMAT_LINE)) ? add_format(description, text, err) : 0;
}

/* A last line without its newline was cut short. */
static int read_lines(struct nd_dat_description *description, struct nd_task_names *names, int fd,
		      uint64_t offset, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *text = malloc(MAX_LINE + 1);

	while (text) {
		ssize_t size = pread(fd, text, MAX_LINE, (off_t)offset);
		char *line = text, *end;

		if (size < 0)
			return nd_fail(err, -errno, "reading its task names");
		text[size] = '\0';
		for (; (end = memchr(line, '\n', (size_t)(text + size - line))); line = end + 1) {
			const char next = end[1];

			end[1] = '\0';
			if (!nd_task_names_learn(names, line) &&
			    nd_dat_description_add(description, line, err) < 0)
				return err->code;
			end[1] = next;
		}
		if (line == text)
			return 0;
		offset += (uint64_t)(line - text);
	}
	return nd_fail(err, -ENOMEM, "reading its task names");
}

/* The events can be read without the rest of a list, which a crash or a full disk has cut off. */
static int keep_whole_lines(struct nd_dat_description *description, enum nd_dat_part part, int fd,
			    uint64_t offset, struct nd_error *err)
{
	uint32_t *size = &description->heading.part_sizes[part], length = 0;

	if (*size < sizeof(length))
		return err->code;

	char *text = description->parts[part] + sizeof(length);
	ssize_t got = pread(fd, text, *size - sizeof(length), (off_t)(offset + sizeof(length)));
	if (got < 0)
		return nd_fail(err, -errno, "reading it");

	const char *last = memrchr(text, '\n', (size_t)got);
	length = last ? (uint32_t)(last + 1 - text) : 0;
	memcpy(description->parts[part], &length, sizeof(length));
	*size = sizeof(length) + length;
	return 0;
}

static int set_task_names(struct nd_dat_description *description, const struct nd_task_names *names,
			  struct nd_error *err)
{
	char **part = &description->parts[ND_DAT_TASK_NAMES];
	uint64_t length = 0;
	size_t size;
	FILE *out = open_memstream(part, &size);

	if (!out)
		return nd_fail(err, -ENOMEM, "listing task names");
	fwrite(&length, sizeof(length), 1, out);
	nd_task_names_print(names, out);
	if (!nd_file_close_text(out, part))
		return nd_fail(err, -ENOMEM, "listing task names");
	length = size - sizeof(length);
	memcpy(*part, &length, sizeof(length));
	description->heading.part_sizes[ND_DAT_TASK_NAMES] = (uint32_t)size;
	return 0;
}

int nd_dat_description_read(struct nd_dat_description *description, int fd, struct nd_error *err)
{
	ND_CLEANUP(nd_task_names_deinit) struct nd_task_names names = {0};
	uint64_t offset = sizeof(description->heading);

	*description = (struct nd_dat_description){0};
	if (nd_file_read_at(fd, &description->heading, sizeof(description->heading), 0, err) < 0 ||
	    nd_dat_heading_check(&description->heading, err) < 0)
		return err->code;
	for (enum nd_dat_part part = 0; part < ND_DAT_TASK_NAMES; part++) {
		const uint64_t start = offset;
		int r = nd_dat_description_read_part(description, part, fd, &offset, err);

		if (r == -ENODATA && part >= ND_DAT_SYMBOLS)
			r = keep_whole_lines(description, part, fd, start, err);
		if (r < 0)
			return r;
	}
	if (read_lines(description, &names, fd, offset, err) < 0)
		return err->code;
	return set_task_names(description, &names, err);
}

void nd_dat_description_deinit(struct nd_dat_description *description)
{
	for (size_t part = 0; part < ND_DAT_PART_COUNT; part++)
		free(ND_TAKE(description->parts[part]));
}
