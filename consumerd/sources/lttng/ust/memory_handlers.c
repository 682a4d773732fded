/* SPDX-License-Identifier: GPL-2.0-only */
/* The commands behind `lttng list`'s memory figures and `lttng reclaim-memory`. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/list.h"
#include "consumerd/sources/lttng/control/handlers.h"
#include "consumerd/sources/lttng/stream/data_stream.h"
#include "consumerd/sources/lttng/ust/data_channel.h"
#include "consumerd/sources/lttng/wire/wire.h"

#include <errno.h>
#include <inttypes.h>

/* How long a reclaim waits for its packets to be stored, while no other command is served. */
#define MAX_LINGER (250 * ND_MILLISECOND)
#define LINGER_STEP (2 * ND_MILLISECOND)

enum {
	MAX_KEYS = 1 << 20
};

/* An entry for each stream of the channels that a command names, in their order. */
struct answer {
	ND_LIST(struct nd_memory_entry) entries;
	ND_LIST(struct asked {
		struct nd_channel *channel;
		size_t first_entry;
	})
	channels;
};

static void answer_deinit(struct answer *answer)
{
	free(answer->entries.items);
	free(answer->channels.items);
}

/* A per-process channel can go at any time. The session daemon still needs an entry for its key. */
static int receive_keys(struct nd_exchange *exchange, struct answer *answer, struct nd_error *err)
{
	const uint64_t count = exchange->command.memory.key_count;

	exchange->broken = true;
	if (count > MAX_KEYS)
		return nd_reject(err, -EBADMSG, "it names %" PRIu64 " channels", count);
	for (uint64_t i = 0, key; i < count; i++) {
		if (nd_socket_receive(exchange->socket, &key, sizeof(key), err) < 0)
			return err->code;

		struct nd_channel *channel = nd_channels_find(&exchange->connection->channels, key);
		const bool has_rings = channel && !channel->settings.is_metadata &&
				       exchange->connection->setup.domain == ND_LTTNG_UST;
		if (has_rings)
			*nd_list_add(&answer->channels) =
				(struct asked){channel, answer->entries.count};
		for (unsigned cpu = 0; cpu < (has_rings ? channel->stream_count : 1); cpu++)
			*nd_list_add(&answer->entries) = (struct nd_memory_entry){.key = key};
	}
	exchange->broken = false;
	return 0;
}

static int send_answer(struct nd_exchange *exchange, const struct answer *answer,
		       struct nd_error *err)
{
	uint32_t last_word;
	int r = nd_wire_send_memory(exchange->socket, answer->entries.items, answer->entries.count,
				    &last_word, err);

	exchange->count = last_word;
	exchange->broken = r < 0;
	return r;
}

int nd_handle_memory_usage(struct nd_exchange *exchange, struct nd_error *err)
{
	ND_CLEANUP(answer_deinit) struct answer answer = {0};

	if (receive_keys(exchange, &answer, err) < 0)
		return err->code;
	for (ND_EACH(asked, &answer.channels))
		nd_ust_data_channel_measure(asked->channel,
					    &answer.entries.items[asked->first_entry]);
	return send_answer(exchange, &answer, err);
}

struct round {
	const struct nd_memory_request *request; /* NULL after the first */
	struct nd_memory_entry *entries;	 /* the present channel's, by CPU */
	bool has_pending;
};

static void visit_stream(struct nd_lttng_stream *stream, void *argument)
{
	struct round *round = argument;
	struct nd_memory_entry *entry = &round->entries[stream->cpu];

	if (round->request) {
		nd_data_stream_count_reclaimed(stream, &(struct nd_memory_entry){0});
		nd_data_stream_reclaim(stream, round->request->age, round->request->only_consumed);
	}
	nd_data_stream_count_reclaimed(stream, entry);
	round->has_pending |= entry->pending > 0;
}

/* True if some packets have yet to be stored. */
static bool visit_streams(struct answer *answer, const struct nd_memory_request *request)
{
	struct round round = {.request = request};

	for (ND_EACH(asked, &answer->channels)) {
		round.entries = &answer->entries.items[asked->first_entry];
		nd_channel_for_each_stream(asked->channel, visit_stream, &round);
	}
	return round.has_pending;
}

/* The end is announced with the reply, even if some packets give their memory back later. During
 * another command, that notice would hold up the thread that answers our requests for metadata. */
int nd_handle_reclaim(struct nd_exchange *exchange, struct nd_error *err)
{
	const struct timespec step = nd_timespec(LINGER_STEP);
	const uint64_t deadline = nd_now() + MAX_LINGER;
	ND_CLEANUP(answer_deinit) struct answer answer = {0};
	struct nd_reply notice;

	if (receive_keys(exchange, &answer, err) < 0)
		return err->code;
	for (bool waits = visit_streams(&answer, &exchange->command.memory);
	     waits && nd_now() < deadline; waits = visit_streams(&answer, NULL))
		nanosleep(&step, NULL);
	nd_wire_put_reclaim_ended(&notice, exchange->command.memory.token);
	nd_state_notify(exchange->connection->setup.state, notice.bytes, notice.size);
	return send_answer(exchange, &answer, err);
}
