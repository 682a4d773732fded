/* SPDX-License-Identifier: GPL-2.0-only */
/* The running programs that `record -p` is about. */
#pragma once

#include "consumerd/tools/record/options.h"

/* Fails for one that does not exist, or if user events are wanted and none can have any. */
int nd_targets_check(const struct nd_record_options *options, struct nd_error *err);

/* Gives those that use LTTng-UST a moment to find the session daemon, and warns of any that do not.
 * Call it before starting the session: LTTng 2.16 lists a program that it is still setting up, but
 * a start returns only once each known program is recording. */
void nd_targets_await(const struct nd_record_options *options);

bool nd_targets_have_exited(const struct nd_record_options *options);
