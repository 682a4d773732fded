/* SPDX-License-Identifier: GPL-2.0-only */
/* An LTTng channel: streams with the same settings, spread over the drain threads.
 *
 * Threads: control alone. It reaches the streams by calls that it waits for, which is safe because
 * a drain thread never blocks.
 * Lifetime: it frees itself once it is closed and its last stream has ended. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/sources/lttng/control/chunks.h"
#include "consumerd/sources/lttng/stream/flow.h"
#include "consumerd/sources/lttng/stream/lttng_stream.h"
#include "consumerd/sources/lttng/wire/protocol.h"

#include <urcu/hlist.h>

enum {
	ND_CHANNEL_BUCKETS = 1024
};

struct nd_metadata_cache;
struct nd_metadata_feed;
struct nd_ring;

/* One session daemon's channels. The keys of two daemons collide. */
struct nd_channels {
	struct nd_engine *engine;
	struct nd_loop *loop;
	struct nd_requester *requester;		/* NULL for the kernel */
	struct nd_stall_workers *stall_workers; /* likewise */
	int monitor_pipe;			/* -1 until it comes */
	int daemon_socket;			/* open as long as there are channels */
	struct nd_state *state;
	bool command_is_repeat; /* an engine died while it carried out the present command */
	struct cds_list_head all;
	struct cds_hlist_head by_key[ND_CHANNEL_BUCKETS], metadata_by_trace[ND_CHANNEL_BUCKETS];
};

struct nd_channel_slot {
	uint64_t key, session;
	struct nd_channel_settings settings; /* its strings follow */
	uint64_t told_bytes;		     /* stored, as its monitor samples have said */
	bool has_deadline, is_finishing;
	char session_name[64]; /* once `is_named`; the protocol has none, but the metadata has */
	atomic_bool is_named;
	bool is_published; /* its first streams have been shown to viewers */

	/* Of a user-space data channel, with whose slot the keeper holds the channel's pipe. */
	uint64_t sent_by; /* the command that asked for its rings */
	bool has_loan;
	char strings[];
};

struct nd_channel {
	struct nd_channel_slot *slot;
	struct nd_channels *channels;
	struct cds_list_head link;
	struct cds_hlist_node key_link, trace_link;
	uint64_t key, session;
	struct nd_channel_settings settings; /* its strings are in the slot */
	struct nd_chunk *chunk;		     /* where its streams go next; may be NULL */

	struct cds_list_head streams;
	unsigned stream_count, running_count;
	uint64_t last_added_by; /* the command that brought its newest kernel stream */
	bool closed;		/* it gets no more streams, and takes only flushes and queries */
	bool has_deadline;	/* its session is stopped, or is being destroyed */

	struct nd_flow flow;
	struct nd_timer monitor;
	uint64_t produced;  /* by all its rings, when last sampled */
	uint64_t inspected; /* the same, when its streams last looked for stalls */

	/* Of a user-space data channel's trace, once that has any. Its streams may read this. */
	struct nd_metadata_cache *_Atomic metadata;

	const struct nd_channel_kind *kind; /* may be NULL */
};

/* What a tracer adds to a channel. Both are optional. */
struct nd_channel_kind {
	/* Events were recorded lately. */
	void (*flowed)(struct nd_channel *channel);

	/* Its streams have been freed. */
	void (*deinit)(struct nd_channel *channel);
};

/* NULL without memory. */
struct nd_channel_slot *nd_channel_slot_new(struct nd_channels *channels,
					    const struct nd_command *command);

/* The channel is the start of `size` zeroed bytes, the rest of which are the kind's. Takes `slot`,
 * and fails if it is NULL. */
int nd_channel_new(struct nd_channel **channel, size_t size, const struct nd_channel_kind *kind,
		   struct nd_channels *channels, struct nd_channel_slot *slot,
		   struct nd_chunk *chunk, struct nd_error *err);

/* True if an earlier engine made it. */
bool nd_channel_is_adopted(const struct nd_channel *channel);

/* The newest with that key, or NULL. */
struct nd_channel *nd_channels_find(struct nd_channels *channels, uint64_t key);

/* True if `channel` has the metadata of `data`'s trace. */
bool nd_channel_describes(const struct nd_channel *channel, const struct nd_channel *data);

/* Tells all channels of its session. */
void nd_channel_name_session(const struct nd_channel *metadata, const char *name);

/* The next of those after `previous`, newest first. NULL starts the list, and ends it. */
struct nd_channel *nd_channel_next_metadata(const struct nd_channel *data,
					    const struct nd_channel *previous);

/* Each takes its second argument, on failure too. */
int nd_channel_add_ring(struct nd_channel *channel, struct nd_ring *ring, unsigned cpu,
			struct nd_error *err);
int nd_channel_add_metadata(struct nd_channel *channel, struct nd_metadata_feed *feed,
			    struct nd_error *err);

/* Hands the streams that were added to their drain threads. */
int nd_channel_start(struct nd_channel *channel, struct nd_error *err);

/* The same for those that an earlier engine had started, which go on from where it left them. */
int nd_channel_resume(struct nd_channel *channel, struct nd_chunks *chunks,
		      struct nd_inheritance *inheritance, struct nd_error *err);

/* Runs `visit` for each started stream on that stream's drain thread, one node after another. */
void nd_channel_for_each_stream(struct nd_channel *channel,
				void (*visit)(struct nd_lttng_stream *stream, void *argument),
				void *argument);

/* The same, for a function that needs no argument. */
void nd_channel_tell_streams(struct nd_channel *channel,
			     void (*action)(struct nd_lttng_stream *stream));

/* For each of a session's channels: see nd_stream_set_deadline and nd_stream_erase_chunk. */
void nd_channels_set_deadline(struct nd_channels *channels, uint64_t session, bool set);
void nd_channels_erase_chunk(struct nd_channels *channels, const struct nd_chunk *chunk);

/* Any thread. Programs let go of their rings when the session daemon dies, and a drain thread can
 * notice that before control does. */
bool nd_channels_lost_daemon(const struct nd_channels *channels);

/* Its session daemon has gone, or we are leaving it. */
void nd_channel_orphan(struct nd_channel *channel);

/* These may free the channel. The first lets its streams end by themselves. */
void nd_channel_close(struct nd_channel *channel);
void nd_channel_finish(struct nd_channel *channel);

/* monitor.c: a channel's monitor timer: the samples from which the session daemon fires
 * buffer-usage and consumed-size triggers, and rotates by size. */

void nd_monitor_start(struct nd_channel *channel);

/* At a flush and at its end. A channel that lives between two ticks would otherwise never count. */
void nd_monitor_send_extra_sample(struct nd_channel *channel);

/* Has the streams look for stalls, in each user-space channel that has been written to since. */
void nd_monitor_look_for_stalls(struct nd_channels *channels);

/* channel_sinks.c: points a channel's streams at its chunk. Control makes every sink first, so that
 * a command either reaches all the streams or fails without changing any. */

/* Sets `prepared` in each stream that has not started. */
int nd_channel_prepare_start(struct nd_channel *channel, struct nd_error *err);

/* Lists as the stream's rotations all its parts that are not finished. */
int nd_channel_prepare_resumption(struct nd_lttng_stream *stream, struct nd_chunks *chunks,
				  struct nd_error *err);

/* A stream that already writes to the channel's chunk goes to none: that is how a stopped session
 * is rotated or destroyed. */
int nd_channel_rotate(struct nd_channel *channel, struct nd_error *err);

/* Streams still assigned to this closed chunk are rotated to no chunk. */
int nd_channel_leave(struct nd_channel *channel, const struct nd_chunk *chunk,
		     struct nd_error *err);

/* Shows viewers the streams of a live session that have started. */
int nd_channel_publish(struct nd_channel *channel, struct nd_error *err);

/* All nodes copy at once. Returns when the files are whole, or have failed. */
int nd_channel_snapshot(struct nd_channel *channel, const struct nd_snapshot_request *request,
			struct nd_window *window, struct nd_error *err);
