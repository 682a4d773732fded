/* SPDX-License-Identifier: GPL-2.0-only */
/* The clocks of tracefs's trace_clock. Not all of them count nanoseconds. */
#pragma once

#include <stdint.h>

/* The nanoseconds in one tick, or 0 if the name does not tell, as for x86-tsc and counter. */
uint32_t nd_clock_tick_ns(const char *clock);
