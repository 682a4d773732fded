/* SPDX-License-Identifier: GPL-2.0-only */
/* Warns of missing events that no gap in the trace shows: those after a crash, those still being
 * written, and those from times when another program had switched ftrace off. */
#pragma once

#include "consumerd/tools/trace/clocks.h"
#include "consumerd/tools/trace/reading.h"

/* Adds notes about the selected streams. `scale` turns the folder's times into the printed ones.
 * `stored_until` stands in if no stream has a time; it may be 0. Returns whether the folder is
 * being written. */
bool nd_note_ending(struct nd_reading *reading, const char *folder,
		    const struct nd_timescale *scale, uint64_t stored_until);
