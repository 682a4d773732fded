/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/clocks.h"

#include "common/clock.h"
#include "common/log.h"

#include <string.h>

/* Each trace measures the offset anew, so they differ a little even on a steady clock. */
#define TOLERANCE ((int64_t)ND_MILLISECOND)

static struct nd_host_clock *find(const struct nd_clocks *clocks, const char *host)
{
	for (ND_EACH(clock, &clocks->hosts))
		if (strcmp(clock->host, host) == 0)
			return clock;
	return NULL;
}

void nd_clocks_learn(struct nd_clocks *clocks, const char *host, int64_t offset)
{
	struct nd_host_clock *known = find(clocks, host);

	if (!known)
		*nd_list_add(&clocks->hosts) = (struct nd_host_clock){host, offset, false};
	else if (MAX(known->offset, offset) - MIN(known->offset, offset) > TOLERANCE)
		known->conflicting = true;
}

int64_t nd_clocks_offset(const struct nd_clocks *clocks, const char *path, const char *host,
			 const char *ftrace_clock)
{
	const struct nd_host_clock *clock =
		!*host && clocks->hosts.count == 1 ? clocks->hosts.items : find(clocks, host);

	if (!clocks->has_dates)
		return 0;
	if (strcmp(ftrace_clock, "mono") != 0) {
		nd_log_warning(
			"%s: its clock is '%s', so its times cannot be compared with LTTng's; record with the clock 'mono'",
			path, ftrace_clock);
		return 0;
	}
	if (!clock) {
		nd_log_warning(
			"%s: no LTTng trace on disk dates the monotonic clock of its host, '%s', so its times count from boot",
			path, host);
		return 0;
	}
	if (clock->conflicting)
		nd_log_warning(
			"%s: its host restarted or had its clock set between the LTTng traces; it is dated by the first of them",
			path);
	return clock->offset;
}

void nd_clocks_deinit(struct nd_clocks *clocks)
{
	free(clocks->hosts.items);
}
