/* SPDX-License-Identifier: GPL-2.0-only */
/* The phrases that the text, JSON and HTML reports share. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"
#include "consumerd/tools/trace/words.h"

struct nd_phrase nd_say_channel(const struct nd_report_channel *channel);
struct nd_phrase nd_say_extent(const struct nd_report_channel *channel);
const char *nd_say_cause(enum nd_cause cause);

/* "1.25 s", "to the end", "1,200 ticks" */
struct nd_phrase nd_say_length(const struct nd_report_channel *channel, const struct nd_loss *gap);

/* "7 events", "at least 7 events", "nothing". With `more`, it is a lower bound in any case. */
struct nd_phrase nd_say_loss(struct nd_loss_total lost, bool more);

/* For a table: "7", "7+" or "unknown". */
struct nd_phrase nd_say_events(struct nd_loss_total lost);

/* In the local time zone, to the millisecond. */
struct nd_phrase nd_say_time(const struct nd_report_channel *channel, uint64_t time);

/* The same, but "the start" for 0, which needs no channel. */
struct nd_phrase nd_say_cut_time(const struct nd_report_channel *channel, uint64_t time);

/* For a shell, and for the configuration. */
struct nd_phrase nd_say_command(const struct nd_report_channel *channel, struct nd_ring_shape ring);
struct nd_phrase nd_say_reserve(uint64_t bytes);

/* "3", or "all" for a ring that the CPUs share. */
struct nd_phrase nd_say_cpu(const struct nd_report_stream *stream);
