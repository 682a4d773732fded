/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/names.h"

#include "common/cleanup.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/survey/survey.h"

#include <ctype.h>
#include <string.h>

/* If the first `*length` characters end with `mark` and a number, takes those off. */
static bool cut_number(const char *name, size_t *length, char mark, uint32_t *number)
{
	size_t start = *length;

	while (start > 0 && isdigit((unsigned char)name[start - 1]))
		start--;
	if (start == *length || start < 2 || name[start - 1] != mark)
		return false;
	*number = strtoul(name + start, NULL, 10);
	*length = start - 1;
	return true;
}

static char *copy_name(const char *name, size_t length)
{
	return nd_allocated(strndup(name, length));
}

bool nd_name_sidecar(struct nd_report_file *file, const char *name)
{
	const char *suffix = strrchr(++name, '.');

	if (!suffix ||
	    (strcmp(suffix, ND_JOURNAL_SUFFIX) != 0 && strcmp(suffix, ND_ENDING_SUFFIX) != 0 &&
	     strcmp(suffix, ND_MARK_SUFFIX) != 0))
		return false;

	size_t length = suffix - name;
	ND_CLEANUP(nd_freep) char *stream = copy_name(name, length);
	if (!cut_number(name, &length, '_', &file->cpu))
		return false;
	file->is_sidecar = true;
	file->path = nd_path_join(file->folder->path, stream);
	file->channel = copy_name(name, length);
	return true;
}

char *nd_sidecar_path(const struct nd_report_file *file, const char *suffix)
{
	const char *name = basename(file->path);
	char *path;
	int r = asprintf(&path, "%.*s.%s%s", (int)(name - file->path), file->path, name, suffix);

	return nd_allocated(r < 0 ? NULL : path);
}

/* Of CHANNEL in "CHANNEL_CPU[-MOVE]", which in a series ends with "_N". 0 if the name is not so. */
static size_t channel_length(const struct nd_report_file *file, bool in_series)
{
	const char *name = basename(file->path);
	size_t length = strlen(name);
	uint32_t number;

	if (in_series && !cut_number(name, &length, '_', &number))
		return 0;
	cut_number(name, &length, '-', &number);
	return cut_number(name, &length, '_', &number) && number == file->cpu ? length : 0;
}

/* "a_1_1" is CPU 1's file of channel a_1, or its second of channel a. The other files tell. */
static bool is_series(const struct nd_report_file *files, size_t count)
{
	size_t length = channel_length(files, false);

	for (size_t i = 0; i < count; i++)
		if (length == 0 || channel_length(&files[i], false) != length ||
		    strncmp(basename(files[i].path), basename(files->path), length) != 0)
			return true;
	return false;
}

static void name_channel(struct nd_report_file *files, size_t count)
{
	bool in_series = is_series(files, count);

	for (struct nd_report_file *file = files; file < files + count; file++) {
		const char *name = basename(file->path);
		size_t length = channel_length(file, in_series) ?: channel_length(file, !in_series);

		file->channel = copy_name(name, length ?: strlen(name));
	}
}

static int by_class(const void *first, const void *second)
{
	const struct nd_report_file *a = first, *b = second;

	return ND_COMPARE(a->is_sidecar, b->is_sidecar)
		       ?: ND_COMPARE(a->stream_class, b->stream_class);
}

void nd_name_channels(struct nd_report_file *files, size_t count)
{
	qsort(files, count, sizeof(*files), by_class);
	for (size_t first = 0, end = 0; first < count && !files[first].is_sidecar; first = end) {
		while (end < count && by_class(&files[first], &files[end]) == 0)
			end++;
		name_channel(files + first, end - first);
	}
}
