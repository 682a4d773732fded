/* SPDX-License-Identifier: GPL-2.0-only */
/* A tracefs instance that records one event, and its reader. The calls block. */
#pragma once

#include "consumerd/sources/ftrace/instance/instance.h"
#include "consumerd/sources/ftrace/trigger/field.h"

#include <poll.h>

struct nd_probe {
	struct nd_ftrace_instance instance;
	struct nd_event_field key;
	int *pipes;	       /* by CPU */
	struct pollfd *polled; /* the same, less CPUs that have no ring; then one for the caller */
	uint8_t *page;
	struct nd_trigger_end event;
	char *settings; /* as they were at the start */
};

/* `record` is NULL where events were lost. */
typedef void nd_probe_visitor(void *context, const struct nd_probe *probe, unsigned cpu,
			      uint64_t time, const uint8_t *record);

/* Returns once it is recording. Deinit after a failure too. */
int nd_probe_init(struct nd_probe *probe, const struct nd_plan *plan, const char *name,
		  const struct nd_trigger_end *event, uint64_t buffer, struct nd_error *err);

/* Accepts a zeroed probe, and leaves it zeroed. */
void nd_probe_deinit(struct nd_probe *probe);

/* False if somebody has switched it off or changed it, as `trace-cmd reset -a` does. */
bool nd_probe_is_intact(const struct nd_probe *probe);

/* Visits all that was recorded by `time`, and maybe more, one CPU after another. */
void nd_probe_read(struct nd_probe *probe, uint64_t time, nd_probe_visitor *visit, void *context);
