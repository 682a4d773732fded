/* SPDX-License-Identifier: GPL-2.0-only */
/* What differs between the LTTng series, to a consumer. 2.15 and 2.16 are one dialect.
 *
 * No version travels on any socket, and the libraries differ too. So a build speaks the dialect of
 * the liblttng-ust-ctl that it was built with, and the drop-in confirms that as it starts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct nd_wire_flag {
	uint16_t at;
	uint8_t mask; /* 0 if the dialect lacks it */
};

/* In ASK_CHANNEL_CREATION. 0 for a field that the dialect lacks. */
struct nd_channel_offsets {
	struct nd_wire_flag overwrite, live, reclaims_consumed;
	uint16_t switch_period, read_period, live_period, monitor_period;
	uint16_t type, session, directory, name, shm_uid, shm_gid, relay, key, chunk, trace_uuid;
	uint16_t stream_class, file_size_limit, file_count_limit, registry, monitored;
	uint16_t application_uid, blocking_timeout, preallocates, reclaim_age, shm_root, shm_prefix;
};

struct nd_dialect {
	const char *name;
	unsigned first_minor, last_minor;

	size_t message_size;
	unsigned command_kinds;
	const struct nd_channel_offsets *channel;

	/* From 2.14. */
	bool has_per_channel_rings, has_plain_metadata;
	bool samples_differences; /* of the bytes that were stored, and not their total */
	bool has_run_folder_variables;

	/* From 2.15. */
	bool frames_messages; /* statuses and the error socket's messages have a size */
	bool samples_snapshot_channels;
	bool reports_exits; /* of traced programs */
	bool lacks_timer_health;
};

enum {
	ND_DIALECT_COUNT = 3,
	ND_MAX_MESSAGE_SIZE = 12706,
};

extern const struct nd_dialect nd_dialects[ND_DIALECT_COUNT];

/* This build's. Only tests change it. */
extern const struct nd_dialect *nd_dialect;

static inline bool nd_dialect_covers(const struct nd_dialect *dialect, unsigned major,
				     unsigned minor)
{
	return major == 2 && minor >= dialect->first_minor && minor <= dialect->last_minor;
}
