/* SPDX-License-Identifier: GPL-2.0-only */
/* One ring's losses: what was lost, why, and between which times. Counts are made at once. A time
 * range is only known, and recorded, when the next packet comes. */
#pragma once

#include "consumerd/engine/stream.h"

struct nd_loss_tracker {
	struct nd_stream *stream;

	enum nd_cause obstacle; /* the cause of the tracer's losses before `obstacle_ends` */
	uint64_t obstacle_ends;

	uint64_t last_time;	  /* the end of the last packet */
	uint64_t recorded_events; /* discarded, as that packet said */
	uint64_t counted_events;  /* as the ring has said since */
	uint64_t unrecorded_packets[ND_CAUSE_COUNT];
};

/* Attributes to `cause` what the tracer loses up to the packet that begins at `position`. */
void nd_loss_tracker_expect(struct nd_loss_tracker *losses, enum nd_cause cause, uint64_t position,
			    uint64_t cursor);

/* That cause is over: it explains nothing beyond the packet at `position`. */
void nd_loss_tracker_stop_expecting(struct nd_loss_tracker *losses, enum nd_cause cause,
				    uint64_t position);

/* Why the tracer would have lost something at `position`. */
enum nd_cause nd_loss_tracker_cause_at(const struct nd_loss_tracker *losses, uint64_t position);

void nd_loss_tracker_miss_packets(struct nd_loss_tracker *losses, enum nd_cause cause,
				  uint64_t count);

/* `total` is the tracer's count, which the packet at `position` will tell. */
void nd_loss_tracker_count_discarded(struct nd_loss_tracker *losses, uint64_t total,
				     uint64_t position);

/* `discarded` is the tracer's count in it. */
void nd_loss_tracker_note_packet(struct nd_loss_tracker *losses, const struct nd_packet *packet,
				 uint64_t discarded);

/* No packet will follow what was missed. `position` is where the next would have been. */
void nd_loss_tracker_close(struct nd_loss_tracker *losses, uint64_t position);
