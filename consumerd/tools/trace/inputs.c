/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/inputs.h"

#include "common/log.h"
#include "consumerd/tools/trace/clocks.h"
#include "consumerd/tools/trace/find.h"
#include "consumerd/tools/trace/ftrace/recording.h"
#include "consumerd/tools/trace/lttng/ports.h"
#include "consumerd/tools/trace/lttng/trace.h"

#include <string.h>

bool nd_input_is_url(const char *input)
{
	return strncmp(input, "net://", strlen("net://")) == 0 ||
	       strncmp(input, "net4://", strlen("net4://")) == 0;
}

void nd_inputs_open(struct nd_reading *reading, char *const *inputs, size_t count)
{
	struct nd_found found = {0};
	struct nd_clocks clocks = {0};

	for (size_t i = 0; i < count; i++) {
		if (nd_input_is_url(inputs[i])) {
			nd_live_open(reading, inputs[i]);
			clocks.has_dates = true;
		} else {
			nd_find_traces(&found, reading, inputs[i]);
		}
	}
	/* First, as they date the recordings. */
	nd_lttng_traces_open(reading, found.folders.items, found.folders.count, &clocks);
	for (ND_EACH(path, &found.recordings))
		nd_recording_open(reading, *path, &clocks);
	if (reading->has_ticks && reading->has_nanoseconds)
		nd_log_warning(
			"some times are ticks and others are seconds, so the order between the two means nothing");
	nd_clocks_deinit(&clocks);
	nd_found_deinit(&found);
}
