/* SPDX-License-Identifier: GPL-2.0-only */
/* Detects and reports a stalled ring, and repairs it once no writer can be in the packet.
 *
 * A stalled ring signals nothing, so the watch polls its counters twice a second while the ring is
 * active. Polling stops on an idle ring until nd_stall_watch_poll or new activity, unless the ring
 * has ever been repaired.
 *
 * Threads: the stream's drain thread. On a ring that cannot stall, every call does nothing. */
#pragma once

#include "consumerd/sources/lttng/stall/salvage.h"
#include "consumerd/sources/lttng/stream/ring_reader.h"

#define ND_NO_POSITION UINT64_MAX

/* A sum over unfinished packets, which any commit to one of them changes. */
struct nd_commit_tally {
	uint64_t packets, bytes;
};

/* The state of the oldest packet that a writer may be in. A packet is *vacated* once no writer can
 * be in it; those before `vacated_end` are, and await repair. */
enum nd_watch_state {
	ND_WATCH_OFF, /* before its start, after its end, or on a ring that cannot stall */
	ND_WATCH_CLEAR,
	ND_WATCH_SUSPECTING, /* `suspect` is unfinished */
	ND_WATCH_CHECKING,   /* and `check` looks for its writers */
};

struct nd_stall_watch {
	struct nd_lttng_stream *stream;
	struct nd_ring_reader *reader;
	struct nd_salvages salvages;
	enum nd_watch_state state;
	bool repairs;

	struct nd_timer timer;
	struct nd_watch signals; /* of a snapshot session's ring, while not polling */
	uint64_t produced;	 /* at the last look */

	struct nd_unfinished suspect;
	uint64_t suspected_at;

	struct nd_writer_check *check;
	uint64_t check_end;		  /* it is about the packets before this */
	uint64_t vacated_end, vacated_at; /* no writer is in those before this, since then */
	struct nd_commit_tally vacated;	  /* of those then, less the ones repaired since */
	bool repair_postponed, has_repaired;
	uint64_t fixup_delay;

	uint64_t announced_end, late_commit_reported; /* positions */
	uint64_t stalled, stalled_since; /* the oldest announced one that is unfinished */
	bool obstacle_reported;
};

void nd_stall_watch_init(struct nd_stall_watch *watch, struct nd_lttng_stream *stream,
			 struct nd_ring_reader *reader);
void nd_stall_watch_start(struct nd_stall_watch *watch);
void nd_stall_watch_end(struct nd_stall_watch *watch);

/* Checks the ring now. */
void nd_stall_watch_poll(struct nd_stall_watch *watch);

/* For a ring with `owner_ops`. */
void nd_stall_watch_note_exit(struct nd_stall_watch *watch, uint32_t writer);

/* Schedules a check. */
void nd_stall_watch_note_activity(struct nd_stall_watch *watch);

/* The reader has taken that packet. Cheap enough for each. */
void nd_stall_watch_note_packet(struct nd_stall_watch *watch, uint64_t position);

/* The reader has taken every closed packet. */
void nd_stall_watch_note_caught_up(struct nd_stall_watch *watch);

/* True if waiting for that packet's writers is of no use. */
bool nd_stall_watch_is_vacated(const struct nd_stall_watch *watch, uint64_t position);

/* True while it is too early to say why the ring loses events. */
bool nd_stall_watch_is_undecided(const struct nd_stall_watch *watch);

void nd_stall_watch_describe(const struct nd_stall_watch *watch, struct nd_stall_status *status);
