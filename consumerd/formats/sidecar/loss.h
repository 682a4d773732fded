/* SPDX-License-Identifier: GPL-2.0-only */
/* What is missing from a stream, and why. */
#pragma once

#include "common/macros.h"

#include <stdbool.h>
#include <stdint.h>

/* Among the first six, a higher value is a deeper cause, and wins when several apply. */
enum nd_cause {
	ND_CAUSE_RING_FULL,    /* it filled before it could be drained */
	ND_CAUSE_RESERVE_FULL, /* the sink was behind by more than the reserve holds */
	ND_CAUSE_DISK_FULL,
	ND_CAUSE_IO_ERROR,
	ND_CAUSE_SPOOL_FULL,   /* the collector was behind by more than the spool holds */
	ND_CAUSE_RELAY_FAILED, /* it never reached the collector or lttng-relayd */
	ND_CAUSE_KILLED_WRITER,
	ND_CAUSE_DAMAGED_RING,
	ND_CAUSE_SWITCHED_OFF, /* somebody else stopped the tracer; nothing counts what it missed */
	ND_CAUSE_RESTART,      /* no engine was draining, or one died with it in hand */
	ND_CAUSE_COUNT,
};

/* Only `numadrain recover` gives this cause. */
#define ND_CAUSE_CRASH ND_CAUSE_COUNT

/* A gap that no journal explains. */
#define ND_CAUSE_UNKNOWN (ND_CAUSE_CRASH + 1)

/* The end of a gap that lasts as long as its stream. */
#define ND_OPEN_END UINT64_MAX

/* Saturating addition: a damaged counter can have any value, and must not wrap a total. */
static inline uint64_t nd_sum(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

/* The two counts are of different things: nobody knows how many events the packets held. */
struct nd_loss_count {
	uint64_t events;  /* discarded, as the tracer counted them */
	uint64_t packets; /* missing in whole or in part */
};

/* Of the packets in a count, those that were decoded as they were given up, and their events. */
struct nd_decoded_count {
	uint64_t packets, events;
};

struct nd_loss {
	enum nd_cause cause;
	uint64_t begin, end; /* its bounds, on the trace's clock; `end` may be ND_OPEN_END */
	struct nd_loss_count count;
	struct nd_decoded_count decoded;
};

/* "ring_full", as journals, `status` and metrics spell it. */
static inline const char *nd_cause_name(enum nd_cause cause)
{
	static const char *const names[] = {
		"ring_full",	"reserve_full",	 "disk_full",	 "io_error",	 "spool_full",
		"relay_failed", "killed_writer", "damaged_ring", "switched_off", "restart",
	};

	_Static_assert(ND_ARRAY_SIZE(names) == ND_CAUSE_COUNT, "each cause has a name");
	return names[cause];
}

static inline const char *nd_gap_cause_name(enum nd_cause cause)
{
	if (cause == ND_CAUSE_CRASH)
		return "crash";
	return cause == ND_CAUSE_UNKNOWN ? "unknown" : nd_cause_name(cause);
}

/* What happened to a ring whose writer stopped or died inside an event. */
enum nd_incident_kind {
	ND_INCIDENT_STALL,
	ND_INCIDENT_RESUMPTION, /* the writer finished after all */
	ND_INCIDENT_SALVAGE,
	ND_INCIDENT_REPAIR,
	ND_INCIDENT_LATE_COMMIT,
	ND_INCIDENT_COUNT,
};

struct nd_incident {
	enum nd_incident_kind kind;
	uint64_t begin, end;		  /* a salvaged packet's times, or else both the moment */
	uint64_t packet;		  /* a sequence number */
	uint64_t kept_bytes, aside_bytes; /* of a salvage */
};

static inline const char *nd_incident_name(enum nd_incident_kind kind)
{
	static const char *const names[ND_INCIDENT_COUNT] = {
		"stall", "resumption", "salvage", "repair", "late_commit",
	};

	return names[kind];
}
