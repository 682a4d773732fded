/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/tracefs/event_format.h"

#include "common/clock.h"

#include <fnmatch.h>
#include <string.h>

#define USER_HZ 100

uint32_t nd_clock_tick_ns(const char *clock)
{
	if (strcmp(clock, "uptime") == 0)
		return ND_SECOND / USER_HZ;
	return fnmatch("@(local|global|perf|mono|mono_raw|boot|tai)", clock, FNM_EXTMATCH) == 0;
}
