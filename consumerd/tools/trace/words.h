/* SPDX-License-Identifier: GPL-2.0-only */
/* Numbers and names as the tools print them. Use a phrase as nd_say_count(...).text, within one
 * expression. */
#pragma once

#include "common/error.h"

#include <stdint.h>

struct nd_phrase {
	char text[4096]; /* three names, with every byte escaped */
};

void nd_phrase_append(struct nd_phrase *phrase, const char *format, ...) ND_PRINTF(2, 3);

/* A copy from malloc that is valid UTF-8, with "\xNN" for each byte that cannot be shown. */
char *nd_readable(const char *text);

struct nd_phrase nd_say_count(uint64_t count);			  /* "135,212" */
struct nd_phrase nd_say_amount(uint64_t count, const char *noun); /* "1 event" */
struct nd_phrase nd_say_duration(uint64_t nanoseconds);		  /* "1.25 s" */
