/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/formats.h"

#include "common/list.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

struct task {
	int32_t pid;
	char name[36]; /* the kernel's have 15 bytes */
};

static int by_pid(const void *first, const void *second)
{
	const struct task *a = first, *b = second;

	return ND_COMPARE(a->pid, b->pid);
}

static struct task *find(const struct nd_tasks *tasks, int32_t pid)
{
	struct task **found = tfind(&(struct task){.pid = pid}, &tasks->by_pid, by_pid);

	return found ? *found : NULL;
}

static struct task *add(struct nd_tasks *tasks, int32_t pid)
{
	struct task *task = nd_allocated(malloc(sizeof(*task)));

	task->pid = pid;
	nd_allocated(tsearch(task, &tasks->by_pid, by_pid));
	return task;
}

void nd_tasks_learn(struct nd_tasks *tasks, const char *saved_cmdlines)
{
	for (const char *line = saved_cmdlines, *end; *line; line = end + (*end == '\n')) {
		char *name;
		int32_t pid = (int32_t)strtol(line, &name, 10);

		end = strchrnul(line, '\n');
		if (pid <= 0 || name >= end || *name++ != ' ')
			continue;

		struct task *task = find(tasks, pid) ?: add(tasks, pid);
		snprintf(task->name, sizeof(task->name), "%.*s", (int)(end - name), name);
	}
}

const char *nd_tasks_find(const struct nd_tasks *tasks, int32_t pid)
{
	if (pid == 0)
		return "<idle>";

	const struct task *task = find(tasks, pid);
	return task ? task->name : NULL;
}

void nd_tasks_deinit(struct nd_tasks *tasks)
{
	tdestroy(tasks->by_pid, free);
}
