/* SPDX-License-Identifier: GPL-2.0-only */
/* A tracefs instance of our own, so that other people's tracing is left alone. The calls block. */
#pragma once

#include "common/error.h"
#include "common/socket.h"
#include "consumerd/engine/placement/plan.h"
#include "consumerd/sources/ftrace/instance/events.h"

#include <time.h>

#define ND_NO_CLOCK ((clockid_t)-1)

/* The geometry and clock of an instance's rings, which never change. */
struct nd_ftrace_ring_info {
	unsigned cpu_count; /* that the machine can have */
	size_t page_size, page_count;
	size_t batch_pages;	/* a ring that polls as readable has at least this many */
	uint64_t max_file_size; /* that this process may write; a batch fits several times */
	clockid_t clock;	/* reads the same as the trace's; ND_NO_CLOCK if nothing does */
};

enum {
	ND_INSTANCE_SETTINGS = 13
};

struct nd_ftrace_instance {
	struct tracefs_instance *handle;
	struct nd_ftrace_events events;
	struct nd_ftrace_ring_info rings;
	char *settings[ND_INSTANCE_SETTINGS]; /* what its files should show (audit.h) */
	int tracing_on_fd;  /* while this is open, nobody can remove the instance */
	int free_buffer_fd; /* when this closes, the kernel stops tracing and frees the rings */
	bool is_held;	    /* another process has those two open as well */
};

/* Leaves the events enabled and tracing off. `name` is NULL for a recording; helper instances are
 * named after theirs (see below). Deinit after a failure too. */
int nd_ftrace_instance_init(struct nd_ftrace_instance *instance, const struct nd_plan *plan,
			    const struct nd_ftrace_settings *settings, const char *name,
			    struct nd_error *err);

/* The same for one that an earlier engine made with these settings, and that goes on recording.
 * Takes its two descriptors, in the order of the structure. */
int nd_ftrace_instance_adopt(struct nd_ftrace_instance *instance,
			     const struct nd_ftrace_settings *settings, const char *name,
			     const struct nd_passed_fds *kept, struct nd_error *err);

/* Removes it, unless it `stays`. Its files must be closed. */
void nd_ftrace_instance_deinit(struct nd_ftrace_instance *instance, bool stays);

/* Once tracing is off, this waits for the events that were being written. */
int nd_ftrace_instance_switch(struct nd_ftrace_instance *instance, bool on, struct nd_error *err);

/* reclaim.c: the names of our instances, and the removal of those whose process has died. */

/* The PID and a random tag, because PIDs repeat between containers. */
#define ND_INSTANCE_NAME_FORMAT "numadrain-%d-%08x"

/* A trigger's instances have the recording's name, a dot and a suffix, and do not outlive the
 * recording. Its synthetic events are named likewise, with "_" for "-" and ".". */

/* The instance for task events has this prefix, so that "numadrain-*" finds the recording and not
 * it. */
#define ND_NAMER_PREFIX "tasks-of-"

/* Returns the lock, which keeps others from reclaiming an instance that has just been made. */
int nd_ftrace_lock_and_reclaim(struct nd_error *err);

/* Removes what a dead engine had made for the triggers and task names of this recording. */
void nd_ftrace_reclaim_helpers(const char *recording);
