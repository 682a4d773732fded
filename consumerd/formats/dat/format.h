/* SPDX-License-Identifier: GPL-2.0-only */
/* The numbers of ftrace's pages, and of trace.dat (trace-cmd.dat.v7(5)). */
#pragma once

#include <stdint.h>

/* A page begins with its time, then a long that holds these. */
#define ND_PAGE_LENGTH_MASK ((UINT64_C(1) << 27) - 1)
#define ND_PAGE_LOSS_COUNTED (UINT64_C(1) << 30) /* in a long after the records */
#define ND_PAGE_LOSS (UINT64_C(1) << 31)

/* A record begins with a word that holds its type and the time since the last one. */
#define ND_TYPE_BITS 5
#define ND_DELTA_BITS 27

/* Any other type is an event's length in words. These have a second word. */
enum nd_record_type {
	ND_TYPE_LONG_EVENT = 0,
	ND_TYPE_PADDING = 29,
	ND_TYPE_TIME_EXTEND = 30,
	ND_TYPE_TIME_STAMP = 31,
};

#define ND_DAT_MAGIC "\x17\x08\x44tracing"

/* A section has the number of the option that points to it. */
enum nd_dat_option {
	ND_OPTION_DONE = 0,
	ND_OPTION_DATE = 1,
	ND_OPTION_BUFFER = 3,
	ND_OPTION_TRACE_CLOCK = 4,
	ND_OPTION_UNAME = 5,
	ND_OPTION_OFFSET = 7,
	ND_OPTION_CPU_COUNT = 8,
	ND_OPTION_TSC_TO_NSEC = 14,
	ND_OPTION_FIRST_PART = 16,
	ND_OPTION_BUFFER_TEXT = 22,
};

/* In the order of version 6, and of version 7's numbers. */
enum nd_dat_part {
	ND_DAT_HEADERS,
	ND_DAT_FTRACE_FORMATS,
	ND_DAT_EVENT_FORMATS,
	ND_DAT_SYMBOLS,
	ND_DAT_PRINTK_FORMATS,
	ND_DAT_TASK_NAMES,
	ND_DAT_PART_COUNT,
};
