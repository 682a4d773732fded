/* SPDX-License-Identifier: GPL-2.0-only */
/* Sizes and times as people write and read them. */
#pragma once

#include "common/error.h"

#include <stdint.h>
#include <time.h>

#define ND_KIB UINT64_C(1024)
#define ND_MIB (1024 * ND_KIB)
#define ND_GIB (1024 * ND_MIB)

struct nd_size_text {
	char text[24];
};

/* "512 B", "1.5 MiB". Use as nd_size_format(bytes).text within one expression. */
struct nd_size_text nd_size_format(uint64_t bytes);

/* Reads "4096", "64M", "64 MiB" or "1.5G". Units are powers of 1024, in either case, and a fraction
 * of a byte is dropped. "64MB" and "1,500K" mean different sizes to different people, and are
 * refused. The error quotes `text`. */
int nd_size_parse(const char *text, uint64_t *bytes, struct nd_error *err);

/* Reads "250ms", "1.5s", "2 min" or "1h", from a millisecond to a day. The error quotes `text`. */
int nd_duration_parse(const char *text, uint64_t *nanoseconds, struct nd_error *err);

/* The same from 0, with "us" and "ns". */
int nd_fine_duration_parse(const char *text, uint64_t *nanoseconds, struct nd_error *err);

/* The same from a second to ten years, as in "30d". */
int nd_long_duration_parse(const char *text, uint64_t *nanoseconds, struct nd_error *err);

struct nd_date_text {
	char text[32];
};

/* "2026-03-14 09:15:00", in local time. */
struct nd_date_text nd_date_format(time_t seconds);
