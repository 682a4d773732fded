/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/relayd/sink.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/sinks/relayd/stream.h"

#include <errno.h>

static struct nd_relayd_sink *sink_of(const struct nd_sink *sink)
{
	return ND_CONTAINER_OF(sink, struct nd_relayd_sink, sink);
}

static void start(struct nd_sink *base)
{
	nd_relayd_stream_add_sink(sink_of(base)->stream, sink_of(base));
}

/* A failed session will never store the packet, so it is pinned to keep it out of the reserve. */
static void queue(struct nd_sink *base, struct nd_packet *packet)
{
	struct nd_relayd_sink *sink = sink_of(base);

	packet->pinned = sink->chunk->session->failure;
	cds_list_add_tail(&packet->link, &sink->packets);
	sink->stream->has_beacon = false;
}

static void commit(struct nd_sink *base)
{
	if (base->erased)
		nd_relayd_stream_drop_cleared(sink_of(base)->stream, sink_of(base));
	nd_relayd_stream_commit(sink_of(base)->stream);
}

/* lttng-relayd has no place for a journal. */
static void record_loss(struct nd_sink *base, const struct nd_loss *loss)
{
	struct nd_relayd_session *session = sink_of(base)->chunk->session;

	if (loss->cause == ND_CAUSE_RELAY_FAILED && !session->failure &&
	    !atomic_exchange(&session->loss_logged, true))
		nd_log_warning("%s: it fell behind, so events were lost; `lttng list` counts them",
			       session->label);
}

static bool settled(const struct nd_sink *base)
{
	return nd_relayd_stream_has_stored(sink_of(base)->stream, sink_of(base));
}

static void close_sink(struct nd_sink *base)
{
	struct nd_relayd_sink *sink = sink_of(base);

	sink->closing = true;
	sink->stream->ending |= sink->owns_stream || base->stream->ending;
	nd_relayd_stream_wake(sink->stream);
}

static void free_sink(struct nd_relayd_sink *sink)
{
	if (sink->owns_stream)
		sink->stream->remote.ops->release(&sink->stream->remote);
	nd_relayd_chunk_unref(sink->chunk);
	free(sink);
}

void nd_relayd_sink_finish(struct nd_relayd_sink *sink, bool whole)
{
	cds_list_del(&sink->link);
	nd_sink_closed(&sink->sink, whole);
	free_sink(sink);
}

static void withdraw_from_chunk(struct nd_task *task)
{
	struct nd_relayd_sink *sink = ND_CONTAINER_OF(task, struct nd_relayd_sink, abandon_task);

	sink->chunk->state.expected--;
	nd_relayd_queue_review(&sink->chunk->session->queue);
	free_sink(sink);
}

static void abandon(struct nd_sink *base)
{
	nd_loop_post(sink_of(base)->chunk->session->control.loop, &sink_of(base)->abandon_task);
}

static int find_stream(struct nd_relayd_chunk *chunk, const struct nd_sink_request *request,
		       struct nd_relayd_stream **stream, struct nd_error *err)
{
	struct nd_remote_stream *remote = request->remote ? *request->remote : NULL;

	if (!remote) {
		if (nd_relayd_stream_new(stream, chunk, request, err) < 0)
			return err->code;
		if (request->remote)
			*request->remote = &(*stream)->remote;
		return 0;
	}
	*stream = ND_CONTAINER_OF(remote, struct nd_relayd_stream, remote);
	if ((*stream)->session != chunk->session)
		return nd_reject(err, -EXDEV, "%s cannot move to another lttng-relayd",
				 request->name);
	return 0;
}

int nd_relayd_sink_new(struct nd_relayd_chunk *chunk, const struct nd_sink_request *request,
		       struct nd_sink **result, struct nd_error *err)
{
	static const struct nd_sink_ops ops = {
		.start = start,
		.queue = queue,
		.commit = commit,
		.record_loss = record_loss,
		.settled = settled,
		.close = close_sink,
		.abandon = abandon,
	};
	ND_CLEANUP(nd_freep) struct nd_relayd_sink *sink = malloc(sizeof(*sink));
	struct nd_relayd_stream *stream;

	if (!sink)
		return nd_fail(err, -ENOMEM, "preparing %s", request->name);
	if (find_stream(chunk, request, &stream, err) < 0)
		return err->code;

	/* The engine reads `fault` only when the sink holds a stream up, and the cause of that is
	 * always lttng-relayd. */
	*sink = (struct nd_relayd_sink){
		.sink = {.ops = &ops,
			 .path = nd_disk_queue_path(stream->disk_queue),
			 .fault = ND_CAUSE_RELAY_FAILED},
		.stream = stream,
		.chunk = nd_relayd_chunk_ref(chunk),
		.owns_stream = !request->remote,
		.packets = CDS_LIST_HEAD_INIT(sink->packets),
		.abandon_task.run = withdraw_from_chunk,
	};
	sink->sink.continues = nd_slot_as_parent(stream->slot).id;
	if (stream->is_in_first_chunk && !stream->has_had_sink)
		stream->has_had_sink = true; /* which lttng-relayd has in the chunk already */
	else
		chunk->state.expected++;
	*result = &ND_TAKE(sink)->sink;
	return 0;
}
