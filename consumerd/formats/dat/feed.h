/* SPDX-License-Identifier: GPL-2.0-only */
/* What the service sends to `cat --follow`. Both ends are on one machine.
 *
 * The request and the reply travel on the control socket. The request is followed by the feed: a
 * SOCK_SEQPACKET socket, as large as the follower's privileges allow, to which each drain thread
 * sends without waiting. A reply of code 0 is followed by a trace.dat without pages, and by the
 * kernel's saved_cmdlines. */
#pragma once

#include "common/error.h"
#include "common/units.h"

#define ND_FEED_VERSION 1

/* Of one message, unless a single page is larger. */
#define ND_FEED_MAX_PAGE_BYTES (64 * ND_KIB)

struct nd_feed_request {
	uint64_t version;
	uint64_t period; /* between watermarks, in nanoseconds */
};

struct nd_feed_reply {
	struct nd_error error;
	uint32_t sender_count, page_size;
	uint64_t start; /* on the trace's clock */
};

enum nd_feed_kind {
	/* Each page is cut to its length, rounded up to 8. Their loss flags are to be ignored. */
	ND_FEED_PAGES = 1,
	ND_FEED_GAP,	   /* from `begin` to `end` */
	ND_FEED_WATERMARK, /* the sender has sent all that was in its rings at `end` */
	ND_FEED_END,	   /* it has sent all that there will be */
};

struct nd_feed_message {
	uint32_t kind;
	uint32_t source; /* the CPU; for the last two kinds, the sender's number */
	uint64_t begin, end;
	uint64_t lost;	 /* events that the kernel dropped; UINT64_MAX if nothing counted them */
	uint64_t missed; /* those for which the feed had no room */
};
