/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/wire/wire.h"

#include "common/clock.h"
#include "common/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(long) == 8,
	       "these layouts are those of a 64-bit little-endian machine");

#define NO_RELAY UINT64_MAX

enum {
	NAME_FIELD = 256,
	PATH_FIELD = 4096,
	CHUNK_NAME_FIELD = 255,
	CLOSE_ACTION_ARCHIVE = 0,
	CLOSE_ACTION_DELETE = 2,
	TYPE_METADATA = 1,
	TYPE_PER_CHANNEL = 2,
	NOTICE_STATUS = 0,
	NOTICE_RECLAIM_ENDED = 2,
};

static uint64_t u64_at(const struct nd_message *message, size_t offset)
{
	uint64_t value;

	memcpy(&value, message->bytes + offset, sizeof(value));
	return value;
}

static uint32_t u32_at(const struct nd_message *message, size_t offset)
{
	uint32_t value;

	memcpy(&value, message->bytes + offset, sizeof(value));
	return value;
}

static uint64_t period_at(const struct nd_message *message, size_t offset)
{
	return u32_at(message, offset) * ND_MICROSECOND;
}

/* NULL if it does not end within its field. */
static const char *string_at(const struct nd_message *message, size_t offset, size_t size)
{
	const char *string = (const char *)message->bytes + offset;

	return memchr(string, '\0', size) ? string : NULL;
}

static void decode_relay(const struct nd_message *m, size_t offset, struct nd_command *command)
{
	command->peer = u64_at(m, offset);
	command->to_relay = command->peer != NO_RELAY;
}

static int check_channel_names(const struct nd_channel_settings *channel, struct nd_error *err)
{
	if (!channel->name || !channel->directory)
		return nd_reject(err, -EBADMSG, "the channel's name or folder does not end");
	if (!*channel->name || strchr(channel->name, '/'))
		return nd_reject(err, -EBADMSG, "'%s' cannot name a channel's files",
				 channel->name);
	return 0;
}

static bool flag_at(const struct nd_message *m, struct nd_wire_flag flag)
{
	return m->bytes[flag.at] & flag.mask;
}

/* A byte that says whether it is there, and then microseconds. 0 only if it is absent. */
static uint64_t age_at(const struct nd_message *m, size_t offset)
{
	const uint64_t microseconds = MIN(u64_at(m, offset + 1), INT64_MAX / ND_MICROSECOND);

	return offset && m->bytes[offset] ? MAX(microseconds * ND_MICROSECOND, 1) : 0;
}

static int decode_ust_channel(const struct nd_message *m, struct nd_command *command,
			      struct nd_error *err)
{
	const struct nd_channel_offsets *at = nd_dialect->channel;
	struct nd_channel_settings *channel = &command->channel;
	uint32_t type = u32_at(m, at->type);

	command->session = u64_at(m, at->session);
	decode_relay(m, at->relay, command);
	command->key = u64_at(m, at->key);
	command->chunk = u64_at(m, at->chunk + 1);
	*channel = (struct nd_channel_settings){
		.packet_size = u64_at(m, 4),
		.packet_count = u64_at(m, 12),
		.overwrite = flag_at(m, at->overwrite),
		.switch_period = period_at(m, at->switch_period),
		.read_period = period_at(m, at->read_period),
		.live_period = period_at(m, at->live_period),
		.live = flag_at(m, at->live),
		.monitor_period = period_at(m, at->monitor_period),
		.is_metadata = type == TYPE_METADATA,
		.per_channel = type == TYPE_PER_CHANNEL,
		.on_demand = at->preallocates && !m->bytes[at->preallocates],
		.reclaims_consumed = flag_at(m, at->reclaims_consumed),
		.reclaim_age = age_at(m, at->reclaim_age),
		.directory = string_at(m, at->directory, PATH_FIELD),
		.name = string_at(m, at->name, NAME_FIELD),
		.shm_uid = u32_at(m, at->shm_uid),
		.shm_gid = u32_at(m, at->shm_gid),
		.has_chunk = m->bytes[at->chunk],
		.stream_class = u32_at(m, at->stream_class),
		.file_size_limit = u64_at(m, at->file_size_limit),
		.file_count_limit = u32_at(m, at->file_count_limit),
		.registry = u64_at(m, at->registry),
		.monitored = u32_at(m, at->monitored),
		.application_uid = u32_at(m, at->application_uid),
		.blocking_timeout_us = (int64_t)u64_at(m, at->blocking_timeout),
		.has_shm_path = m->bytes[at->shm_prefix],
		.shm_root = string_at(m, at->shm_root, PATH_FIELD),
		.shm_prefix = string_at(m, at->shm_prefix, PATH_FIELD),
	};
	memcpy(channel->trace_uuid, m->bytes + at->trace_uuid, ND_UUID_SIZE);

	if (type > (nd_dialect->has_per_channel_rings ? TYPE_PER_CHANNEL : TYPE_METADATA))
		return nd_reject(err, -EBADMSG, "channel type %u is not one of LTTng %s", type,
				 nd_dialect->name);
	if (!channel->shm_root || !channel->shm_prefix)
		return nd_reject(err, -EBADMSG, "the channel's shared memory path does not end");
	if (__builtin_popcountll(channel->packet_size) != 1 ||
	    channel->packet_size < (uint64_t)getpagesize() ||
	    __builtin_popcountll(channel->packet_count) != 1)
		return nd_reject(err, -EBADMSG,
				 "%" PRIu64 " sub-buffers of %" PRIu64
				 " bytes: both must be powers of two, and the size at least a page",
				 channel->packet_count, channel->packet_size);
	return check_channel_names(channel, err);
}

static int decode_kernel_channel(const struct nd_message *m, struct nd_command *command,
				 struct nd_error *err)
{
	command->session = u64_at(m, 12);
	command->chunk = u64_at(m, 21);
	decode_relay(m, 4125, command);
	command->channel = (struct nd_channel_settings){
		.has_chunk = m->bytes[20],
		.directory = string_at(m, 29, PATH_FIELD),
		.stream_count = u32_at(m, 4133),
		.name = string_at(m, 4137, NAME_FIELD),
		.spliced = u32_at(m, 4393) == 0,
		.is_metadata = u32_at(m, 4397) == 0,
		.file_size_limit = u64_at(m, 4401),
		.file_count_limit = u32_at(m, 4409),
		.monitored = u32_at(m, 4413),
		.live_period = period_at(m, 4417),
		.live = m->bytes[4421],
		.monitor_period = period_at(m, 4422),
	};
	return check_channel_names(&command->channel, err);
}

static int decode_new_chunk(const struct nd_message *m, struct nd_command *command,
			    struct nd_error *err)
{
	command->to_relay = m->bytes[4];
	command->peer = u64_at(m, 5);
	command->session = u64_at(m, 268);
	command->chunk = u64_at(m, 276);
	command->new_chunk.name = string_at(m, 13, CHUNK_NAME_FIELD);
	command->new_chunk.time = u64_at(m, 284);
	command->new_chunk.uid = u32_at(m, 293);
	command->new_chunk.gid = u32_at(m, 297);
	if (!command->new_chunk.name)
		return nd_reject(err, -EBADMSG, "the chunk's name does not end");
	if (!command->to_relay && !m->bytes[292])
		return nd_reject(err, -EBADMSG, "a local chunk comes without its owner");
	return 0;
}

static void decode_chunk_name(const struct nd_message *m, struct nd_command *command)
{
	command->to_relay = m->bytes[4];
	command->peer = u64_at(m, 5);
	command->session = u64_at(m, 13);
	command->chunk = u64_at(m, 21);
}

static enum nd_close_action decode_fate(const struct nd_message *m)
{
	if (m->bytes[37] && u32_at(m, 38) == CLOSE_ACTION_ARCHIVE)
		return ND_CHUNK_ROTATED;
	if (m->bytes[37] && u32_at(m, 38) == CLOSE_ACTION_DELETE)
		return ND_CHUNK_ERASED;
	return ND_CHUNK_STAYS;
}

/* Before LTTng 2.13.5 the fields lay further out, where later releases leave zeros. */
static void decode_relay_socket(const struct nd_message *m, struct nd_command *command)
{
	bool old_layout = u32_at(m, 64) != 0;

	decode_relay(m, 4, command);
	command->session = u64_at(m, old_layout ? 72 : 25);
	command->relay_socket.for_data = u32_at(m, 12) == 1;
	command->relay_socket.major = u32_at(m, old_layout ? 64 : 16);
	command->relay_socket.minor = u32_at(m, old_layout ? 68 : 20);
}

static int decode_snapshot(const struct nd_message *m, struct nd_command *command,
			   struct nd_error *err)
{
	decode_relay(m, 4108, command);
	command->key = u64_at(m, 4116);
	command->snapshot = (struct nd_snapshot_request){
		.packet_limit = u64_at(m, 4124),
		.directory = command->to_relay ? string_at(m, 4, PATH_FIELD) : NULL,
	};
	if (command->to_relay && !command->snapshot.directory)
		return nd_reject(err, -EBADMSG, "the snapshot's folder does not end");
	return 0;
}

int nd_wire_receive(int socket, struct nd_message *message, struct nd_error *err)
{
	return nd_socket_receive(socket, message, nd_dialect->message_size, err);
}

int nd_wire_decode(const struct nd_message *m, struct nd_command *command, struct nd_error *err)
{
	/* Most commands have a channel's key first, and nothing else. */
	*command = (struct nd_command){.kind = u32_at(m, 0), .key = u64_at(m, 4)};

	switch (command->kind) {
	case ND_ASK_CHANNEL_CREATION:
		return decode_ust_channel(m, command, err);
	case ND_ADD_CHANNEL:
		return decode_kernel_channel(m, command, err);
	case ND_CREATE_TRACE_CHUNK:
		return decode_new_chunk(m, command, err);
	case ND_ADD_STREAM:
		command->key = u64_at(m, 12);
		command->cpu = u32_at(m, 20);
		break;
	case ND_ADD_RELAYD_SOCKET:
		decode_relay_socket(m, command);
		break;
	case ND_DESTROY_RELAYD:
		decode_relay(m, 4, command);
		break;
	case ND_DATA_PENDING:
		command->session = u64_at(m, 4);
		break;
	case ND_PUSH_METADATA:
		command->fragment =
			(struct nd_fragment){u64_at(m, 12), u64_at(m, 20), u64_at(m, 28)};
		break;
	case ND_SNAPSHOT_CHANNEL:
		return decode_snapshot(m, command, err);
	case ND_DISCARDED_EVENTS:
	case ND_LOST_PACKETS:
		command->key = u64_at(m, 12);
		break;
	case ND_ROTATE_CHANNEL:
		command->key = u64_at(m, 16);
		break;
	case ND_INIT:
		memcpy(command->daemon_uuid, m->bytes + 4, ND_UUID_SIZE);
		break;
	case ND_CLOSE_TRACE_CHUNK:
		decode_chunk_name(m, command);
		command->chunk_end = (struct nd_chunk_end){decode_fate(m), u64_at(m, 29)};
		break;
	case ND_TRACE_CHUNK_EXISTS:
		decode_chunk_name(m, command);
		break;
	case ND_RECLAIM_SESSION_OWNER_ID:
		command->session = u64_at(m, 4);
		command->writer = u32_at(m, 12);
		break;
	case ND_GET_CHANNELS_MEMORY_USAGE:
	case ND_RECLAIM_CHANNELS_MEMORY:
		command->memory = (struct nd_memory_request){u64_at(m, 4), age_at(m, 12),
							     m->bytes[21], u64_at(m, 22)};
		break;
	default:
		break;
	}
	return 0;
}

static void put(struct nd_reply *reply, const void *bytes, size_t size)
{
	memcpy(reply->bytes + reply->size, bytes, size);
	reply->size += size;
}

/* Little-endian, so a narrower code is the first of the same bytes. */
static void put_code(struct nd_reply *reply, int32_t code)
{
	put(reply, &code, nd_dialect->frames_messages ? sizeof(uint8_t) : sizeof(code));
}

static void put_status_before(struct nd_reply *reply, int32_t status, uint32_t payload_size)
{
	reply->size = 0;
	put_code(reply, status);
	if (nd_dialect->frames_messages)
		put(reply, &payload_size, sizeof(payload_size));
}

void nd_wire_put_status(struct nd_reply *reply, int32_t status)
{
	put_status_before(reply, status, 0);
}

void nd_wire_put_number(struct nd_reply *reply, uint32_t number)
{
	reply->size = 0;
	put(reply, &number, sizeof(number));
}

void nd_wire_put_count(struct nd_reply *reply, uint64_t count)
{
	reply->size = 0;
	put(reply, &count, sizeof(count));
}

void nd_wire_put_channel_status(struct nd_reply *reply, int32_t status, uint64_t key,
				uint32_t stream_count)
{
	reply->size = 0;
	put_code(reply, status);
	put(reply, &key, sizeof(key));
	put(reply, &stream_count, sizeof(stream_count));
}

void nd_wire_put_chunk_closed(struct nd_reply *reply, int32_t status, const char *path)
{
	const uint32_t size = (uint32_t)strnlen(path, PATH_FIELD - 2) + 1;

	reply->size = 0;
	put_code(reply, status);
	put(reply, &size, sizeof(size));
	put(reply, path, size - 1);
	put(reply, "", 1);
}

int nd_wire_send_status(int socket, int32_t status, struct nd_error *err)
{
	struct nd_reply reply;

	nd_wire_put_status(&reply, status);
	return nd_socket_send(socket, reply.bytes, reply.size, err);
}

int nd_wire_send_memory(int socket, const struct nd_memory_entry *entries, size_t count,
			uint32_t *last_word, struct nd_error *err)
{
	const size_t size = count * sizeof(*entries), before_last = size - sizeof(*last_word);
	struct nd_reply head;

	put_status_before(&head, ND_STATUS_OK, (uint32_t)(sizeof(uint32_t) + size));
	*last_word = (uint32_t)count;
	if (count == 0)
		return nd_socket_send(socket, head.bytes, head.size, err);
	put(&head, &count, sizeof(uint32_t));
	memcpy(last_word, (const char *)entries + before_last, sizeof(*last_word));
	return nd_socket_send(socket, head.bytes, head.size, err)
		       ?: nd_socket_send(socket, entries, before_last, err);
}

static void begin_notice(struct nd_reply *reply, uint8_t kind, uint64_t size)
{
	reply->size = 0;
	if (!nd_dialect->frames_messages)
		return;
	put(reply, &kind, sizeof(kind));
	put(reply, &size, sizeof(size));
}

void nd_wire_put_ready(struct nd_reply *reply)
{
	begin_notice(reply, NOTICE_STATUS, sizeof(uint8_t));
	put_code(reply, ND_STATUS_READY);
}

void nd_wire_put_reclaim_ended(struct nd_reply *reply, uint64_t token)
{
	const uint8_t succeeded = true;

	begin_notice(reply, NOTICE_RECLAIM_ENDED, sizeof(token) + sizeof(succeeded));
	put(reply, &token, sizeof(token));
	put(reply, &succeeded, sizeof(succeeded));
}

struct nd_metadata_request nd_wire_metadata_request(const struct nd_metadata_source *source)
{
	return (struct nd_metadata_request){source->session, source->registry, LONG_BIT,
					    source->application_uid, source->key};
}

bool nd_wire_write_sample(int pipe, const struct nd_monitor_sample *sample)
{
	const uint64_t total[] = {sample->key, sample->lowest_usage, sample->highest_usage,
				  sample->stored_bytes};
	const uint64_t difference[] = {
		sample->key, sample->session, sample->lowest_usage, sample->highest_usage,
		sample->stored_bytes - MIN(sample->stored_bytes, sample->told_bytes)};

	return (nd_dialect->samples_differences ? write(pipe, difference, sizeof(difference))
						: write(pipe, total, sizeof(total))) > 0;
}
