/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/dat/description.h"

#include "common/cleanup.h"

#include <ctype.h>
#include <search.h>
#include <string.h>

enum {
	MAX_NAMES = 256 * 1024, /* so that they fit the head of a file */
	MAX_PID = 4 * 1024 * 1024,
};

struct task {
	long pid;
	char name[16];
};

static int by_pid(const void *first, const void *second)
{
	return (int)(((const struct task *)first)->pid - ((const struct task *)second)->pid);
}

static bool add(struct nd_task_names *names, const struct task *task)
{
	struct task *copy = names->count < MAX_NAMES ? malloc(sizeof(*copy)) : NULL;

	if (!copy)
		return false;
	*copy = *task;
	if (!tsearch(copy, &names->by_pid, by_pid)) {
		free(copy);
		return false;
	}
	names->count++;
	return true;
}

bool nd_task_names_learn(struct nd_task_names *names, const char *line)
{
	char *rest;
	struct task task = {.pid = strtol(line, &rest, 10)};

	if (!isdigit((unsigned char)*line) || task.pid > MAX_PID || *rest++ != ' ')
		return false;
	snprintf(task.name, sizeof(task.name), "%.*s", (int)strcspn(rest, "\n"), rest);
	/* trace-cmd stops at a blank name, and the other is the kernel's word for "unknown". */
	if (!task.name[strspn(task.name, " \t\v\f\r")] || strcmp(task.name, "<...>") == 0)
		return false;

	struct task **known = tfind(&task, &names->by_pid, by_pid);
	if (!known)
		return add(names, &task);
	if (strcmp((*known)->name, task.name) == 0)
		return false;
	**known = task;
	return true;
}

static void print_task(const void *node, VISIT visit, void *out)
{
	const struct task *task = *(const struct task *const *)node;

	if (visit == postorder || visit == leaf)
		fprintf(out, "%ld %s\n", task->pid, task->name);
}

void nd_task_names_print(const struct nd_task_names *names, FILE *out)
{
	twalk_r(names->by_pid, print_task, out);
}

void nd_task_names_deinit(struct nd_task_names *names)
{
	tdestroy(names->by_pid, free);
	*names = (struct nd_task_names){0};
}
