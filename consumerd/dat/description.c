/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/dat/description.h"

#include "common/cleanup.h"
#include "common/cpuset.h"
#include "common/file.h"
#include "consumerd/dat/task_names.h"

#include <errno.h>
#include <string.h>

_Static_assert(sizeof(struct nd_dat_heading) == 384, "this is version 1's layout");

#define MIN_PAGE_SIZE (4 * ND_KIB)
#define MAX_PAGE_SIZE ND_MIB

int nd_dat_heading_check(const struct nd_dat_heading *heading, struct nd_error *err)
{
	uint64_t parts_size = 0;

	for (size_t part = 0; part < ND_DAT_TASK_NAMES; part++)
		parts_size += heading->part_sizes[part];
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

/* A last line without its newline was cut short. */
static int learn_task_names(struct nd_task_names *names, int fd, uint64_t offset,
			    struct nd_error *err)
{
	char text[16 * ND_KIB];

	for (;;) {
		ssize_t size = pread(fd, text, sizeof(text), (off_t)offset);
		char *line = text, *end;

		if (size < 0)
			return nd_fail(err, -errno, "reading its task names");
		for (; (end = memchr(line, '\n', (size_t)(text + size - line))); line = end + 1) {
			*end = '\0';
			nd_task_names_learn(names, line);
		}
		if (line == text)
			return 0;
		offset += (uint64_t)(line - text);
	}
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
	for (enum nd_dat_part part = 0; part < ND_DAT_TASK_NAMES; part++)
		if (nd_dat_description_read_part(description, part, fd, &offset, err) < 0)
			return err->code;
	if (learn_task_names(&names, fd, offset, err) < 0)
		return err->code;
	return set_task_names(description, &names, err);
}

void nd_dat_description_deinit(struct nd_dat_description *description)
{
	for (size_t part = 0; part < ND_DAT_PART_COUNT; part++)
		free(ND_TAKE(description->parts[part]));
}
