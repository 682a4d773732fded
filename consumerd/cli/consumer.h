/* SPDX-License-Identifier: GPL-2.0-only */
/* The command line of lttng-consumerd. */
#pragma once

#include <stdbool.h>

/* True if these arguments are a session daemon's, not a command's. */
bool nd_is_consumer_call(int argc, char **argv);

/* Returns the exit status. */
int nd_consumer_main(int argc, char **argv);
