/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/record_options.h"

#include <errno.h>
#include <string.h>

static int add_trigger(struct nd_flight_settings *flight, const char *text, struct nd_error *err)
{
	struct nd_trigger_settings *trigger = nd_flight_add_trigger(flight, err);
	char *over = strndupa(text, sizeof(*trigger));
	const char *from = strsep(&over, ","), *to = strsep(&over, ",");

	if (!trigger)
		return err->code;
	if (!over)
		return nd_reject(err, -EINVAL,
				 "expected FROM,TO,OVER, such as "
				 "sched:sched_waking.pid,sched:sched_switch.next_pid,5ms");
	if (nd_trigger_set_end(&trigger->from, from, err) < 0 ||
	    nd_trigger_set_end(&trigger->to, to, err) < 0 ||
	    nd_fine_duration_parse(over, &trigger->over, err) < 0)
		return err->code;
	return trigger->over > 0 ? 0 : nd_reject(err, -EINVAL, "its limit must be above 0");
}

static int add_filter(struct nd_flight_settings *flight, const char *text, struct nd_error *err)
{
	if (flight->trigger_count == 0)
		return nd_reject(err, -EINVAL, "it comes after the --trigger that it is for");

	struct nd_trigger_end *from = &flight->triggers[flight->trigger_count - 1].from;
	if (*from->filter)
		return nd_reject(err, -EINVAL, "a trigger has one; join them with && or ||");
	return nd_trigger_set_filter(from, text, err);
}

static int set_quota(struct nd_flight_settings *flight, const char *text, struct nd_error *err)
{
	if (nd_size_parse(text, &flight->quota, err) < 0)
		return err->code;
	if (flight->quota < ND_MIN_FLIGHT_QUOTA)
		return nd_reject(err, -ERANGE, "it is under %s",
				 nd_size_format(ND_MIN_FLIGHT_QUOTA).text);
	return 0;
}

static int wrap_option(const char *option, int result, struct nd_error *err)
{
	return result < 0 ? nd_wrap(err, "%s", option) : 0;
}

int nd_flight_option_apply(struct nd_flight_settings *flight, enum nd_flight_option option,
			   const char *text, struct nd_error *err)
{
	if (!nd_flight_is_on(flight))
		nd_flight_settings_init(flight);
	switch (option) {
	case ND_OPTION_FLIGHT:
		break;
	case ND_OPTION_BEFORE:
		return wrap_option("--before", nd_duration_parse(text, &flight->before, err), err);
	case ND_OPTION_AFTER:
		return wrap_option("--after", nd_fine_duration_parse(text, &flight->after, err),
				   err);
	case ND_OPTION_HOLD_OFF:
		return wrap_option("--hold-off",
				   nd_fine_duration_parse(text, &flight->hold_off, err), err);
	case ND_OPTION_QUOTA:
		return wrap_option("--quota", set_quota(flight, text, err), err);
	case ND_OPTION_TRIGGER:
		return wrap_option("--trigger", add_trigger(flight, text, err), err);
	case ND_OPTION_TRIGGER_FILTER:
		return wrap_option("--trigger-filter", add_filter(flight, text, err), err);
	}
	return 0;
}
