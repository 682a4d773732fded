/* SPDX-License-Identifier: GPL-2.0-only */
/* The input is a series of a session daemon's messages. Each is two bytes of length, then its first
 * bytes, of which the last fills the rest. Those that push metadata go on to one cache. It is read
 * in each dialect. */
#include "common/cleanup.h"
#include "consumerd/sources/lttng/stream/ring.h"
#include "consumerd/sources/lttng/ust/metadata_cache.h"
#include "consumerd/sources/lttng/wire/wire.h"
#include "tests/fuzz/target.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>

enum {
	MAX_MESSAGES = 16,
	MAX_FRAGMENT = 8192,
};

static void check_string(const struct nd_message *message, const char *string, size_t limit)
{
	const char *start = (const char *)message->bytes;

	require(string && string >= start && string < start + sizeof(message->bytes));
	require(strlen(string) < limit);
}

static void check_channel(const struct nd_message *message,
			  const struct nd_channel_settings *channel)
{
	check_string(message, channel->name, NAME_MAX + 1);
	check_string(message, channel->directory, PATH_MAX);
	require(*channel->name && !strchr(channel->name, '/'));
}

static void check_ust_channel(const struct nd_message *message,
			      const struct nd_channel_settings *channel)
{
	check_channel(message, channel);
	check_string(message, channel->shm_root, PATH_MAX);
	check_string(message, channel->shm_prefix, PATH_MAX);
	require(powerof2(channel->packet_size) && channel->packet_size >= (size_t)getpagesize());
	require(powerof2(channel->packet_count) && channel->packet_count > 0);
}

static void check_command(const struct nd_message *message, const struct nd_command *command)
{
	if (command->kind == ND_ASK_CHANNEL_CREATION)
		check_ust_channel(message, &command->channel);
	else if (command->kind == ND_ADD_CHANNEL)
		check_channel(message, &command->channel);
	else if (command->kind == ND_CREATE_TRACE_CHUNK)
		check_string(message, command->new_chunk.name, NAME_MAX);
	else if (command->kind == ND_SNAPSHOT_CHANNEL && command->to_relay)
		check_string(message, command->snapshot.directory, PATH_MAX);
}

/* Each byte of metadata tells its place, so one that is missing or misplaced shows. */
static uint8_t text_at(uint64_t offset)
{
	return 1 + offset % 251;
}

/* As in the daemon, a fragment that is empty or fails the check never reaches the cache. */
static void push(struct nd_metadata_cache *cache, const struct nd_fragment *fragment)
{
	uint8_t text[MAX_FRAGMENT];
	struct nd_error err;
	int ends[2];

	if (nd_metadata_check_fragment(fragment, &err) < 0 || fragment->size == 0 ||
	    fragment->size > sizeof(text))
		return;
	for (size_t i = 0; i < fragment->size; i++)
		text[i] = text_at(fragment->offset + i);
	require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	require(write(ends[0], text, fragment->size) == (ssize_t)fragment->size);
	require(nd_metadata_cache_receive(cache, fragment, ends[1], &err) == ND_STATUS_OK);
	close(ends[0]);
	close(ends[1]);
}

static void check_packets(struct nd_metadata_cache *cache)
{
	struct nd_metadata_feed *feed = nd_metadata_cache_take_feed(cache);
	ND_CLEANUP(nd_freep) uint8_t *packet = malloc(feed->packet_size);
	const struct nd_metadata_header *header = (void *)packet;
	size_t offset = 0, text_size;
	struct nd_error err;
	bool restarts;

	require(packet);
	for (ssize_t size; (size = feed->ops->next(feed, packet, &restarts, &err)) != 0;) {
		const bool is_plain = nd_dialect->has_plain_metadata;

		require(is_plain ||
			(header->packet_bits == size * 8 && header->content_bits <= size * 8));
		for (size_t i = is_plain ? 0 : sizeof(*header);
		     i < (is_plain ? (size_t)size : header->content_bits / 8); i++)
			require(packet[i] == text_at(offset++));
	}
	free(nd_metadata_cache_copy_text(cache, &text_size));
	require(offset == text_size);
	feed->ops->free(feed);
}

static void read_messages(struct fuzz_input input)
{
	const struct nd_channel_settings settings = {.packet_size = (size_t)getpagesize()};
	struct nd_metadata_cache *cache;
	struct nd_error err;

	require(nd_metadata_cache_new(&cache, &(struct nd_metadata_source){0}, &settings,
				      (struct nd_slot_parent){0}, &err) == 0);
	for (unsigned i = 0; i < MAX_MESSAGES && input.size > 0; i++) {
		struct nd_message message;
		struct nd_command command;
		size_t length = fuzz_take_number(&input, 2);
		struct fuzz_input start = fuzz_take_bytes(&input, MIN(length, sizeof(message)));

		memset(&message, start.size > 0 ? start.bytes[start.size - 1] : 0, sizeof(message));
		memcpy(&message, start.bytes, start.size);
		if (nd_wire_decode(&message, &command, &err) < 0)
			continue;
		check_command(&message, &command);
		if (command.kind == ND_PUSH_METADATA)
			push(cache, &command.fragment);
	}
	check_packets(cache);
	nd_metadata_cache_unref(cache);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	for (nd_dialect = nd_dialects; nd_dialect < nd_dialects + ND_DIALECT_COUNT; nd_dialect++)
		read_messages((struct fuzz_input){bytes, size});
	return 0;
}
