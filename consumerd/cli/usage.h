/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "common/error.h"

/* Describes the fault for which getopt_long returned `option`, ':' or '?'. Its string of short
 * options must start with ':'. Returns -EINVAL. */
int nd_usage_reject_option(struct nd_error *err, int option, char **argv);

/* Logs `err` with a pointer to the command's help. Returns ND_EXIT_USAGE. */
int nd_usage_fail(const char *command, const struct nd_error *err);
