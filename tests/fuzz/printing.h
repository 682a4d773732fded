/* SPDX-License-Identifier: GPL-2.0-only */
/* Does what `numadrain cat` does with events, and checks that each is well formed. */
#pragma once

#include "consumerd/tools/trace/reading.h"

extern const struct nd_selection everything;

void check_event(const struct nd_event *event);

/* `choice` picks the format. False if the reading has not ended after that many steps. */
bool print_reading(struct nd_reading *reading, uint8_t choice, unsigned most_steps);
