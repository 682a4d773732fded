/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/flight/firing.h"

#include "common/clock.h"

#include <inttypes.h>

struct nd_firing_text nd_firing_describe(const struct nd_firing *firing)
{
	static const char *const actions[] = {
		[ND_FIRED_BY_COMMAND] = "ran `numadrain snapshot`",
		[ND_FIRED_BY_SIGNAL] = "sent SIGUSR1",
		[ND_FIRED_BY_CALL] = "fired",
	};
	const struct nd_trigger_settings *trigger = firing->trigger;
	struct nd_firing_text result;

	if (firing->cause == ND_FIRED_BY_LATENCY)
		snprintf(result.text, sizeof(result.text),
			 "%.3f ms from %s to %s, for %s %" PRId64 " on CPU %u",
			 (double)firing->pair.delay / ND_MILLISECOND, trigger->from.event,
			 trigger->to.event, trigger->from.key, firing->pair.key, firing->pair.cpu);
	else
		snprintf(result.text, sizeof(result.text), "process %d %s%s%s", firing->pid,
			 actions[firing->cause], *firing->reason ? ": " : "", firing->reason);
	return result;
}

uint64_t nd_wall_clock_offset(void)
{
	uint64_t wall = nd_clock_time(CLOCK_REALTIME);

	return wall - nd_now();
}
