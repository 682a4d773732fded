/* SPDX-License-Identifier: GPL-2.0-only */
/* Where this process puts the traces of sessions that have a local output.
 *
 * Threads: the host's starts and stops it. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/engine/folder.h"

struct nd_outputs {
	struct nd_folder_maker folders;
	struct nd_engine *engine;
};

int nd_outputs_start(struct nd_outputs *outputs, struct nd_engine *engine, struct nd_error *err);

/* Every folder must have finished. Accepts all zero, and a failed start. */
void nd_outputs_stop(struct nd_outputs *outputs);
