/* SPDX-License-Identifier: GPL-2.0-only */
/* A run of bytes on its way from a source to a sink. The bytes stay where the source has them, and
 * stay unchanged, until the sink calls nd_packet_done. */
#pragma once

#include "consumerd/engine/lane.h"

/* What an index says of a packet. */
struct nd_packet_facts {
	uint64_t content_bits;
	uint64_t begin, end; /* trace clock */
	uint64_t discarded;  /* events, since the stream began */
	uint64_t stream_class, instance;
	uint64_t sequence;
};

struct nd_packet {
	/* Filled in by the source. */
	const uint8_t *data; /* on a page boundary */
	size_t size;	     /* whole pages */
	struct nd_packet_facts facts;
	bool restarts;	   /* replaces all that the sink has stored */
	uint64_t position; /* for the source's own use */
	void *copy;	   /* likewise */

	/* The stream's. */
	struct nd_stream *stream;
	bool roomy; /* the source has room to spare, so it is in no hurry to have this back */
	bool done, stored;

	/* The sink's, while it has the packet. */
	struct nd_sink *sink;
	struct cds_list_head link;
	struct nd_write write;
	unsigned joined; /* packets that this one's write covers, itself included */
	bool write_ended;
};

/* For sinks, in any order. The source counts a packet that was not `stored` as lost. */
void nd_packet_done(struct nd_packet *packet, bool stored);
