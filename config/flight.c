/* SPDX-License-Identifier: GPL-2.0-only */
#include "config/flight.h"

#include "common/clock.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_BEFORE (10 * ND_SECOND)
#define DEFAULT_AFTER ND_SECOND
#define SAME_AS_BEFORE UINT64_MAX

#define NAME "[A-Za-z0-9_-]"

void nd_flight_settings_init(struct nd_flight_settings *settings)
{
	memset(settings, 0, sizeof(*settings));
	settings->before = DEFAULT_BEFORE;
	settings->after = DEFAULT_AFTER;
	settings->hold_off = SAME_AS_BEFORE;
}

struct nd_trigger_settings *nd_flight_add_trigger(struct nd_flight_settings *settings,
						  struct nd_error *err)
{
	if (settings->trigger_count < ND_MAX_TRIGGERS)
		return &settings->triggers[settings->trigger_count++];
	nd_reject(err, -E2BIG, "there are more than %d triggers", ND_MAX_TRIGGERS);
	return NULL;
}

int nd_trigger_set_end(struct nd_trigger_end *end, const char *text, struct nd_error *err)
{
	char more;

	if (sscanf(text, " %63" NAME "%*1[:/.]%127" NAME ".%63" NAME " %c", end->system, end->event,
		   end->key, &more) != 3)
		return nd_reject(
			err, -EINVAL,
			"'%.100s' is not SYSTEM:EVENT.FIELD, such as sched:sched_waking.pid", text);
	return 0;
}

int nd_trigger_set_filter(struct nd_trigger_end *end, const char *text, struct nd_error *err)
{
	if (strlen(text) >= sizeof(end->filter))
		return nd_reject(err, -E2BIG, "the filter is over %zu bytes",
				 sizeof(end->filter) - 1);
	for (size_t i = 0; text[i]; i++) /* the kernel takes one line */
		end->filter[i] = (char)(text[i] == '\n' ? ' ' : text[i]);
	if (!end->filter[strspn(end->filter, " \t")])
		return nd_reject(err, -EINVAL, "the filter is empty");
	return 0;
}

static int record_event(struct nd_ftrace_settings *ftrace, const struct nd_trigger_end *end,
			struct nd_error *err)
{
	char name[sizeof(end->system) + sizeof(end->event)];

	snprintf(name, sizeof(name), "%s:%s", end->system, end->event);
	return nd_ftrace_add_events(ftrace, name, err);
}

int nd_flight_settings_complete(struct nd_flight_settings *settings,
				struct nd_ftrace_settings *ftrace, struct nd_error *err)
{
	if (settings->hold_off == SAME_AS_BEFORE)
		settings->hold_off = settings->before;
	if (settings->trigger_count > 0 && ftrace->buffer == 0)
		nd_ftrace_settings_init(ftrace);
	for (size_t i = 0; i < settings->trigger_count; i++)
		if (record_event(ftrace, &settings->triggers[i].from, err) < 0 ||
		    record_event(ftrace, &settings->triggers[i].to, err) < 0)
			return err->code;
	if (*settings->output && *ftrace->events &&
	    strcmp(ftrace->clock, ND_FTRACE_DEFAULT_CLOCK) != 0)
		return nd_reject(err, -EINVAL,
				 "snapshots are timed by the clock mono, so ftrace cannot use '%s'",
				 ftrace->clock);
	return 0;
}

/* memcmp is enough: the padding is zeroed, and so is the rest of each string's array. */
bool nd_flight_settings_equal(const struct nd_flight_settings *a,
			      const struct nd_flight_settings *b)
{
	return memcmp((const char *)a, (const char *)b, sizeof(*a)) == 0;
}
