/* SPDX-License-Identifier: GPL-2.0-only */
/* One buffer on its way to a sink. The stream takes packets from its source, holds up to `depth` of
 * them, and gives them back in the order it took them: once they are stored, or once they have been
 * parked in the node's reserve because the sink is behind.
 *
 * Threads: any thread builds it; after that only its drain thread touches it, so it has no lock.
 * Lifetime: until `finished`, which follows the last completion that points at it. */
#pragma once

#include "common/clock.h"
#include "consumerd/engine/history.h"
#include "consumerd/engine/inherited.h"
#include "consumerd/engine/sink.h"
#include "consumerd/engine/status.h"

/* How long somebody who waits for the end of a stream lets its sinks fail. */
#define ND_GIVE_UP_TIMEOUT (10 * ND_SECOND)

struct nd_stream;

enum nd_occupancy {
	ND_OCCUPANCY_LOW,
	ND_OCCUPANCY_HIGH,     /* park its packets if the sink is behind */
	ND_OCCUPANCY_CRITICAL, /* park them at once */
};

struct nd_source_ops {
	/* Fills in the next packet, if there is one and the stream has a sink or a history. Never
	 * waits. This is also where a source switches sinks or ends, as it knows which packet comes
	 * next. */
	bool (*take)(struct nd_stream *stream, struct nd_packet *packet);

	void (*release)(struct nd_stream *stream, struct nd_packet *packet);
	void (*sink_closed)(struct nd_stream *stream, bool whole);
	void (*finished)(struct nd_stream *stream); /* may free the stream */

	/* The rest are optional. */

	/* The engine is stopping: stores what there is, and ends. */
	void (*finish)(struct nd_stream *stream);

	/* The sink has stored a packet. This runs inside the sink, so it must not call it. */
	void (*stored)(struct nd_stream *stream, const struct nd_packet *packet);

	/* The sink gave up a packet, which may have been released already. */
	void (*dropped)(struct nd_stream *stream, const struct nd_packet *packet);

	/* After `dropped`. The source keeps the packet, with the use of its `link`, until it has
	 * called nd_packet_counted, which it may do at once. */
	void (*count_events)(struct nd_stream *stream, struct nd_packet *packet);

	enum nd_occupancy (*occupancy)(struct nd_stream *stream);

	/* True if the bytes of a packet that was released for parking, and of all later ones, are
	 * still as they were. This runs inside the sink too. */
	bool (*is_untouched)(struct nd_stream *stream, const struct nd_packet *packet);

	/* The source is filling up and parking has failed: what it loses next has this cause. */
	void (*obstructed)(struct nd_stream *stream, enum nd_cause cause);

	/* Brings the tally up to date, sets the CPU and the ring's figures, and returns a name. */
	const char *(*describe)(struct nd_stream *stream, struct nd_stream_status *status);
};

/* What the streams of one drain thread share. */
struct nd_stream_home {
	struct nd_loop *loop;
	struct nd_reserve reserve;
	struct nd_histories histories;
	struct cds_list_head streams; /* from start to finish */
	struct nd_tally tally;	      /* of those that have finished */
	struct cds_list_head links;   /* of struct nd_link_entry */
};

struct nd_stream {
	const struct nd_source_ops *source;
	struct nd_stream_home *home;
	struct nd_loop *loop;
	struct cds_list_head link;
	uint64_t id;

	struct nd_sink *sink;	      /* NULL while there is nowhere to write */
	struct nd_history history;    /* the source may open it, on the drain thread */
	struct cds_list_head closing; /* its earlier sinks, until they have closed */
	struct nd_turn turn;
	bool ending;
	bool cut;     /* the source sets this before a switch or the end; see nd_sink */
	bool resumes; /* so that cut is only a pause, and is not counted */

	struct {
		enum nd_deadline_state {
			ND_DEADLINE_NONE,
			ND_DEADLINE_SET,
			ND_DEADLINE_PASSED,
		} state;
		struct nd_timer timer; /* runs only while there is something to store */
		uint64_t last_progress;
	} deadline;

	struct nd_packet *packets; /* `depth` of them; more come from the reserve */
	unsigned depth;
	struct cds_list_head spare, held; /* the latter oldest first */
	unsigned held_count;
	bool lacks_packet; /* the reserve had no room for the structure of the next */
	uint64_t parked_count;
	uint64_t backlog;      /* bytes taken and not yet done */
	uint64_t reserve_used; /* the bytes that it holds in the reserve */
	struct nd_timer park_timer;

	/* The source sets these. */
	bool may_park;
	bool packets_may_stay; /* in it for long: its writers go on, and a crash loses none */

	/* A source whose stream outlives this engine sets these. */
	bool outlives_engine;
	uint64_t owner;	      /* for the records of its parked packets */
	atomic_uint *crashes; /* see nd_crash_counter */

	struct nd_tally tally;
	_Atomic uint64_t stored_bytes; /* by all engines, for other threads */
};

/* The packets that a stream of that depth can hold, and still have room to spare. */
static inline unsigned nd_low_occupancy_count(unsigned depth)
{
	return depth * 3 / 8;
}

int nd_stream_init(struct nd_stream *stream, const struct nd_source_ops *source,
		   struct nd_stream_home *home, unsigned depth, struct nd_error *err);
void nd_stream_deinit(struct nd_stream *stream);

/* The first call on its drain thread. `sink` may be NULL. */
void nd_stream_start(struct nd_stream *stream, struct nd_sink *sink);

static inline bool nd_stream_has_destination(const struct nd_stream *stream)
{
	return stream->sink || stream->history.node;
}

/* Gives the present sink a packet that an earlier engine had parked. */
void nd_stream_requeue(struct nd_stream *stream, struct nd_packet *packet);

/* The source may have packets. */
void nd_stream_wake(struct nd_stream *stream);

/* Closes the present sink behind the packets it has. Later ones go to `sink`, which may be NULL. */
void nd_stream_switch_sink(struct nd_stream *stream, struct nd_sink *sink);

/* Has the present sink flush its output, until nd_stream_cancel_flush or a switch. */
void nd_stream_request_flush(struct nd_stream *stream);
void nd_stream_cancel_flush(struct nd_stream *stream);

/* For a stop, a destroy or a snapshot, which must end. From when the stream has stored nothing for
 * ND_GIVE_UP_TIMEOUT, all its sinks drop what fails, until the deadline is lifted. */
void nd_stream_set_deadline(struct nd_stream *stream);
void nd_stream_lift_deadline(struct nd_stream *stream);

/* Acts as if the deadline had passed. */
void nd_stream_give_up(struct nd_stream *stream);

/* Its sinks for that chunk drop their backlog. */
void nd_stream_erase_chunk(struct nd_stream *stream, uint64_t chunk);

/* True if a reader would find every packet taken so far. */
bool nd_stream_settled(const struct nd_stream *stream);

/* Takes no more packets, closes the sink, and finishes. */
void nd_stream_end(struct nd_stream *stream);

/* A source counts a loss as soon as it knows of it, and has it kept with the trace once it knows
 * when it was. */
void nd_stream_count_loss(struct nd_stream *stream, enum nd_cause cause,
			  struct nd_loss_count count);
void nd_stream_record_loss(struct nd_stream *stream, const struct nd_loss *loss);
void nd_stream_record_incident(struct nd_stream *stream, const struct nd_incident *incident);

/* Ends nd_source_ops.count_events. `events` is negative if they could not be counted. */
void nd_packet_counted(struct nd_packet *packet, int64_t events);

/* parking.c: the half of a stream that deals with the reserve. For stream.c and drain.c. */

/* A blank packet, from the stream's spares or else the reserve; NULL if neither has room. */
struct nd_packet *nd_parking_new_packet(struct nd_stream *stream);
void nd_parking_free_packet(struct nd_stream *stream, struct nd_packet *packet);

/* Gives the oldest held packet back to the source. */
void nd_parking_release_oldest(struct nd_stream *stream);

/* Parks the oldest packets, if the source needs their room or the sink needs copies. */
void nd_parking_relieve(struct nd_stream *stream);

/* The nd_reserve.shed callback. `reserve` must be that of a struct nd_stream_home. */
bool nd_parking_shed(struct nd_reserve *reserve);
