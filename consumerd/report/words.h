/* SPDX-License-Identifier: GPL-2.0-only */
/* The phrases that the text, JSON and HTML reports share. Use one as nd_say_time(...).text within
 * one expression. */
#pragma once

#include "consumerd/report/report.h"

struct nd_phrase {
	char text[4096]; /* three names, with every byte escaped */
};

/* A copy from malloc that is valid UTF-8, with "\xNN" for each byte that cannot be shown. */
char *nd_readable(const char *text);

struct nd_phrase nd_say_count(uint64_t count);			  /* "135,212" */
struct nd_phrase nd_say_amount(uint64_t count, const char *noun); /* "1 event" */
struct nd_phrase nd_say_duration(uint64_t nanoseconds);		  /* "1.25 s" */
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
