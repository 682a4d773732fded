/* SPDX-License-Identifier: GPL-2.0-only */
/* LTTng traces on disk as cursors: one for each selected stream. Folders with one UUID, which are
 * chunks or snapshots, make one trace, so that a packet in two of them is read once and a gap
 * between them is seen. libbabeltrace2 has a trace open only while one of its cursors is under way.
 */
#pragma once

#include "consumerd/tools/trace/clocks.h"
#include "consumerd/tools/trace/reading.h"

/* Also teaches `clocks` what the traces know. */
void nd_lttng_traces_open(struct nd_reading *reading, char *const *folders, size_t count,
			  struct nd_clocks *clocks);
