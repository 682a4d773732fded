/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/byte_source.h"

#include "common/cleanup.h"

#include <errno.h>
#include <string.h>

#define MAX_NOTE (256 * ND_KIB) /* which the smallest reserve of a collector has room for */

enum {
	DEPTH = 32
};

struct note {
	struct cds_list_head link;
	struct nd_notes *notes;
	size_t size;
	uint8_t bytes[];
};

struct nd_notes {
	struct nd_stream stream;
	struct nd_sink *sink; /* until it starts */
	struct cds_list_head waiting;
	bool closing;
	uint64_t added_bytes; /* the supplier's */
};

static struct nd_notes *notes_of(struct nd_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct nd_notes, stream);
}

static bool take(struct nd_stream *stream, struct nd_packet *packet)
{
	struct nd_notes *notes = notes_of(stream);

	if (cds_list_empty(&notes->waiting)) {
		if (notes->closing)
			nd_stream_end(stream);
		return false;
	}

	struct note *note = cds_list_first_entry(&notes->waiting, struct note, link);
	cds_list_del(&note->link);
	packet->data = note->bytes;
	packet->size = note->size;
	packet->copy = note;
	return true;
}

static void release(struct nd_stream *stream, struct nd_packet *packet)
{
}

static void sink_closed(struct nd_stream *stream, bool whole)
{
}

static void finished(struct nd_stream *stream)
{
	nd_stream_deinit(stream);
	free(notes_of(stream));
}

static void start(void *argument)
{
	struct nd_notes *notes = argument;

	nd_stream_start(&notes->stream, notes->sink);
}

struct nd_notes *nd_notes_start(struct nd_drain *drain, struct nd_sink *sink, struct nd_error *err)
{
	static const struct nd_source_ops source = {
		.take = take, .release = release, .sink_closed = sink_closed, .finished = finished};
	ND_CLEANUP(nd_freep) struct nd_notes *notes = malloc(sizeof(*notes));

	if (!notes) {
		nd_fail(err, -ENOMEM, "making a stream");
		return NULL;
	}
	*notes = (struct nd_notes){.sink = sink, .waiting = CDS_LIST_HEAD_INIT(notes->waiting)};
	if (nd_stream_init(&notes->stream, &source, nd_drain_home(drain), DEPTH, err) < 0)
		return NULL;
	nd_loop_call(nd_drain_loop(drain), start, notes);
	return ND_TAKE(notes);
}

static void add(void *argument)
{
	struct note *note = argument;

	cds_list_add_tail(&note->link, &note->notes->waiting);
	nd_stream_wake(&note->notes->stream);
}

int nd_notes_add(struct nd_notes *notes, const void *bytes, size_t size, struct nd_error *err)
{
	for (size_t done = 0, part; done < size; done += part) {
		part = MIN(size - done, MAX_NOTE);

		struct note *note = malloc(sizeof(*note) + part);
		if (!note)
			return nd_fail(err, -ENOMEM, "copying a description");
		*note = (struct note){.notes = notes, .size = part};
		memcpy(note->bytes, (const uint8_t *)bytes + done, part);
		notes->added_bytes += part;
		nd_loop_call(notes->stream.loop, add, note);
	}
	return 0;
}

static void close_notes(void *argument)
{
	struct nd_notes *notes = argument;

	notes->closing = true;
	nd_stream_hurry(&notes->stream);
}

void nd_notes_close_patiently(struct nd_notes *notes)
{
	nd_loop_call(notes->stream.loop, close_notes, notes);
}

static void close_by_deadline(void *argument)
{
	struct nd_notes *notes = argument;

	nd_stream_set_deadline(&notes->stream);
	close_notes(notes);
}

void nd_notes_close(struct nd_notes *notes)
{
	nd_loop_call(notes->stream.loop, close_by_deadline, notes);
}

bool nd_notes_are_stored(struct nd_notes *notes)
{
	return notes->stream.stored_bytes == notes->added_bytes;
}
