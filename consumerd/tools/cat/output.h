/* SPDX-License-Identifier: GPL-2.0-only */
/* Buffered output of numbers and escaped texts. Printing is most of what `cat` does, and stdio
 * takes several times as long over it. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <string.h>

#define ND_CAT_OUTPUT_SIZE (64 * 1024)

struct nd_cat_output {
	int fd; /* or -1 */
	const volatile sig_atomic_t *interrupted;
	int error; /* an errno; from then on, output is dropped */
	size_t used;
	char bytes[ND_CAT_OUTPUT_SIZE];
};

void nd_cat_output_flush(struct nd_cat_output *out);

/* Flushes if needed to make space for `size` bytes, a small number. The caller writes there and
 * adds to `used`. */
static inline char *nd_cat_output_space(struct nd_cat_output *out, size_t size)
{
	if (size > sizeof(out->bytes) - out->used)
		nd_cat_output_flush(out);
	return out->bytes + out->used;
}

/* An output without a file builds a text. This ends the text and begins the next. NULL if it did
 * not fit. */
const char *nd_cat_output_take(struct nd_cat_output *scratch);

/* A text of any length, as it is. */
void nd_put_long(struct nd_cat_output *out, const char *bytes, size_t length);

/* For short strings that need no escaping. */
static inline void nd_put(struct nd_cat_output *out, const char *text)
{
	size_t size = strlen(text);

	memcpy(nd_cat_output_space(out, size), text, size);
	out->used += size;
}

/* With zeros in front, up to `width` digits. */
void nd_put_padded(struct nd_cat_output *out, uint64_t value, unsigned width);

static inline void nd_put_unsigned(struct nd_cat_output *out, uint64_t value)
{
	nd_put_padded(out, value, 1);
}

void nd_put_signed(struct nd_cat_output *out, int64_t value);
void nd_put_hex(struct nd_cat_output *out, uint64_t value);

/* With as many digits as it takes to read the same value back. */
void nd_put_real(struct nd_cat_output *out, double value);

enum nd_escapes {
	ND_ESCAPES_C,
	ND_ESCAPES_PLAIN, /* the same, but for quotes, as none are around it */
	ND_ESCAPES_JSON,
};

/* What goes between double quotes: valid UTF-8 with no control characters, whatever the bytes. */
void nd_put_escaped(struct nd_cat_output *out, const char *bytes, size_t length,
		    enum nd_escapes escapes);
