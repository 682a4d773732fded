/* SPDX-License-Identifier: GPL-2.0-only */
/* A destination that makes sinks, such as one LTTng trace chunk. Sources know sinks only by this.
 *
 * Threads: the one that made the folder calls these; its sinks let go from their own.
 * Lifetime: until `finished` has run, which is after `close` and the end of every sink. */
#pragma once

#include "consumerd/engine/drain.h"

struct nd_folder_request {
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

struct nd_folder {
	const struct nd_folder_ops *ops;
};

struct nd_folder_ops {
	/* Never waits for a disk: the sink reports its own failures once it has started. */
	int (*make_sink)(struct nd_folder *folder, const struct nd_sink_request *request,
			 struct nd_sink **sink, struct nd_error *err);

	/* With `erase`, what its sinks stored is deleted before `finished` is posted to `home`. */
	void (*close)(struct nd_folder *folder, bool erase, struct nd_loop *home,
		      struct nd_task *finished);
};
