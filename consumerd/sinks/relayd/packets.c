/* SPDX-License-Identifier: GPL-2.0-only */
/* Sends a stream's packets from the ring or the reserve, without their padding. */
#include "common/log.h"
#include "consumerd/sinks/relayd/gather.h"
#include "consumerd/sinks/relayd/stream.h"

/* Small packets share a send. */
#define ENOUGH_FOR_A_SEND (256 * ND_KIB)

enum {
	PACKETS_PER_SEND = 16
};

static size_t content_size(const struct nd_packet *packet)
{
	return packet->facts.content_bits / 8;
}

static size_t size_on_wire(const struct nd_packet *packet)
{
	return sizeof(struct nd_relayd_packet_header) + content_size(packet);
}

static size_t room_for_indexes(struct nd_relayd_stream *stream)
{
	return ND_RELAYD_WAITING_INDEXES - (stream->sent - stream->indexed);
}

bool nd_relayd_stream_can_send(struct nd_relayd_stream *stream)
{
	struct nd_relayd_sink *sink = nd_relayd_stream_sink(stream);

	return stream->content != ND_CONTENT_METADATA && sink && sink->entered &&
	       nd_relayd_next_packet(sink) && room_for_indexes(stream) > 0;
}

/* The packet may have been parked since the last send. */
static void gather_content(struct nd_relayd_gather *gather, const struct nd_packet *packet)
{
	size_t offset = gather->skip, size;

	gather->skip = 0;
	for (; offset < content_size(packet) && !nd_relayd_gather_is_full(gather); offset += size) {
		const uint8_t *run = nd_packet_run(packet, offset, &size);

		size = MIN(size, content_size(packet) - offset);
		nd_relayd_gather_add(gather, run, size);
	}
}

/* lttng-relayd starts files by this rule, and does not say when it reuses one. */
static void count_files(struct nd_relayd_stream *stream, size_t size)
{
	const struct nd_relayd_stream_facts *facts = &stream->facts;

	if (facts->file_size_limit > 0 && stream->file_size + size > facts->file_size_limit) {
		stream->file_size = 0;
		if (++stream->file_count == ND_RELAYD_UNLIMITED_FILES &&
		    facts->file_count_limit == ND_RELAYD_UNLIMITED_FILES)
			nd_log_error("%s: %s/%s has %d files, and now overwrites its oldest",
				     stream->session->label, facts->path, facts->name,
				     ND_RELAYD_UNLIMITED_FILES);
	}
	stream->file_size += size;
}

void nd_relayd_stream_packet_sent(struct nd_relayd_stream *stream, struct nd_packet *packet)
{
	struct nd_disk_queue_counters *counters = nd_disk_queue_counters(stream->disk_queue);

	counters->stored_bytes += packet->size;
	counters->error = 0;
	cds_list_del(&packet->link);
	nd_packet_stored(packet);
}

static void note_sent(struct nd_relayd_stream *stream, struct nd_relayd_sink *sink, size_t size)
{
	struct nd_packet *packet;

	stream->sent_of_next += size;
	while ((packet = nd_relayd_next_packet(sink)) &&
	       stream->sent_of_next >= size_on_wire(packet)) {
		stream->sent_of_next -= size_on_wire(packet);
		stream->indexes[stream->sent++ % ND_RELAYD_WAITING_INDEXES] =
			(struct nd_relayd_index){packet->size, packet->facts};
		if (stream->content != ND_CONTENT_INDEXED_PACKETS)
			stream->indexed = stream->sent;
		stream->rotate_position = packet->facts.sequence + 1;
		count_files(stream, packet->size);
		nd_relayd_stream_packet_sent(stream, packet);
		nd_relayd_stream_wake(stream);
	}
	stream->sender.mid_packet = stream->sent_of_next > 0;
}

ssize_t nd_relayd_stream_send(struct nd_relayd_sender *sender, int socket)
{
	struct nd_relayd_stream *stream = ND_CONTAINER_OF(sender, struct nd_relayd_stream, sender);
	struct nd_relayd_sink *sink = nd_relayd_stream_sink(stream);
	struct nd_relayd_packet_header headers[PACKETS_PER_SEND];
	struct nd_relayd_gather gather = {.skip = stream->sent_of_next};
	struct nd_packet *packet;
	size_t count = 0;

	if (!nd_relayd_stream_can_send(stream))
		return 0;

	/* After the rest of a packet, it is another stream's turn. */
	size_t limit = sender->mid_packet ? 1 : MIN(PACKETS_PER_SEND, room_for_indexes(stream));
	cds_list_for_each_entry(packet, &sink->packets, link) {
		if (packet->size > UINT32_MAX)
			return -EMSGSIZE;
		headers[count] = nd_relayd_packet_header(
			stream->handle, stream->sent + count, (uint32_t)content_size(packet),
			(uint32_t)(packet->size - content_size(packet)));
		nd_relayd_gather_add(&gather, headers[count].bytes, sizeof(*headers));
		gather_content(&gather, packet);
		if (++count == limit || gather.size >= ENOUGH_FOR_A_SEND)
			break;
	}

	ssize_t sent = nd_relayd_gather_send(&gather, socket);
	if (sent > 0)
		note_sent(stream, sink, (size_t)sent);
	return sent;
}
