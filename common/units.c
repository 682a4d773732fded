/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/units.h"

#include "common/clock.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define BLANKS " \t"
#define MAX_DURATION_SECONDS 86400

struct nd_size_text nd_size_format(uint64_t bytes)
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	struct nd_size_text size;
	double value = (double)bytes;
	size_t unit = 0;

	for (; value >= 1024 && unit + 1 < ND_ARRAY_SIZE(units); unit++)
		value /= 1024;
	snprintf(size.text, sizeof(size.text), "%.*f %s", value == (double)(uint64_t)value ? 0 : 1,
		 value, units[unit]);
	return size;
}

static bool is_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	return strncasecmp(text, word, length) == 0 &&
	       text[length + strspn(text + length, BLANKS)] == '\0';
}

static int parse_unit(const char *unit, uint64_t *scale, struct nd_error *err)
{
	static const char prefixes[] = "KMGTPE";
	const char *prefix = strchrnul(prefixes, toupper((unsigned char)*unit));

	*scale = 1;
	if (is_word(unit, "") || is_word(unit, "B"))
		return 0;
	if (*prefix && is_word(unit + 1, "B"))
		return nd_reject(err, -EINVAL,
				 "%.2s may mean a power of 1000 or of 1024; write %ciB", unit,
				 *prefix);
	if (!*prefix ||
	    !(is_word(unit + 1, "") || is_word(unit + 1, "i") || is_word(unit + 1, "iB")))
		return nd_reject(err, -EINVAL, "write a number and K, M, G or T, as in 64M");
	*scale <<= 10 * (prefix - prefixes + 1);
	return 0;
}

/* `scale` times 0.DIGITS, rounded down. In integers, so it is exact and ignores the locale. */
static uint64_t scale_fraction(const char *digits, size_t count, uint64_t scale)
{
	uint64_t bytes = 0;

	while (count-- > 0)
		bytes = (bytes + (uint64_t)(digits[count] - '0') * scale) / 10;
	return bytes;
}

static int parse_size(const char *text, uint64_t *bytes, struct nd_error *err)
{
	uint64_t scale, total;
	char *rest;

	if (!isdigit((unsigned char)*text))
		return nd_reject(err, -EINVAL, "it must start with a digit, as in 64M");
	errno = 0;
	uint64_t whole = strtoull(text, &rest, 10);
	bool overflow = errno == ERANGE;
	if (*rest == ',')
		return nd_reject(err, -EINVAL, "a comma is ambiguous; write 1500K or 1.5M");

	const char *fraction = *rest == '.' ? rest + 1 : rest;
	size_t decimals = strspn(fraction, DIGITS);
	const char *unit = fraction + decimals;
	if (parse_unit(unit + strspn(unit, BLANKS), &scale, err) < 0)
		return err->code;
	if (decimals > 0 && scale == 1)
		return nd_reject(err, -EINVAL, "a fraction needs a unit, as in 1.5M");
	if (overflow || __builtin_mul_overflow(whole, scale, &total))
		return nd_reject(err, -ERANGE, "it is 16 EiB or more");
	*bytes = total + scale_fraction(fraction, decimals, scale);
	return 0;
}

int nd_size_parse(const char *text, uint64_t *bytes, struct nd_error *err)
{
	if (parse_size(text + strspn(text, BLANKS), bytes, err) < 0)
		return nd_wrap(err, "'%.60s' is not a size", text);
	return 0;
}

static bool parse_duration(const char *text, double most_seconds, uint64_t *nanoseconds)
{
	static const struct {
		const char *name;
		double nanoseconds;
	} units[] = {{"ns", 1},	       {"us", 1e3},   {"\u00b5s", 1e3}, {"\u03bcs", 1e3},
		     {"ms", 1e6},      {"s", 1e9},    {"sec", 1e9},	{"m", 60e9},
		     {"min", 60e9},    {"h", 3600e9}, {"d", 86400e9},	{"day", 86400e9},
		     {"days", 86400e9}};
	char *unit;
	double count = strtod(text, &unit);

	if (unit == text)
		return false;
	unit += strspn(unit, BLANKS);
	for (size_t i = 0; i < ND_ARRAY_SIZE(units); i++) {
		double total = count * units[i].nanoseconds;

		if ((strcmp(unit, units[i].name) == 0 || (!*unit && count == 0)) && total >= 0 &&
		    total <= most_seconds * 1e9) {
			*nanoseconds = (uint64_t)(total + 0.5);
			return true;
		}
	}
	return false;
}

int nd_duration_parse(const char *text, uint64_t *nanoseconds, struct nd_error *err)
{
	if (parse_duration(text, MAX_DURATION_SECONDS, nanoseconds) &&
	    *nanoseconds >= ND_MILLISECOND)
		return 0;
	return nd_reject(err, -EINVAL, "'%.60s' is not a time from 1ms to 24h, such as 30s", text);
}

int nd_fine_duration_parse(const char *text, uint64_t *nanoseconds, struct nd_error *err)
{
	if (parse_duration(text, MAX_DURATION_SECONDS, nanoseconds))
		return 0;
	return nd_reject(err, -EINVAL, "'%.60s' is not a time from 0 to 24h, such as 200us or 5s",
			 text);
}

int nd_long_duration_parse(const char *text, uint64_t *nanoseconds, struct nd_error *err)
{
	if (strcmp(text + strcspn(text, "m"), "m") == 0)
		return nd_reject(err, -EINVAL, "'%.60s' could be minutes or months; write min or d",
				 text);
	if (parse_duration(text, 3650.0 * MAX_DURATION_SECONDS, nanoseconds) &&
	    *nanoseconds >= ND_SECOND)
		return 0;
	return nd_reject(err, -EINVAL, "'%.60s' is not a time from 1s to 3650d, such as 30d", text);
}

struct nd_date_text nd_date_format(time_t seconds)
{
	struct nd_date_text date = {"?"};
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(date.text, sizeof(date.text), "%F %T", &local);
	return date;
}
