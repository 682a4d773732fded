/* SPDX-License-Identifier: GPL-2.0-only */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER emit

#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/workload/tracepoints.h"

#if !defined(EMIT_TRACEPOINTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define EMIT_TRACEPOINTS_H

#include <lttng/tracepoint.h>
#include <stdint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(emit, numbered,
	LTTNG_UST_TP_ARGS(uint32_t, tag, uint32_t, thread, uint64_t, number,
			  const char *, filler, uint32_t, filler_size),
	LTTNG_UST_TP_FIELDS(
		lttng_ust_field_integer(uint32_t, tag, tag)
		lttng_ust_field_integer(uint32_t, thread, thread)
		lttng_ust_field_integer(uint64_t, number, number)
		lttng_ust_field_sequence_text(char, filler, filler, uint32_t, filler_size)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
