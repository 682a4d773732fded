/* SPDX-License-Identifier: GPL-2.0-only */
/* Lets viewers see a live stream's packets once the metadata for them is stored.
 *
 * Metadata that is fetched after a packet was closed describes it. So a request goes from the
 * stream's drain thread to control, the requester and the metadata stream. When it returns, the
 * packets taken before it was sent are announced to viewers. Packets themselves never wait for it.
 *
 * Threads: the calls are for the stream's drain thread. */
#pragma once

#include "consumerd/sources/lttng/stream/lttng_stream.h"

/* A task that waits in a list, and is then posted to `home`. */
struct nd_waiter {
	struct nd_task task;
	struct nd_loop *home;
	struct cds_list_head link;
};

/* Empties the list. */
void nd_waiters_wake(struct cds_list_head *waiters);

/* Zeroed but for `stream` before first use. */
struct nd_live {
	struct nd_lttng_stream *stream;
	uint64_t taken, requested_for;
	struct nd_waiter request;
	bool in_flight, stream_finished;
};

void nd_live_note_packet(struct nd_live *live);

/* In place of nd_lttng_stream_finished: the stream must outlast the request. */
void nd_live_finish_stream(struct nd_live *live);
