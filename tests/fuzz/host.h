/* SPDX-License-Identifier: GPL-2.0-only */
/* An engine, for the targets whose parser lives in one. */
#pragma once

#include "consumerd/engine/engine.h"

extern struct fuzz_host {
	struct nd_plan *plan;
	struct nd_loop *loop;
	struct nd_engine *engine;
} host;

/* Call it once, in the scratch folder. It stops at exit. */
void host_start(const char *config);
