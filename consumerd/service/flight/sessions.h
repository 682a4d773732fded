/* SPDX-License-Identifier: GPL-2.0-only */
/* Having the session daemon record a session into a snapshot's folder. It then asks its consumer,
 * which is this process, so the trace chunk is made through `output` here. That is how the session
 * joins the rest of the snapshot at a collector or in an archive, and how its window is known.
 *
 * Threads: any may use `output`; one at a time records. */
#pragma once

#include "consumerd/engine/trace_chunk.h"

enum {
	ND_LTTNG_DOMAIN_COUNT = 2
};

struct nd_flight_sessions {
	struct nd_output output;
	struct nd_output *inner;

	pthread_mutex_t lock; /* a leaf */
	const char *path;     /* NULL unless a session is being recorded */
	struct nd_chunk_facts facts;
	const struct nd_trace_chunk *made[ND_LTTNG_DOMAIN_COUNT];
	size_t made_count;
	struct nd_window window;
};

void nd_flight_sessions_init(struct nd_flight_sessions *sessions, struct nd_output *inner);

/* Blocks. The origin, session and id in `facts` replace the daemon's. The window has no `first` if
 * it is not known. Fails with -ENODATA if no program has been traced. */
int nd_flight_sessions_record(struct nd_flight_sessions *sessions, const char *name,
			      const char *path, const struct nd_chunk_facts *facts,
			      struct nd_window *window, struct nd_error *err);
