/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/cat/output.h"
#include "common/macros.h"

#include <errno.h>
#include <float.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unictype.h>
#include <unistd.h>
#include <unistr.h>

#define MAX_DIGITS 20
#define MAX_ESCAPE 8
#define STEP_SIZE 1024

static bool can_retry(struct nd_cat_output *out)
{
	struct pollfd writable = {.fd = out->fd, .events = POLLOUT};

	if (errno == EAGAIN && poll(&writable, 1, -1) > 0)
		return true;
	return errno == EINTR && !*out->interrupted;
}

void nd_cat_output_flush(struct nd_cat_output *out)
{
	for (size_t done = 0; done < out->used && !out->error;) {
		ssize_t written = write(out->fd, out->bytes + done, out->used - done);

		if (written >= 0)
			done += written;
		else if (!can_retry(out))
			out->error = errno;
	}
	out->used = 0;
}

const char *nd_cat_output_take(struct nd_cat_output *scratch)
{
	*nd_cat_output_space(scratch, 1) = '\0';

	const bool fits = !scratch->error;
	scratch->used = 0;
	scratch->error = 0;
	return fits ? scratch->bytes : NULL;
}

void nd_put_long(struct nd_cat_output *out, const char *bytes, size_t length)
{
	for (size_t step; length > 0; bytes += step, length -= step) {
		step = MIN(length, STEP_SIZE);
		memcpy(nd_cat_output_space(out, step), bytes, step);
		out->used += step;
	}
}

/* A bit is 1233/4096 of a digit. */
static unsigned count_digits(uint64_t value)
{
	static const uint64_t powers[MAX_DIGITS] = {1,	  1e1,	1e2,  1e3,  1e4,  1e5,	1e6,
						    1e7,  1e8,	1e9,  1e10, 1e11, 1e12, 1e13,
						    1e14, 1e15, 1e16, 1e17, 1e18, 1e19};
	const unsigned about = (64 - __builtin_clzll(value | 1)) * 1233 >> 12;

	return about + (value >= powers[about]);
}

void nd_put_padded(struct nd_cat_output *out, uint64_t value, unsigned width)
{
	unsigned count = MAX(count_digits(value), width);
	char *digits = nd_cat_output_space(out, count);

	out->used += count;
	for (; count >= 2; value /= 100) {
		uint8_t pair = value % 100;

		digits[--count] = (char)('0' + pair % 10);
		digits[--count] = (char)('0' + pair / 10);
	}
	if (count > 0)
		digits[0] = (char)('0' + value);
}

void nd_put_signed(struct nd_cat_output *out, int64_t value)
{
	if (value < 0)
		nd_put(out, "-");
	nd_put_unsigned(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void nd_put_hex(struct nd_cat_output *out, uint64_t value)
{
	unsigned count = (64 - __builtin_clzll(value | 1) + 3) / 4;

	nd_put(out, "0x");

	char *digits = nd_cat_output_space(out, count);
	out->used += count;
	for (; count > 0; value >>= 4)
		digits[--count] = "0123456789abcdef"[value & 0xf];
}

void nd_put_real(struct nd_cat_output *out, double value)
{
	char text[32];

	snprintf(text, sizeof(text), "%.*g", DBL_DIG, value);
	if (strtod(text, NULL) != value)
		snprintf(text, sizeof(text), "%.*g", DBL_DECIMAL_DIG, value);
	nd_put(out, text);
}

static const bool is_plain[UINT8_MAX + 1] = {
	[' ' ... '"' - 1] = true,
	['"' + 1 ... '\\' - 1] = true,
	['\\' + 1 ... '~'] = true,
};

/* Writes the character or stray byte that `bytes` begins with. Returns how many bytes that was. */
static size_t put_special(struct nd_cat_output *out, const uint8_t *bytes, size_t length,
			  enum nd_escapes escapes)
{
	static const char named[] = "\"\\\n\t\r", letters[] = "\"\\ntr";
	const char *name = memchr(named, *bytes, strlen(named));
	char *space = nd_cat_output_space(out, MAX_ESCAPE);
	ucs4_t character;
	int size = u8_mbtoucr(&character, bytes, length);

	if (name && (*bytes != '"' || escapes != ND_ESCAPES_PLAIN)) {
		out->used += sprintf(space, "\\%c", letters[name - named]);
	} else if (size > 0 && !uc_is_cntrl(character)) {
		memcpy(space, bytes, size);
		out->used += size;
	} else if (size > 0 && escapes == ND_ESCAPES_JSON) {
		out->used += sprintf(space, "\\u%04x", (uint16_t)character);
	} else {
		/* JSON has no way to hold a stray byte, so its string shows the C escape. */
		out->used += sprintf(space, escapes == ND_ESCAPES_JSON ? "\\\\x%02x" : "\\x%02x",
				     *bytes);
		return 1;
	}
	return size;
}

void nd_put_escaped(struct nd_cat_output *out, const char *text, size_t length,
		    enum nd_escapes escapes)
{
	const uint8_t *bytes = (const uint8_t *)text;

	while (length > 0) {
		size_t step = MIN(length, STEP_SIZE), done = 0;
		char *space = nd_cat_output_space(out, step);

		for (; done < step && is_plain[bytes[done]]; done++)
			space[done] = (char)bytes[done];
		out->used += done;
		if (done < step)
			done += put_special(out, bytes + done, length - done, escapes);
		bytes += done;
		length -= done;
	}
}
