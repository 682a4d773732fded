/* SPDX-License-Identifier: GPL-2.0-only */
/* What to record with ftrace, as a plain value. The `ftrace` key and `record -k` fill it in. */
#pragma once

#include "common/error.h"
#include "common/units.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define ND_FTRACE_DEFAULT_BUFFER (4 * ND_MIB)
#define ND_FTRACE_DEFAULT_CLOCK "mono"

enum {
	ND_MAX_FTRACE_FILTERS = 32,
	ND_MAX_FTRACE_PIDS = 255
};

struct nd_ftrace_filter {
	char events[256]; /* patterns */
	char text[1024];
};

struct nd_ftrace_settings {
	char events[8192]; /* patterns, between commas; "" if ftrace is not used */
	struct nd_ftrace_filter filters[ND_MAX_FTRACE_FILTERS];
	size_t filter_count;
	uint64_t buffer; /* per CPU */
	char clock[32];

	char output[PATH_MAX]; /* absolute; "" if nothing is stored */
	struct nd_ftrace_rotation {
		uint64_t size, time; /* 0 for no limit */
	} rotate;
	uint64_t quota;

	/* Only `record` sets these. */
	char stacks[1024], functions[1024]; /* patterns */
	char tracer[16];		    /* of those functions; "" for none */
	enum nd_ftrace_tasks {
		ND_FTRACE_ALL_TASKS,
		ND_FTRACE_ONLY_PIDS, /* and the tasks that they start */
		ND_FTRACE_HIDE_PIDS, /* the same, where that loses no one else's events */
	} tasks;
	pid_t pids[ND_MAX_FTRACE_PIDS]; /* of processes, up to a 0 */
};

/* Sets the defaults. */
void nd_ftrace_settings_init(struct nd_ftrace_settings *settings);

/* `patterns` is one, or several between commas or blanks. */
int nd_ftrace_add_events(struct nd_ftrace_settings *settings, const char *patterns,
			 struct nd_error *err);
int nd_ftrace_add_stacks(struct nd_ftrace_settings *settings, const char *patterns,
			 struct nd_error *err);
int nd_ftrace_add_functions(struct nd_ftrace_settings *settings, const char *tracer,
			    const char *patterns, struct nd_error *err);
int nd_ftrace_add_filter(struct nd_ftrace_settings *settings, const char *patterns,
			 const char *text, struct nd_error *err);
int nd_ftrace_set_buffer(struct nd_ftrace_settings *settings, const char *size,
			 struct nd_error *err);
int nd_ftrace_set_clock(struct nd_ftrace_settings *settings, const char *name,
			struct nd_error *err);

bool nd_ftrace_settings_equal(const struct nd_ftrace_settings *a,
			      const struct nd_ftrace_settings *b);
