/* SPDX-License-Identifier: GPL-2.0-only */
/* A destination that makes sinks, such as one LTTng trace chunk. Sources know sinks only by this.
 *
 * Threads: the one that made the folder calls these; its sinks let go from their own.
 * Lifetime: until `finished` has run, which is after `close` and the end of every sink. */
#pragma once

#include "consumerd/engine/drain.h"

/* Which stretch of which session a folder is for. */
struct nd_chunk_facts {
	uint8_t origin[16]; /* the session daemon's UUID */
	uint64_t session, id;
	uint64_t created;   /* Unix seconds */
	const char *name;   /* a snapshot's; otherwise "" */
	const char *domain; /* "ust" or "kernel" */
};

struct nd_folder_request {
	struct nd_chunk_facts chunk;
	int directory;
	uid_t uid; /* whose files they are */
	gid_t gid;
	const char *identity; /* a relative path of at least three parts that no other folder has */
};

struct nd_sink_request {
	const char *directory; /* within the folder; may be empty */
	const char *name;
	struct nd_drain *drain;
	enum nd_content {
		ND_CONTENT_METADATA,
		ND_CONTENT_PACKETS,
		ND_CONTENT_INDEXED_PACKETS,
	} content;
	unsigned cpu;
	uint64_t packet_size, packet_count;	    /* of its ring, where known */
	unsigned disk_shift;			    /* see nd_plan_disk_of */
	uint64_t file_size_limit, file_count_limit; /* 0 for none */
};

struct nd_folder_end {
	enum nd_fate {
		ND_FATE_STAYS,
		ND_FATE_ROTATED, /* it joins its session's archives */
		ND_FATE_ERASED,
	} fate;
	uint64_t time; /* Unix seconds; 0 if its session daemon went without closing it */
};

struct nd_folder {
	const struct nd_folder_ops *ops;
};

struct nd_folder_ops {
	/* Never waits for a disk: the sink reports its own failures once it has started. */
	int (*make_sink)(struct nd_folder *folder, const struct nd_sink_request *request,
			 struct nd_sink **sink, struct nd_error *err);

	/* An erased folder's files are deleted before `finished` is posted to `home`. */
	void (*close)(struct nd_folder *folder, struct nd_folder_end end, struct nd_loop *home,
		      struct nd_task *finished);
};

/* What decides which kind of folder a source gets. Any thread may call it. */
struct nd_folder_maker {
	/* Takes `request->directory`, on failure too. */
	int (*make)(struct nd_folder_maker *maker, const struct nd_folder_request *request,
		    struct nd_folder **folder, struct nd_error *err);
};
