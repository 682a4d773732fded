/* SPDX-License-Identifier: GPL-2.0-only */
/* One snapshot, from its firing to its folder (docs/flight-recorder.md). */
#pragma once

#include "consumerd/service/dated_folder.h"
#include "consumerd/service/flight/firing.h"
#include "consumerd/service/flight/sessions.h"
#include "consumerd/sources/ftrace/record/source.h"

enum {
	ND_MAX_LISTED_FIRINGS = 32
};

/* What all snapshots share. */
struct nd_flight_output {
	const struct nd_flight_settings *settings;
	struct nd_engine *engine;
	struct nd_ftrace *ftrace; /* may be NULL */
	struct nd_flight_sessions sessions;
	int top;
	gid_t group;
	uint64_t quota;
	unsigned folder_count;
};

/* ftrace, or one session. */
struct nd_snapshot_part {
	const char *session; /* NULL for ftrace */
	struct nd_window window;
	struct nd_error error;
};

struct nd_flight_snapshot {
	struct nd_firing firings[ND_MAX_LISTED_FIRINGS]; /* the first is its cause */
	size_t listed_count;
	uint64_t firing_count;
	uint64_t held_off; /* since the one before */

	/* Writing fills in the rest. */
	char name[ND_CHUNK_NAME_SIZE]; /* "" if it has no folder */
	struct nd_snapshot_part parts[1 + ND_MAX_FLIGHT_SESSIONS];
	size_t part_count;
};

/* Blocks. One at a time. Fails with -EDQUOT if the quota has no room for it. After another failure
 * it has all the parts that could be written. */
int nd_flight_snapshot_write(struct nd_flight_snapshot *snapshot, struct nd_flight_output *output,
			     struct nd_error *err);

/* summary.c: snapshot.json, which says why it fired and what time range is complete. */

/* The stretch in which no part misses anything. False if there is none, or if it is not known. */
bool nd_snapshot_window(const struct nd_flight_snapshot *snapshot, struct nd_window *window);

/* JSON, which the caller frees; NULL without memory. */
char *nd_snapshot_summary(const struct nd_flight_snapshot *snapshot,
			  const struct nd_flight_settings *settings);
