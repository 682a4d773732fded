/* SPDX-License-Identifier: GPL-2.0-only */
/* The few facts that a report needs from a trace's CTF metadata. */
#pragma once

#include "common/error.h"
#include "consumerd/formats/ctf/layout.h"

#include <stdbool.h>
#include <stdint.h>

/* Texts are printable, and empty if unknown. */
struct nd_trace_metadata {
	char uuid[40];
	char host[1024], session[1024], created[32];
	char owner[128]; /* "uid 1000", "nginx[812]"; empty for the kernel */
	bool is_ctf_2, kernel, per_process;
	bool ftrace; /* then all else but the host is empty, and times are the trace's own */
	bool narrow_counter; /* a 32-bit tracer's count of discarded events */

	uint64_t frequency; /* of the clock; 0 if unknown */
	int64_t offset_seconds, offset_cycles;
	bool monotonic; /* it counts the nanoseconds of CLOCK_MONOTONIC */

	struct nd_ctf_layout layout;
};

/* After a failure, `metadata` has what could be read. -EPROTONOSUPPORT means that the packets
 * cannot be read. A trace that has no clock by design is no failure. */
int nd_trace_metadata_read(struct nd_trace_metadata *metadata, const char *path,
			   struct nd_error *err);

/* Nanoseconds since 1970, from 0 to INT64_MAX. */
uint64_t nd_trace_time(const struct nd_trace_metadata *metadata, uint64_t cycles);
