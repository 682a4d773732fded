/* SPDX-License-Identifier: GPL-2.0-only */
/* Finishing an ftrace chunk once nothing writes to it: each disk's file of regions becomes a
 * trace.dat, named or linked in the chunk's folder. It blocks. */
#pragma once

#include "consumerd/sinks/file/dat_work.h"

/* Returns the number of files; 0 if it was finished already, or had none. Safe to interrupt and to
 * repeat. After a failure, the files that could be finished are, and nothing is deleted. */
int nd_dat_folder_finish(int folder, struct nd_error *err);

/* The same for a chunk that its writer left behind. A CPU that has no ending gets one that says
 * "cut". */
int nd_dat_work_recover(struct nd_dat_work *chunk, struct nd_error *err);

/* What nd_dat_work_recover would return, as far as can be told without changing anything. */
int nd_dat_work_check(const struct nd_dat_work *chunk, struct nd_error *err);
