/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/unit/source.h"

#include <stdio.h>
#include <unistd.h>

#define MAX_PAGE (64 * ND_KIB)

size_t source_packet_size(unsigned number)
{
	return (1 + number % 2) * (size_t)getpagesize();
}

/* Back to back, so that neighbours share a write. */
static uint8_t *place_of(unsigned number)
{
	static uint8_t room[(2 * SOURCE_MAX_PACKETS + 1) * MAX_PAGE];

	return room + -(uintptr_t)room % MAX_PAGE + (number + number / 2) * (size_t)getpagesize();
}

void source_make_packets(void)
{
	for (unsigned number = 0; number < SOURCE_MAX_PACKETS; number++)
		memset(place_of(number), (int)number + 1, source_packet_size(number));
}

const uint8_t *source_packet_bytes(unsigned number)
{
	return place_of(number);
}

static struct source *source_of(struct nd_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct source, stream);
}

static bool take(struct nd_stream *stream, struct nd_packet *packet)
{
	struct source *source = source_of(stream);
	unsigned number = source->taken;

	if (number == source->offered)
		return false;
	packet->data = source_packet_bytes(number);
	packet->size = source_packet_size(number);
	packet->facts = (struct nd_packet_facts){
		.begin = 10 * number + 1, .end = 10 * number + 9, .sequence = number};
	source->packets[source->taken++].chunk = source->chunk;
	return true;
}

static void release(struct nd_stream *stream, struct nd_packet *packet)
{
	struct source *source = source_of(stream);

	if (source->overwrites)
		memset(place_of(source->released), 0xff, source_packet_size(source->released));
	source->released++;
}

static void stored(struct nd_stream *stream, const struct nd_packet *packet)
{
	source_of(stream)->packets[packet->facts.sequence].stored++;
}

static void dropped(struct nd_stream *stream, const struct nd_packet *packet)
{
	source_of(stream)->packets[packet->facts.sequence].dropped++;
}

static enum nd_occupancy occupancy(struct nd_stream *stream)
{
	return source_of(stream)->offered - source_of(stream)->released > SOURCE_DEPTH
		       ? ND_OCCUPANCY_HIGH
		       : ND_OCCUPANCY_LOW;
}

static void obstructed(struct nd_stream *stream, enum nd_cause cause)
{
}

static void sink_closed(struct nd_stream *stream, bool whole)
{
	source_of(stream)->open_sinks--;
	source_of(stream)->damaged_sinks += !whole;
}

static void finished(struct nd_stream *stream)
{
	source_of(stream)->finished = true;
}

int source_init(struct source *source, struct nd_stream_home *home, struct nd_error *err)
{
	static const struct nd_source_ops ops = {
		.take = take,
		.release = release,
		.stored = stored,
		.dropped = dropped,
		.occupancy = occupancy,
		.obstructed = obstructed,
		.sink_closed = sink_closed,
		.finish = nd_stream_end,
		.finished = finished,
	};
	int r = nd_stream_init(&source->stream, &ops, home, SOURCE_DEPTH, err);

	source->stream.may_park = true;
	return r;
}

bool source_is_in_file(const char *path, unsigned first, unsigned end)
{
	FILE *file = fopen(path, "r");
	bool same = true;

	if (!file)
		return false;
	for (const uint8_t *byte = place_of(first); byte < place_of(end); byte++)
		same &= fgetc(file) == *byte;
	same &= fgetc(file) == EOF;
	fclose(file);
	return same;
}
