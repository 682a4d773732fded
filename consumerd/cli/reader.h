/* SPDX-License-Identifier: GPL-2.0-only */
/* What `cat` and `stats` share: their filters, and the beginning and end of a reading. */
#pragma once

#include "consumerd/cli/commands.h"
#include "consumerd/tools/cat/output.h"
#include "consumerd/tools/trace/moment.h"
#include "consumerd/tools/trace/reading.h"

/* Starts as zeros. Deinitialize its selection. */
struct nd_reader_options {
	char *const *inputs;
	size_t input_count, url_count;
	struct nd_selection selection;
	struct nd_moment begin, end;
};

#define ND_FILTER_HELP                                                                                 \
	"      --channel NAME   only this LTTng channel or ftrace instance; repeatable\n"              \
	"      --cpu LIST       only these CPUs, such as 0-3,8\n"                                      \
	"  -e, --event PATTERN  only events of this name, where * matches anything; repeatable\n"      \
	"      --where EXPRESSION\n"                                                                   \
	"                       only events for which it holds, such as 'vtid == 41 && size > 4096'\n" \
	"      --begin TIME     nothing before it: +1.5s, 14:03:07.5, a date and time, or seconds\n"   \
	"      --end TIME       nothing after it\n"

enum {
	ND_FILTER_OPTIONS = 6
};

/* As nd_usage_parse. It fills in the first ND_FILTER_OPTIONS of `known`. */
int nd_reader_parse(struct nd_reader_options *options, struct nd_option *known, const char *help,
		    int argc, char **argv);

/* The signal that asked for the end, or 0. Raise it once all is freed. */
extern volatile sig_atomic_t nd_stop_signal;

/* Opens the inputs. Returns ND_GO_ON or the exit status. */
int nd_reader_begin(struct nd_reader_options *options, struct nd_reading *reading);

/* Flushes the output, and logs what went wrong. Returns the exit status. */
int nd_reader_end(struct nd_reading *reading, struct nd_cat_output *out);
