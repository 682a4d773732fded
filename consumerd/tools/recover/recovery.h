/* SPDX-License-Identifier: GPL-2.0-only */
/* The options and results of one run of `numadrain recover`. */
#pragma once

#include "common/error.h"
#include "common/list.h"
#include "consumerd/sinks/file/dat_work.h"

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

/* Prints one line about a repair. A dry run puts "would have" before the text. */
void nd_recovery_report(struct nd_recovery *recovery, const char *path, const char *format, ...)
	ND_PRINTF(3, 4);

/* Something stays unrepaired, so the command fails. `path` may be NULL. */
void nd_recovery_fault(struct nd_recovery *recovery, const char *path, const struct nd_error *err);

/* tree.c */

/* Recovers every trace at or under DIR. The counts in `recovery` tell how it went. */
void nd_recover_tree(struct nd_recovery *recovery);

/* lttng.c */

/* Repairs the LTTng traces among `paths`, whichever consumer or collector wrote them. */
void nd_recover_lttng(struct nd_recovery *recovery, const nd_names *paths);

/* ftrace.c */

/* Finishes the interrupted ftrace recordings among `paths`, and checks the finished ones. */
void nd_recover_ftrace(struct nd_recovery *recovery, const nd_names *paths);

/* ftrace_copy.c */

/* Copies the pages of an unfinished chunk to a trace.dat in its work folder, and changes nothing
 * else. Returns 1, or 0 if the copy there is up to date or there are no pages. */
int nd_copy_open_recording(const struct nd_dat_work *work, bool dry_run, struct nd_error *err);
