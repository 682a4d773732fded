/* SPDX-License-Identifier: GPL-2.0-only */
/* A time as people give it to --begin and --end. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Starts as zeros. */
struct nd_moment {
	enum {
		ND_MOMENT_NONE,
		ND_MOMENT_NUMBER, /* only the inputs tell whether of seconds or of ticks */
		ND_MOMENT_OFFSET, /* from the first event */
		ND_MOMENT_TIME_OF_DAY,
		ND_MOMENT_DATE,
	} form;
	uint64_t whole, billionths;
};

int nd_moment_parse(struct nd_moment *moment, const char *text, struct nd_error *err);

/* `first` is the time of the first event, which only an ND_MOMENT_NUMBER does without. */
int nd_moment_nanoseconds(const struct nd_moment *moment, uint64_t first, uint64_t *time,
			  struct nd_error *err);

/* Whether it counts from 1970, not from boot: no machine has been up since 1995. */
bool nd_time_is_date(uint64_t nanoseconds);
