/* SPDX-License-Identifier: GPL-2.0-only */
/* A sink that writes a stream's packets back to back into a series of files, with their indexes and
 * a journal. */
#pragma once

#include "consumerd/engine/placement/routes.h"
#include "consumerd/sinks/file/series.h"

struct nd_file_place {
	struct nd_disk_queue *disk_queue;
	dev_t device;

	/* For moving to another disk. `routes` is NULL for a stream that never does. */
	struct nd_routes *routes;
	unsigned routes_generation; /* from before the disk was chosen */
	struct nd_drain *drain;
	unsigned cpu, disk_shift;

	/* After each packet that is stored; may be NULL. */
	void (*grew)(struct nd_file_series *series);

	/* Called just before the sink is freed. */
	void (*gone)(struct nd_file_series *series);
};

/* The sink borrows `series`, and may add siblings to it. Returns NULL without memory. */
struct nd_sink *nd_file_sink_new(struct nd_file_series *series, const struct nd_file_place *place,
				 const struct nd_sink_request *request);

/* The id of its series' slot, as the next engine will find it; 0 until the chunk sets it. */
uint64_t *nd_file_sink_series_id(struct nd_sink *sink);

/* The drain's disk queue for a stream of `home` whose files go to `disk`. */
int nd_file_disk_queue(struct nd_drain *drain, const struct nd_file_home *home,
		       const struct nd_disk_choice *disk, struct nd_disk_queue **disk_queue,
		       struct nd_error *err);
