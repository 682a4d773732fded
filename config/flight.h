/* SPDX-License-Identifier: GPL-2.0-only */
/* The flight recorder's settings, as a plain value. The `flight_recorder` key and `record` both
 * fill it in. */
#pragma once

#include "config/ftrace.h"

#include <sys/un.h>

#define ND_MIN_FLIGHT_QUOTA ND_MIB
#define ND_MIN_FLIGHT_RESERVE ND_MIB

enum {
	ND_MAX_TRIGGERS = 8,
	ND_MAX_FLIGHT_SESSIONS = 16,
	ND_SESSION_NAME_SIZE = 200, /* sessiond adds a date, to name a folder */
};

struct nd_trigger_end {
	char system[64], event[128];
	char key[64]; /* a field of the event */
	char filter[512];
};

/* Fires when a `to` event comes more than `over` after the `from` event that had the same key. */
struct nd_trigger_settings {
	struct nd_trigger_end from, to;
	uint64_t over;
	enum nd_pairing {
		ND_PAIRING_AUTO,
		ND_PAIRING_KERNEL,
		ND_PAIRING_NUMADRAIN,
	} pairing;
};

struct nd_flight_settings {
	uint64_t before; /* 0 if there is no flight recorder */
	uint64_t after, hold_off;

	char output[PATH_MAX]; /* absolute; "" if nothing can fire */
	uint64_t quota;	       /* 0 for the default */
	enum nd_when_full {
		ND_WHEN_FULL_REFUSE,
		ND_WHEN_FULL_DELETE_OLDEST,
	} when_full;

	char socket[sizeof((struct sockaddr_un){0}.sun_path)]; /* "" for the usual place */
	char group[64];
	char sessions[ND_MAX_FLIGHT_SESSIONS][ND_SESSION_NAME_SIZE];
	size_t session_count;
	struct nd_trigger_settings triggers[ND_MAX_TRIGGERS];
	size_t trigger_count;
};

static inline bool nd_flight_is_on(const struct nd_flight_settings *settings)
{
	return settings->before > 0;
}

/* Turns it on, with the defaults. */
void nd_flight_settings_init(struct nd_flight_settings *settings);

/* NULL if there are too many. */
struct nd_trigger_settings *nd_flight_add_trigger(struct nd_flight_settings *settings,
						  struct nd_error *err);

/* Reads "SYSTEM:EVENT.FIELD". */
int nd_trigger_set_end(struct nd_trigger_end *end, const char *text, struct nd_error *err);
int nd_trigger_set_filter(struct nd_trigger_end *end, const char *text, struct nd_error *err);

/* Derives the defaults that depend on other settings, and adds the triggers' events to `ftrace`. */
int nd_flight_settings_complete(struct nd_flight_settings *settings,
				struct nd_ftrace_settings *ftrace, struct nd_error *err);

bool nd_flight_settings_equal(const struct nd_flight_settings *a,
			      const struct nd_flight_settings *b);
