/* SPDX-License-Identifier: GPL-2.0-only */
/* One CPU of a followed service: the messages that have come for it, as a cursor. It ends whenever
 * they run out, and joins the merge again with the next. */
#pragma once

#include "consumerd/formats/dat/feed.h"
#include "consumerd/tools/trace/ftrace/formats.h"
#include "consumerd/tools/trace/reading.h"

#include <stdio.h>

/* What a follower's CPUs share. */
struct nd_followed {
	struct nd_reading *reading;
	struct nd_merge merge;
	struct nd_ftrace_formats *formats;
	const char *host;
	uint64_t begin;	    /* earlier events are passed over */
	uint64_t watermark; /* events up to this time may be returned */
	uint64_t queued_bytes;

	FILE *task_names;
	uint64_t names_read_at;
};

struct nd_followed_cpu;

struct nd_followed_cpu *nd_followed_cpu_new(struct nd_followed *followed, uint32_t cpu);

/* It must not be in the merge. Accepts NULL. */
void nd_followed_cpu_free(struct nd_followed_cpu *cpu);

/* Copies a message of pages, or a gap. */
void nd_followed_cpu_add(struct nd_followed_cpu *cpu, const struct nd_feed_message *message,
			 size_t size);

/* Reads the kernel's task names, unless that was done within `period`. */
void nd_followed_learn_tasks(struct nd_followed *followed, uint64_t period);
