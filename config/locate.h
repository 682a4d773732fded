/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "common/error.h"

#include <limits.h>
#include <sys/types.h>

/* Chooses the configuration file of `user`: `given`, else $NUMADRAIN_CONFIG, else the usual place.
 * Returns 1 and its absolute path, or 0 if none was named and the usual place is empty. */
int nd_config_locate(const char *given, uid_t user, char path[PATH_MAX], struct nd_error *err);
