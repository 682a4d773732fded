/* SPDX-License-Identifier: GPL-2.0-only */
/* The engine's clock stands still, so its timers expire when the test says and not by chance. */
#pragma once

#include <stdint.h>

void clock_advance(uint64_t nanoseconds);
