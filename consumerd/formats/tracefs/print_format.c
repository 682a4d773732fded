/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/tracefs/event_format.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define LABEL "print fmt: \""

/* From within a string to its closing quote. */
static const char *end_of_string(const char *at)
{
	while (*at && *at != '"')
		at += at[0] == '\\' && at[1] ? 2 : 1;
	return at;
}

/* To the comma after the argument that `at` is in or before, or to the end. */
static const char *end_of_argument(const char *at)
{
	for (int depth = 0; *at && (depth > 0 || *at != ','); at += *at != '\0') {
		if (*at == '"')
			at = end_of_string(at + 1);
		depth += (*at == '(') - (*at == ')');
	}
	return at;
}

static bool is_bytes_of(const char *conversion, const char *argument, const char *field)
{
	char text[256], pattern[512];
	bool by_printk = conversion[0] == 'p' && conversion[1] && strchr("MmIiUh", conversion[1]);

	snprintf(text, sizeof(text), "%.*s", (int)(end_of_argument(argument) - argument), argument);
	snprintf(pattern, sizeof(pattern), "*%s@(REC->|__get_?(rel_)dynamic_array\\()%s?([),]*)",
		 by_printk ? "" : "__print_@(hex|hex_str|array)\\(", field);
	return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

bool nd_print_format_shows_bytes(const char *format, const char *field)
{
	const char *at = strstr(format, LABEL);

	if (!at)
		return false;
	at += strlen(LABEL);

	const char *end = end_of_string(at), *comma = end + strcspn(end, ",");
	while (*comma && at < end && (at = memchr(at, '%', end - at))) {
		for (at++; at < end && strchr("-+ #.*0123456789hlLzjt", *at); at++)
			if (*at == '*' && *comma)
				comma = end_of_argument(comma + 1);
		if (*at != '%' && *comma) {
			if (is_bytes_of(at, comma + 1, field))
				return true;
			comma = end_of_argument(comma + 1);
		}
		at++;
	}
	return false;
}
