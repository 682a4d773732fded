/* SPDX-License-Identifier: GPL-2.0-only */
/* From the paths and URLs that a user names to cursors. */
#pragma once

#include "consumerd/tools/trace/reading.h"

bool nd_input_is_url(const char *input);

/* Adds the selected streams of all the traces in or under `inputs` to the reading's merge. */
void nd_inputs_open(struct nd_reading *reading, char *const *inputs, size_t count);
