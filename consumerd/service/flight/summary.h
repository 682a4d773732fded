/* SPDX-License-Identifier: GPL-2.0-only */
/* What a snapshot says of itself: why it fired, and when it is complete. */
#pragma once

#include "consumerd/service/flight/snapshot.h"

/* The stretch in which no part misses anything. False if there is none, or if it is not known. */
bool nd_snapshot_window(const struct nd_flight_snapshot *snapshot, struct nd_window *window);

/* JSON, which the caller frees; NULL without memory. */
char *nd_snapshot_summary(const struct nd_flight_snapshot *snapshot,
			  const struct nd_flight_settings *settings);
