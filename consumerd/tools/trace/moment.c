/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/moment.h"

#include "common/clock.h"
#include "common/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
	HOUR = 3600,
	YEAR = 365 * 24 * HOUR
};

bool nd_time_is_date(uint64_t nanoseconds)
{
	return nanoseconds / ND_SECOND > UINT64_C(25) * YEAR;
}

/* By digits, as a double cannot hold a date to the nanosecond. */
static const char *parse_fraction(const char *text, uint64_t *billionths)
{
	if (*text == '.')
		for (uint64_t unit = ND_SECOND / 10; isdigit((unsigned char)*++text) && unit;
		     unit /= 10)
			*billionths += (*text - '0') * unit;
	return text;
}

static const char *parse_clock(const char *text, struct tm *parts, uint64_t *billionths)
{
	const char *rest = strptime(text, "%T", parts);

	return rest ? parse_fraction(rest, billionths) : strptime(text, "%R", parts);
}

/* A zone's name means something only if it is ours. It settles an hour that comes twice. */
static time_t time_in_zone(struct tm parts, const char *zone)
{
	struct tm offset = {0};
	const char *rest = strptime(strcmp(zone, "UTC") == 0 ? "Z" : zone, "%z", &offset);

	if (rest && !*rest)
		return timegm(&parts) - offset.tm_gmtoff;
	tzset();
	parts.tm_isdst = !*zone ? -1 : strcmp(zone, tzname[0]) != 0;
	return parts.tm_isdst == 1 && strcmp(zone, tzname[1]) != 0 ? -1 : mktime(&parts);
}

static bool parse_date(struct nd_moment *moment, const char *text)
{
	struct tm parts = {0};
	const char *rest = strptime(text, "%F", &parts);

	if (rest && (*rest == ' ' || *rest == 'T'))
		rest = parse_clock(rest + 1, &parts, &moment->billionths);

	struct tm valid = parts;
	if (!rest || timegm(&valid) < 0 || valid.tm_mday != parts.tm_mday)
		return false;

	const time_t seconds = time_in_zone(parts, rest + strspn(rest, " "));
	moment->form = ND_MOMENT_DATE;
	moment->whole = seconds;
	return seconds >= 0;
}

static bool parse(struct nd_moment *moment, const char *text)
{
	struct tm parts = {0};
	struct nd_error ignored; /* the caller lists all forms */
	char *end;

	if (*text == '+' && isalpha((unsigned char)text[strlen(text) - 1])) {
		moment->form = ND_MOMENT_OFFSET;
		return nd_fine_duration_parse(text + 1, &moment->billionths, &ignored) == 0;
	}
	if (strchr(text, '-'))
		return parse_date(moment, text);
	if (strchr(text, ':')) {
		const char *rest = parse_clock(text, &parts, &moment->billionths);

		moment->form = ND_MOMENT_TIME_OF_DAY;
		moment->whole = parts.tm_hour * HOUR + parts.tm_min * 60 + parts.tm_sec;
		return rest && !*rest;
	}
	moment->form = *text == '+' ? ND_MOMENT_OFFSET : ND_MOMENT_NUMBER;
	text += *text == '+';
	moment->whole = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && !*parse_fraction(end, &moment->billionths) &&
	       moment->whole <= INT64_MAX;
}

int nd_moment_parse(struct nd_moment *moment, const char *text, struct nd_error *err)
{
	*moment = (struct nd_moment){0};
	if (parse(moment, text))
		return 0;
	return nd_reject(err, -EINVAL,
			 "it takes seconds with up to nine decimals, +1.5s, 14:03:07.5, or "
			 "2027-01-31 14:03:07 with the local zone, UTC or +0100 if any; not '%s'",
			 text);
}

/* A trace can run past midnight, and people round down the time when it began. */
static uint64_t next_time_of_day(uint64_t since_midnight, time_t first)
{
	struct tm day;

	localtime_r(&first, &day);
	for (;; day.tm_mday++) {
		struct tm parts = day;

		parts.tm_hour = (int)(since_midnight / HOUR);
		parts.tm_min = (int)(since_midnight / 60 % 60);
		parts.tm_sec = (int)(since_midnight % 60);
		parts.tm_isdst = -1;

		const time_t time = mktime(&parts);
		if (time >= first - HOUR)
			return time;
	}
}

int nd_moment_nanoseconds(const struct nd_moment *moment, uint64_t first, uint64_t *time,
			  struct nd_error *err)
{
	uint64_t seconds = moment->whole;

	if (moment->form >= ND_MOMENT_TIME_OF_DAY && first > 0 && !nd_time_is_date(first))
		return nd_reject(err, -EINVAL,
				 "this trace's times have no date; give seconds, or such as +1.5s");
	if (moment->form == ND_MOMENT_TIME_OF_DAY)
		seconds = next_time_of_day(seconds, (time_t)(first / ND_SECOND));
	*time = MIN(seconds, INT64_MAX / ND_SECOND + 1) * ND_SECOND + moment->billionths;
	if (moment->form == ND_MOMENT_OFFSET)
		*time = MIN(*time, UINT64_MAX - first) + first;
	return 0;
}
