/* SPDX-License-Identifier: GPL-2.0-only */
/* A sink that writes a stream's packets back to back into a series of files, with their indexes. */
#pragma once

#include "consumerd/sinks/file/series.h"

/* The sink borrows `series`, and calls `gone` with it as its last act. Returns NULL without
 * memory. */
struct nd_sink *nd_file_sink_new(struct nd_file_series *series, struct nd_lane *lane,
				 const struct nd_sink_request *request,
				 void (*gone)(struct nd_file_series *series));
