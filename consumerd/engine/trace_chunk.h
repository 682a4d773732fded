/* SPDX-License-Identifier: GPL-2.0-only */
/* A destination that makes sinks, such as one LTTng trace chunk. Sources get their sinks only
 * through this interface.
 *
 * Threads: the one that made the chunk calls these; its sinks release it from their own.
 * Lifetime: until `finished` has run, which is after `close` and the end of every sink. */
#pragma once

#include "consumerd/engine/drain.h"
#include "consumerd/engine/snapshot_job.h"
#include "consumerd/engine/state/state.h"

/* Where a fired snapshot says why it was taken. */
#define ND_SUMMARY_DOMAIN "summary"

/* Which stretch of which session a chunk is for. */
struct nd_chunk_facts {
	uint8_t origin[16]; /* the session daemon's UUID */
	uint64_t session, id;
	uint64_t created;   /* Unix seconds */
	const char *name;   /* a snapshot's; otherwise "" */
	const char *domain; /* the constant "ust", "kernel", "ftrace" or "summary" */
};

struct nd_chunk_request {
	struct nd_chunk_facts chunk;
	int directory;
	uid_t uid; /* whose files they are */
	gid_t gid;
	const char *identity; /* a relative path of at least three parts that no other chunk has */
	struct nd_slot_parent kept; /* for what the chunk leaves to the next engine */
};

struct nd_remote_stream; /* remote.h */

struct nd_sink_request {
	const char *directory; /* within the chunk; may be empty */
	const char *name;
	struct nd_drain *drain;
	enum nd_content {
		ND_CONTENT_METADATA,
		ND_CONTENT_PACKETS,
		ND_CONTENT_INDEXED_PACKETS,
		ND_CONTENT_PAGES, /* ftrace's, for a region of `file_size_limit` in a shared file */
	} content;
	unsigned cpu;				    /* of this machine, which chooses the disk */
	unsigned region;			    /* of a shared file: the CPU that was traced */
	uint64_t packet_size, packet_count;	    /* of its ring, where known */
	unsigned disk_shift;			    /* see nd_plan_disk_of */
	uint64_t file_size_limit, file_count_limit; /* 0 for none */
	/* Of a shared file: bytes to preallocate, so that it can be finished on a full disk. */
	uint64_t head_size;
	bool irreplaceable; /* metadata that a power cut must not find in the page cache */
	bool live;	    /* viewers read it while it is written */

	/* The session's --shm-path directory, or "". NULL if a crash need not leave a mark. */
	const char *shm_root;

	/* For what the sink leaves to the next engine, and for what outlasts the sink too. */
	struct nd_slot_parent kept, kept_stream;
	uint64_t id; /* the same in each engine, and no other sink of its chunk has it; or 0 */

	/* The stream's, which the chunk may fill in. NULL if this is the stream's only sink. */
	struct nd_remote_stream *_Atomic *remote;
};

struct nd_chunk_end {
	enum nd_close_action {
		ND_CHUNK_STAYS,
		ND_CHUNK_ROTATED, /* it joins its session's archives */
		ND_CHUNK_ERASED,
	} action;
	uint64_t time; /* Unix seconds; 0 if its session daemon went without closing it */
};

struct nd_trace_chunk {
	const struct nd_trace_chunk_ops *ops;
};

struct nd_trace_chunk_ops {
	/* Never waits for a disk: the sink reports its own failures once it has started. */
	int (*make_sink)(struct nd_trace_chunk *chunk, const struct nd_sink_request *request,
			 struct nd_sink **sink, struct nd_error *err);

	/* An erased chunk's files are deleted before `finished` is posted to `home`. */
	void (*close)(struct nd_trace_chunk *chunk, struct nd_chunk_end end, struct nd_loop *home,
		      struct nd_task *finished);

	/* The rest are optional. */

	/* Straight after `close`: the chunk's path on the remote machine, or "" if that machine
	 * does not answer in time. Valid until `home` runs again. */
	const char *(*locate)(struct nd_trace_chunk *chunk);

	/* Shows live viewers the streams whose sinks have started. */
	int (*publish)(struct nd_trace_chunk *chunk, struct nd_error *err);
};

/* Makes the trace chunks of a source, and so decides where they are stored. Any thread may call
 * it. */
struct nd_output {
	/* Takes `request->directory`, on failure too. */
	int (*make)(struct nd_output *output, const struct nd_chunk_request *request,
		    struct nd_trace_chunk **chunk, struct nd_error *err);

	/* Optional. A snapshot of some streams has been written to `chunk`, which another output
	 * may have made. */
	void (*note_snapshot)(struct nd_output *output, const struct nd_trace_chunk *chunk,
			      struct nd_window window);
};
