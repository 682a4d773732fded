/* SPDX-License-Identifier: GPL-2.0-only */
/* One run of `numadrain recover`, as each kind of folder sees it. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

struct nd_recovery {
	int top;	      /* DIR */
	const char *path;     /* of DIR. Every folder's path begins with it. */
	const char *shm_path; /* may be NULL */
	bool final;	      /* no sender has more for a collector's ftrace chunks */
	bool dry_run;	      /* tell what would be done, and change nothing */
	unsigned traces;      /* folders that were recognised */
	unsigned repairs, faults;
};

typedef int nd_folder_action(int folder, void *context, struct nd_error *err);

/* Runs `action` on one of the folders, with no more access than its owner has, so that root cannot
 * be led to another user's files. Returns its result. */
int nd_recovery_enter(const struct nd_recovery *recovery, const char *path,
		      nd_folder_action *action, void *context, struct nd_error *err);

/* A line of the results: what was done to a file. It must read well after "would have". */
void nd_recovery_tell(struct nd_recovery *recovery, const char *path, const char *format, ...)
	ND_PRINTF(3, 4);

/* Something stays unrepaired, so the command fails. `path` may be NULL. */
void nd_recovery_fault(struct nd_recovery *recovery, const char *path, const struct nd_error *err);
