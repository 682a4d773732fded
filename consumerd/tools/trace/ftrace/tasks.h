/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of tasks, by pid. */
#pragma once

#include <stdint.h>

/* Starts as zeros. */
struct nd_tasks {
	void *by_pid; /* for tsearch */
};

/* Takes lines of "PID NAME". A later name replaces an earlier one. */
void nd_tasks_learn(struct nd_tasks *tasks, const char *saved_cmdlines);

/* NULL if it is not known. The name lasts until the next nd_tasks_learn. */
const char *nd_tasks_find(const struct nd_tasks *tasks, int32_t pid);

void nd_tasks_deinit(struct nd_tasks *tasks);
