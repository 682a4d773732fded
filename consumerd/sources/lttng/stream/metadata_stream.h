/* SPDX-License-Identifier: GPL-2.0-only */
/* A trace's metadata stream. Every chunk and snapshot gets the whole text. The rules of
 * lttng_stream.h apply. */
#pragma once

#include "consumerd/sources/lttng/stream/live.h"

/* Where the text comes from: CTF metadata packets, or from LTTng 2.14 pieces of plain text. For
 * the drain thread alone. */
struct nd_metadata_feed {
	const struct nd_metadata_feed_ops *ops;
	size_t packet_size; /* at most */
	int wait_fd;	    /* signals edges: new text, and the end */
	struct nd_feed_position {
		uint64_t offset; /* 0 until some of the text has been read */
		uint64_t version;
	} position;
	bool torn; /* the last packet is known to end inside a declaration */
};

struct nd_metadata_feed_ops {
	/* Puts the next packet in `buffer` and returns its size, or 0. Sets `restarts` if the text
	 * was generated anew and begins again with this packet. */
	ssize_t (*next)(struct nd_metadata_feed *feed, uint8_t *buffer, bool *restarts,
			struct nd_error *err);

	void (*rewind)(struct nd_metadata_feed *feed);
	void (*free)(struct nd_metadata_feed *feed); /* any thread */
};

/* Takes `feed`, on failure too. */
int nd_metadata_stream_new(struct nd_lttng_stream **stream,
			   const struct nd_lttng_stream_place *place, struct nd_metadata_feed *feed,
			   struct nd_error *err);

/* Posts `waiter` once all the text that the feed has now is stored, or never will be. */
void nd_metadata_stream_wake_when_stored(struct nd_lttng_stream *stream, struct nd_waiter *waiter);
