/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static inline bool nd_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline void nd_lowercase(char *text)
{
	for (char *c = text; *c; c++)
		*c = (char)tolower((unsigned char)*c);
}

/* The decimal number after the first `key`, or 0. */
static inline uint64_t nd_number_after(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

/* printable.c */

/* A copy of `text` that is valid UTF-8 and safe on a terminal: each byte of a control character or
 * of a broken sequence becomes "\xNN". The caller frees it; NULL if memory runs out. */
char *nd_printable(const char *text);
