/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel events from which Perfetto makes its CPU, thread state and counter tracks. It takes
 * them only as lines of ftrace's text, within a JSON string. */
#pragma once

#include "consumerd/tools/cat/output.h"
#include "consumerd/tools/trace/event.h"

/* What an event's name makes it. Zeros for most. */
struct nd_systrace_role {
	const struct nd_systrace_kind *kind;
	bool is_marker;
};

struct nd_systrace_role nd_systrace_role_of(const char *event_name);

/* Returns false, having written nothing, for any other event. */
bool nd_put_systrace_line(struct nd_cat_output *out, struct nd_systrace_role role,
			  const struct nd_event *event, const struct nd_event_thread *thread,
			  uint64_t time);

/* What was written to trace_marker; NULL for any other event. */
const struct nd_field *nd_marker_text(struct nd_systrace_role role, const struct nd_event *event);
