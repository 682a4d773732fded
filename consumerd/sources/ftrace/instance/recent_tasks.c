/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/instance/namer.h"

#include "common/file.h"

#include <stdlib.h>
#include <string.h>

void nd_recent_tasks_learn(struct nd_recent_tasks *tasks, const char *text, uint64_t now)
{
	if (now - tasks->newer_since > tasks->span) {
		nd_task_names_deinit(&tasks->older);
		tasks->older = tasks->newer;
		tasks->newer = (struct nd_task_names){0};
		tasks->newer_since = now;
	}
	for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1)
		nd_task_names_learn(&tasks->newer, line);
}

char *nd_recent_tasks_text(const struct nd_recent_tasks *tasks)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	nd_task_names_print(&tasks->older, out);
	nd_task_names_print(&tasks->newer, out);
	if (nd_file_close_text(out, &text))
		return text;
	free(text);
	return NULL;
}

void nd_recent_tasks_deinit(struct nd_recent_tasks *tasks)
{
	nd_task_names_deinit(&tasks->older);
	nd_task_names_deinit(&tasks->newer);
}
