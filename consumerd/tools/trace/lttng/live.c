/* SPDX-License-Identifier: GPL-2.0-only */
/* A live session at lttng-relayd, as a cursor that gives no events but adds those that do.
 *
 * libbabeltrace2's own viewer fetches a packet only when its turn comes, by when a program's
 * streams may have been closed, and it stops at a new program whose first packet began earlier than
 * what it has given. So we fetch all streams at once into temporary files, and have the library
 * read those in batches. Our own time is the watermark: no packet that is yet to be read begins
 * earlier.
 */
#include "consumerd/tools/trace/lttng/trace.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/units.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/tools/trace/lttng/viewer.h"
#include "consumerd/tools/trace/survey/metadata.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define MAX_BATCH (16 * ND_MIB) /* for each stream */

/* numadrain keeps a stream that has ended open for a second. */
#define MAX_PAUSE (900 * ND_MILLISECOND)

/* lttng-consumerd can show a trace's first packets before its metadata. */
#define METADATA_TIMEOUT (10 * ND_SECOND)

struct stream {
	struct nd_viewer_stream at_relay;
	enum {
		OPEN,
		ENDED,	/* it has said that there is no more */
		CLOSED, /* and lttng-relayd has let go of it */
		CUT,	/* closed without saying so */
	} state;
	bool has_past; /* `last` is the packet before the next, or zeros at the stream's start */
	bool lacks_packet; /* after `last` */
	struct nd_ctf_packet last;
	uint64_t known_until; /* cycles */
	uint64_t found_at;    /* it has no event before this time */

	struct nd_viewer_index index; /* the last */
	bool is_held;		      /* its packet waits for the metadata */

	int batch; /* -1 while there is none */
	uint64_t batch_size, batch_begin;
};

struct trace {
	uint64_t id;
	bool is_of_process, has_marked_end;
	uint64_t metadata_stream;
	bool has_metadata_stream, is_described;
	int metadata;
	uint64_t metadata_size;
	uint64_t awaited_since; /* when a packet first had to wait for it */
	struct nd_trace_metadata description;
	ND_LIST(struct stream) streams;
};

struct session {
	struct nd_cursor cursor;
	struct nd_reading *reading;
	const char *url, *host;
	struct nd_viewer viewer;
	struct nd_stand_in keeper; /* keeps the temporary folder between batches */
	ND_LIST(struct trace) traces;
	bool has_processes;
	uint64_t polled_at;
	uint64_t latest; /* the last time that any stream has told of */
};

struct gap_cursor {
	struct nd_cursor cursor;
	bool given;
};

static enum nd_step give_gap(struct nd_cursor *cursor)
{
	struct gap_cursor *gap = ND_CONTAINER_OF(cursor, struct gap_cursor, cursor);

	if (gap->given)
		return ND_STEP_END;
	gap->given = true;
	return ND_STEP_EVENT;
}

static void free_gap(struct nd_cursor *cursor)
{
	free(ND_CONTAINER_OF(cursor, struct gap_cursor, cursor));
}

/* `stream` is NULL for a gap in all of them. */
static void add_gap(struct session *session, const struct stream *stream, struct nd_event event)
{
	struct nd_reading *reading = session->reading;
	char *channel = strdupa(stream ? stream->at_relay.name : ""), *cpu = strrchr(channel, '_');

	event.cpu = cpu ? strtoul(cpu + 1, NULL, 10) : ND_UNKNOWN_CPU;
	*(cpu ?: strchr(channel, '\0')) = '\0';
	event.time = MAX(event.time, session->cursor.event.time);
	event.end = MAX(event.end, event.time);
	if (event.end < reading->selection->begin ||
	    (stream && (!nd_selection_has_channel(reading->selection, channel) ||
			!nd_selection_has_cpu(reading->selection, event.cpu))))
		return;
	event.host = session->host;
	event.channel = stream ? nd_names_add_once(&reading->channels, channel) : "";

	struct gap_cursor *gap = nd_allocated(malloc(sizeof(*gap)));
	*gap = (struct gap_cursor){.cursor = {give_gap, free_gap, event}};
	nd_merge_add(&reading->merge, &gap->cursor);
}

static uint64_t time_of(const struct trace *trace, uint64_t cycles)
{
	return trace->is_described && cycles ? nd_trace_time(&trace->description, cycles) : 0;
}

static uint64_t complete_until(const struct trace *trace, const struct stream *stream)
{
	return MAX(time_of(trace, stream->known_until), stream->found_at);
}

/* The library sees only those within a batch. */
static void add_gaps_before(struct session *session, const struct trace *trace,
			    const struct stream *stream, const struct nd_packet_facts *next)
{
	const struct nd_packet_facts *last = &stream->last.facts;
	const uint64_t expected = stream->last.size ? last->sequence + 1 : 0;
	struct nd_event gap = {.time = time_of(trace, last->end ?: next->begin)};

	if (next->sequence > expected) {
		gap.kind = ND_EVENT_LOST_PACKETS;
		gap.end = time_of(trace, next->begin);
		gap.lost = next->sequence - expected;
		add_gap(session, stream, gap);
	}
	if (next->discarded > last->discarded) {
		gap.kind = ND_EVENT_LOST_EVENTS;
		gap.end = time_of(trace, next->end);
		gap.lost = next->discarded - last->discarded;
		add_gap(session, stream, gap);
	}
}

static void add_uncounted_gap(struct session *session, uint64_t begin)
{
	add_gap(session, NULL,
		(struct nd_event){.kind = ND_EVENT_LOST_EVENTS,
				  .time = begin,
				  .end = session->latest,
				  .lost = ND_UNKNOWN_COUNT});
}

static int fetch_metadata(struct session *session, struct trace *trace, struct nd_error *err)
{
	if (!trace->has_metadata_stream)
		return 0;

	int r = nd_viewer_get_metadata(&session->viewer, trace->metadata_stream, trace->metadata,
				       &trace->metadata_size, err);
	trace->has_metadata_stream = r > 0;
	if (r < 0 || trace->is_described || trace->metadata_size == 0)
		return MIN(r, 0);
	if (nd_trace_metadata_read(&trace->description, nd_fd_path(trace->metadata, "").text, err) <
	    0)
		return err->code;
	trace->is_described = true;
	session->host = nd_names_add_once(&session->reading->hosts, trace->description.host);
	return 0;
}

static int fetch_packet(struct session *session, struct trace *trace, struct stream *stream,
			const struct nd_viewer_index *index, struct nd_error *err)
{
	uint8_t header[ND_CTF_MAX_HEADER] = {0};
	const uint64_t start = stream->batch_size;
	struct nd_ctf_packet packet;

	if (stream->batch < 0 && (stream->batch = nd_stand_in_new_file(err)) < 0)
		return err->code;

	int r = nd_viewer_get_packet(&session->viewer, stream->at_relay.id, index, stream->batch,
				     &stream->batch_size, err);
	if (r < 0)
		return r;
	/* The next packet's number, or the stream's end, shows the gap. */
	stream->state = OPEN;
	stream->lacks_packet = r == 0 || !trace->is_described;
	if (stream->lacks_packet) {
		stream->batch_size = start;
		return 0;
	}
	if (pread(stream->batch, header, sizeof(header), (off_t)start) < 0 ||
	    !nd_ctf_packet_parse(&trace->description.layout, header, index->size, &packet))
		return nd_reject(err, -EBADMSG, "%s has a damaged packet", stream->at_relay.name);
	if (start == 0)
		stream->batch_begin = packet.facts.begin;
	if (start == 0 && stream->has_past)
		add_gaps_before(session, trace, stream, &packet.facts);
	stream->last = packet;
	stream->has_past = true;
	stream->known_until = index->end;
	return 0;
}

static bool awaits_metadata(const struct session *session, struct trace *trace)
{
	if (trace->is_described)
		return false;
	trace->awaited_since = trace->awaited_since ?: session->polled_at;
	return session->polled_at - trace->awaited_since < METADATA_TIMEOUT;
}

static int poll_stream(struct session *session, struct trace *trace, struct stream *stream,
		       struct nd_error *err)
{
	struct nd_viewer_index index = {.kind = ND_VIEWER_PACKET};

	while (index.kind == ND_VIEWER_PACKET && stream->state < CLOSED &&
	       stream->batch_size < MAX_BATCH) {
		if (!stream->is_held && nd_viewer_get_index(&session->viewer, stream->at_relay.id,
							    &stream->index, err) < 0)
			return err->code;
		index = stream->index;
		if (index.kind == ND_VIEWER_NOT_YET)
			break;
		if ((index.has_new_metadata || !trace->is_described) &&
		    fetch_metadata(session, trace, err) < 0)
			return err->code;
		stream->is_held = index.kind == ND_VIEWER_PACKET && awaits_metadata(session, trace);
		if (stream->is_held)
			break;
		if (index.kind == ND_VIEWER_PACKET) {
			if (fetch_packet(session, trace, stream, &index, err) < 0)
				return err->code;
		} else if (index.kind == ND_VIEWER_CLOSED) {
			stream->state = stream->state == ENDED ? CLOSED : CUT;
		} else if (index.kind == ND_VIEWER_FAILED) {
			stream->state = CUT;
			stream->lacks_packet = true;
		} else if (index.end >
			   stream->known_until) { /* see `lingers` in sinks/relayd/stream.c */
			stream->state = index.end == stream->known_until + 1 ? ENDED : OPEN;
			stream->known_until = index.end;
			trace->has_marked_end |= stream->state == ENDED;
		}
	}
	session->latest = MAX(session->latest, time_of(trace, stream->known_until));
	return 0;
}

static struct trace *trace_of(struct session *session, uint64_t id)
{
	for (ND_EACH(trace, &session->traces))
		if (trace->id == id)
			return trace;

	struct trace *trace = nd_list_add(&session->traces);
	*trace = (struct trace){.id = id, .metadata = -1};
	return trace;
}

static int add_streams(struct session *session, const nd_viewer_streams *found, bool from_start,
		       uint64_t since, struct nd_error *err)
{
	for (ND_EACH(at_relay, found)) {
		struct trace *trace = trace_of(session, at_relay->trace);

		trace->is_of_process = at_relay->is_of_process;
		session->has_processes |= at_relay->is_of_process;
		if (!at_relay->is_metadata) {
			*nd_list_add(&trace->streams) = (struct stream){
				*at_relay, .has_past = from_start, .found_at = since, .batch = -1};
			continue;
		}
		nd_closep(&trace->metadata);
		trace->metadata_size = 0;
		trace->metadata_stream = at_relay->id;
		trace->has_metadata_stream = true;
		if ((trace->metadata = nd_stand_in_new_file(err)) < 0)
			return err->code;
	}
	return 0;
}

static void streams_deinit(nd_viewer_streams *streams)
{
	free(streams->items);
}

/* New streams come last: one that appears after that has no event before the times read here. */
static int poll_session(struct session *session, struct nd_error *err)
{
	const uint64_t since = session->latest;
	ND_CLEANUP(streams_deinit) nd_viewer_streams found = {0};

	for (ND_EACH(trace, &session->traces))
		for (ND_EACH(stream, &trace->streams))
			if (poll_stream(session, trace, stream, err) < 0)
				return err->code;
	return nd_viewer_get_new_streams(&session->viewer, &found, err)
		       ?: add_streams(session, &found, true, since, err);
}

/* Up to when all packets have been fetched. */
static uint64_t find_watermark(const struct session *session)
{
	uint64_t watermark = session->latest + 1;

	for (ND_EACH(trace, &session->traces))
		for (ND_EACH(stream, &trace->streams))
			if (stream->state == OPEN)
				watermark = MIN(watermark, complete_until(trace, stream));
	return MAX(watermark, session->cursor.event.time);
}

static int read_batches(struct session *session, struct trace *trace, uint64_t watermark,
			struct nd_error *err)
{
	ND_CLEANUP(nd_stand_in_remove) struct nd_stand_in folder = {0};

	for (ND_EACH(stream, &trace->streams)) {
		if (stream->batch_size == 0 || time_of(trace, stream->batch_begin) > watermark)
			continue;
		if (ftruncate(stream->batch, (off_t)stream->batch_size) < 0)
			return nd_fail(err, -errno, "trimming a temporary file");
		stream->batch_size = 0;
		if (nd_stand_in_add(&folder, stream->at_relay.name, nd_take_fd(&stream->batch),
				    err) < 0)
			return err->code;
	}
	if (!folder.path)
		return 0;
	if (fetch_metadata(session, trace, err) < 0 ||
	    nd_stand_in_add(&folder, ND_METADATA_FILE, fcntl(trace->metadata, F_DUPFD_CLOEXEC, 0),
			    err) < 0)
		return err->code;
	return nd_ports_open_batch(session->reading, session->url, &folder,
				   session->cursor.event.time, err);
}

static void trace_deinit(struct trace *trace)
{
	for (ND_EACH(stream, &trace->streams))
		nd_closep(&stream->batch);
	free(trace->streams.items);
	nd_closep(&trace->metadata);
}

static bool is_finished(const struct trace *trace)
{
	for (ND_EACH(stream, &trace->streams))
		if (stream->state < CLOSED || stream->batch_size > 0)
			return false;
	return true;
}

/* A stream that never had a packet or a beacon has no end to mark. */
static void note_cuts(struct session *session, const struct trace *trace)
{
	uint64_t first = UINT64_MAX;

	for (ND_EACH(stream, &trace->streams))
		if (stream->lacks_packet || (trace->is_of_process && stream->state == CUT &&
					     (stream->known_until || !trace->has_marked_end)))
			first = MIN(first, complete_until(trace, stream));
	if (first != UINT64_MAX)
		add_uncounted_gap(session, first);
}

/* lttng-relayd keeps a trace until its viewer has asked for metadata after the last. Returns
 * whether any has streams to read. */
static int drop_finished_traces(struct session *session, struct nd_error *err)
{
	bool has_streams = false;

	for (size_t i = session->traces.count; i-- > 0;) {
		struct trace *trace = &session->traces.items[i];

		has_streams |= !is_finished(trace);
		if (!is_finished(trace))
			continue;
		note_cuts(session, trace);
		for (ND_EACH(stream, &trace->streams))
			nd_closep(&stream->batch);
		trace->streams.count = 0;
		if (fetch_metadata(session, trace, err) < 0)
			return err->code;
		if (trace->has_metadata_stream)
			continue;
		trace_deinit(trace);
		*trace = session->traces.items[--session->traces.count];
	}
	return has_streams;
}

/* Returns 0 once the session has ended. */
static int advance(struct session *session, struct nd_error *err)
{
	const uint64_t before = session->latest, last_start = session->polled_at;

	session->polled_at = nd_now();
	if (poll_session(session, err) < 0)
		return err->code;
	if (nd_now() - last_start > MAX_PAUSE &&
	    session->has_processes) /* a program may have come and gone */
		add_uncounted_gap(session, before);

	const uint64_t watermark = find_watermark(session);
	for (ND_EACH(trace, &session->traces))
		if (read_batches(session, trace, watermark, err) < 0)
			return err->code;

	const int has_streams = drop_finished_traces(session, err);
	session->cursor.event.time = watermark;
	return has_streams ?: session->viewer.sessions.count > 0;
}

static enum nd_step step(struct nd_cursor *cursor)
{
	struct session *session = ND_CONTAINER_OF(cursor, struct session, cursor);
	struct nd_error err, ignored;
	const int r = advance(session, &err);

	if (r > 0)
		return ND_STEP_IDLE;
	if (r < 0)
		nd_reading_add_fault(session->reading, session->url, &err);
	for (ND_EACH(trace, &session->traces)) {
		trace->has_metadata_stream = false;
		read_batches(session, trace, UINT64_MAX, &ignored);
	}
	return ND_STEP_END;
}

static void free_session(struct nd_cursor *cursor)
{
	struct session *session = ND_CONTAINER_OF(cursor, struct session, cursor);

	for (ND_EACH(trace, &session->traces))
		trace_deinit(trace);
	free(session->traces.items);
	nd_viewer_close(&session->viewer);
	nd_stand_in_remove(&session->keeper);
	free(session);
}

void nd_live_session_open(struct nd_reading *reading, const char *url)
{
	struct session *session = nd_allocated(malloc(sizeof(*session)));
	ND_CLEANUP(streams_deinit) nd_viewer_streams found = {0};
	struct nd_error err;

	*session = (struct session){
		.cursor = {.step = step, .free = free_session},
		.reading = reading,
		.url = url,
		.host = "",
	};
	if (nd_viewer_attach(&session->viewer, url, &found, &err) < 0 ||
	    nd_stand_in_begin(&session->keeper, &err) < 0 ||
	    add_streams(session, &found, false, 0, &err) < 0) {
		nd_reading_add_fault(reading, url, &err);
		free_session(&session->cursor);
		return;
	}
	session->polled_at = nd_now();
	reading->has_nanoseconds = true;
	nd_merge_add(&reading->merge, &session->cursor);
}
