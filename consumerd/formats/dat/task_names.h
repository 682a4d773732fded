/* SPDX-License-Identifier: GPL-2.0-only */
/* Task names by process number, gathered over time: the kernel forgets old ones. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Starts as zeros. */
struct nd_task_names {
	void *by_pid; /* for tsearch */
	size_t count;
};

/* Takes a line of saved_cmdlines, "PID NAME". True if it was one, and told something new. */
bool nd_task_names_learn(struct nd_task_names *names, const char *line);

void nd_task_names_print(const struct nd_task_names *names, FILE *out);
void nd_task_names_deinit(struct nd_task_names *names);
