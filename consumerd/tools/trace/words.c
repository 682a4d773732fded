/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/words.h"

#include "common/clock.h"
#include "common/list.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

char *nd_readable(const char *text)
{
	return nd_allocated(nd_printable(text));
}

void nd_phrase_append(struct nd_phrase *phrase, const char *format, ...)
{
	size_t length = strlen(phrase->text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(phrase->text + length, sizeof(phrase->text) - length, format, arguments);
	va_end(arguments);
}

struct nd_phrase nd_say_count(uint64_t count)
{
	struct nd_phrase phrase = {0};
	uint64_t scale = 1;

	while (count / scale >= 1000)
		scale *= 1000;
	nd_phrase_append(&phrase, "%" PRIu64, count / scale);
	while ((scale /= 1000) > 0)
		nd_phrase_append(&phrase, ",%03" PRIu64, count / scale % 1000);
	return phrase;
}

struct nd_phrase nd_say_amount(uint64_t count, const char *noun)
{
	struct nd_phrase phrase = nd_say_count(count);

	nd_phrase_append(&phrase, " %s%s", noun, count == 1 ? "" : "s");
	return phrase;
}

struct nd_phrase nd_say_duration(uint64_t nanoseconds)
{
	struct nd_phrase phrase = {0};
	double seconds = (double)nanoseconds / ND_SECOND;

	if (seconds < 1)
		nd_phrase_append(&phrase, "%.*f ms", seconds < 0.01 ? 2 : 0, seconds * 1000);
	else if (seconds < 600)
		nd_phrase_append(&phrase, "%.2f s", seconds);
	else if (seconds < 3 * 3600)
		nd_phrase_append(&phrase, "%.1f min", seconds / 60);
	else
		nd_phrase_append(&phrase, "%.1f h", seconds / 3600);
	return phrase;
}
