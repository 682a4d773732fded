/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/sinks/file/dat_work.h"

/* Copies the pages of an unfinished chunk to a trace.dat in its work folder, and changes nothing
 * else. Returns 1, or 0 if the copy there is up to date or there are no pages. */
int nd_copy_open_recording(const struct nd_dat_work *work, bool dry_run, struct nd_error *err);
