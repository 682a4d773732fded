/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading the configuration again, for a running engine. */
#pragma once

#include "consumerd/engine/engine.h"

/* Routes follow the file, and `settings` gets its values. Keys that cannot change are named in the
 * log. `config_path` is as for nd_plan_load. On failure nothing has changed. */
int nd_reload(struct nd_engine *engine, const char *config_path,
	      struct nd_service_settings *settings, struct nd_error *err);
