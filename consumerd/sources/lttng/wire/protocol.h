/* SPDX-License-Identifier: GPL-2.0-only */
/* What a session daemon asks of its consumer, apart from how any LTTng series encodes it. */
#pragma once

#include "consumerd/engine/trace_chunk.h"
#include "consumerd/formats/ctf/packet_header.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum nd_lttng_domain {
	ND_LTTNG_UST = 1 << 0,
	ND_LTTNG_KERNEL = 1 << 1,
};

enum nd_command_kind {
	ND_ADD_CHANNEL = 0,
	ND_ADD_STREAM = 1,
	ND_ADD_RELAYD_SOCKET = 4,
	ND_DESTROY_RELAYD = 5,
	ND_DATA_PENDING = 6,
	ND_ASK_CHANNEL_CREATION = 7,
	ND_GET_CHANNEL = 8,
	ND_DESTROY_CHANNEL = 9,
	ND_PUSH_METADATA = 10,
	ND_CLOSE_METADATA = 11,
	ND_SETUP_METADATA = 12,
	ND_FLUSH_CHANNEL = 13,
	ND_SNAPSHOT_CHANNEL = 14,
	ND_STREAMS_SENT = 16,
	ND_DISCARDED_EVENTS = 17,
	ND_LOST_PACKETS = 18,
	ND_CLEAR_QUIESCENT_CHANNEL = 19,
	ND_SET_CHANNEL_MONITOR_PIPE = 20,
	ND_ROTATE_CHANNEL = 21,
	ND_INIT = 22,
	ND_CREATE_TRACE_CHUNK = 23,
	ND_CLOSE_TRACE_CHUNK = 24,
	ND_TRACE_CHUNK_EXISTS = 25,
	ND_CLEAR_CHANNEL = 26,
	ND_OPEN_CHANNEL_PACKETS = 27,
	ND_RECLAIM_SESSION_OWNER_ID = 28,
	ND_GET_CHANNELS_MEMORY_USAGE = 29,
	ND_RECLAIM_CHANNELS_MEMORY = 30,
	ND_COMMAND_KINDS,

	/* In answer to a metadata request. */
	ND_REGISTRY_GONE = 12,
};

enum nd_reply_code {
	ND_STATUS_OK = 0,
	ND_STATUS_UST_CHANNEL_NOT_FOUND = 59,
	ND_STATUS_READY = 100,
	ND_STATUS_NO_DESCRIPTOR = 102,
	ND_STATUS_STREAM_FAILED = 109,
	ND_STATUS_METADATA_FAILED = 115,
	ND_STATUS_RELAY_FAILED = 117,
	ND_STATUS_CHANNEL_FAILED = 118,
	ND_STATUS_CHANNEL_NOT_FOUND = 119,
	ND_STATUS_ALREADY_SET = 120,
	ND_STATUS_ROTATION_FAILED = 121,
	ND_STATUS_SNAPSHOT_FAILED = 122,
	ND_STATUS_CHUNK_CREATION_FAILED = 123,
	ND_STATUS_INVALID = 125,
	ND_STATUS_CHUNK_EXISTS = 126,
	ND_STATUS_CHUNK_UNKNOWN = 128,
};

/* Periods are in nanoseconds, and 0 is off. */
struct nd_channel_settings {
	const char *name;
	const char *directory; /* within a chunk */
	bool is_metadata;
	bool monitored; /* drained all the time, as opposed to by snapshots */
	bool has_chunk;
	bool live;
	uint64_t file_size_limit, file_count_limit;
	uint64_t monitor_period, live_period;

	/* Kernel only. */
	unsigned stream_count;
	bool spliced;

	/* User space only. */
	uint64_t packet_size, packet_count;
	bool overwrite;
	bool per_channel;	/* one ring for all CPUs */
	bool on_demand;		/* a ring gets memory as it is written */
	bool reclaims_consumed; /* and gives back each packet's */
	uint64_t reclaim_age;	/* or that of packets this old */
	uint64_t switch_period, read_period;
	int64_t blocking_timeout_us;
	uint32_t stream_class;
	uint8_t trace_uuid[ND_UUID_SIZE];
	uint64_t registry;
	uint32_t application_uid;
	bool has_shm_path;
	const char *shm_root, *shm_prefix; /* empty without --shm-path */
	uint32_t shm_uid, shm_gid;
};

static inline bool nd_channel_is_per_process(const struct nd_channel_settings *settings)
{
	return strncmp(settings->directory, "pid/", strlen("pid/")) == 0;
}

/* Its strings point into the message that it was decoded from. */
struct nd_command {
	uint32_t kind;
	uint64_t key; /* of a channel */
	uint64_t session;
	uint64_t chunk;
	bool to_relay;
	uint64_t peer;
	union {
		struct nd_channel_settings channel;
		unsigned cpu;
		uint32_t writer; /* that has exited */
		struct nd_memory_request {
			uint64_t key_count; /* the keys follow the command */
			uint64_t age;	    /* of the packets to reclaim; 0 for all */
			bool only_consumed;
			uint64_t token;
		} memory;
		struct nd_fragment {
			uint64_t offset, size, version;
		} fragment;
		struct nd_snapshot_request {
			uint64_t packet_limit; /* 0 for all */
			const char *directory; /* in place of the channel's; may be NULL */
		} snapshot;
		struct {
			bool for_data;
			unsigned major, minor;
		} relay_socket;
		uint8_t daemon_uuid[ND_UUID_SIZE];
		struct {
			uint32_t uid, gid;
			uint64_t time;
			const char *name;
		} new_chunk;
		struct nd_chunk_end chunk_end;
	};
};

/* Names a registry, whose metadata text the session daemon generates. */
struct nd_metadata_source {
	uint64_t session, registry, key;
	uint32_t application_uid;
};

struct nd_monitor_sample {
	uint64_t key, session;
	uint64_t lowest_usage, highest_usage;
	uint64_t stored_bytes;
	uint64_t told_bytes; /* of those, in earlier samples */
};

/* What the reply to either memory command says of one stream. */
struct nd_memory_entry {
	uint64_t key;
	union {
		struct {
			uint64_t size, resident; /* bytes */
		};
		struct {
			uint64_t reclaimed, pending; /* sub-buffers */
		};
	};
};
