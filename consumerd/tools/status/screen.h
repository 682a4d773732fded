/* SPDX-License-Identifier: GPL-2.0-only */
/* The terminal of `status --watch`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether standard output is a terminal that can be drawn on. If so, keys are taken singly from
 * then until the process ends. */
bool nd_screen_open(void);

/* Draws over the last frame. It folds long lines, and cuts off what would make the screen scroll.
 */
void nd_screen_draw(const char *text);

/* Returns false, at once, for `q`. */
bool nd_screen_wait(uint64_t nanoseconds);
