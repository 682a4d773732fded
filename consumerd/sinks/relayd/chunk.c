/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/relayd/chunk.h"

#include "common/clock.h"
#include "consumerd/sinks/relayd/sink.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* How long the opener's thread, which serves every session, waits for a reply. It counts from when
 * lttng-relayd fell silent, so one silence is waited for only once. */
#define MAX_WAIT (2 * ND_SECOND)

struct publication {
	struct nd_relayd_item item;
	struct nd_relayd_chunk *chunk;
};

static struct nd_relayd_chunk *chunk_of(struct nd_trace_chunk *chunk)
{
	return ND_CONTAINER_OF(chunk, struct nd_relayd_chunk, base);
}

struct nd_relayd_chunk *nd_relayd_chunk_ref(struct nd_relayd_chunk *chunk)
{
	chunk->references++;
	return chunk;
}

void nd_relayd_chunk_unref(struct nd_relayd_chunk *chunk)
{
	if (chunk && --chunk->references == 0)
		nd_loop_post(chunk->session->home, &chunk->free_task);
}

/* On the opener's thread, which may be waiting for a step until then. */
static void free_chunk(struct nd_task *task)
{
	struct nd_relayd_chunk *chunk = ND_CONTAINER_OF(task, struct nd_relayd_chunk, free_task);

	nd_loop_post(chunk->session->home, chunk->finished);
	nd_relayd_session_unref(chunk->session);
	sem_destroy(&chunk->creation.ended);
	sem_destroy(&chunk->closure.ended);
	free(chunk);
}

static void step_ended(struct nd_task *task)
{
	struct nd_relayd_chunk_step *step =
		ND_CONTAINER_OF(task, struct nd_relayd_chunk_step, item.request.done);

	step->succeeded = step->item.request.succeeded;
	sem_post(&step->ended);
	nd_relayd_chunk_unref(step->chunk);
}

static void begin_step(struct nd_relayd_chunk *chunk, struct nd_relayd_chunk_step *step,
		       enum nd_relayd_role role)
{
	step->chunk = nd_relayd_chunk_ref(chunk);
	step->item.request.home = chunk->session->control.loop;
	step->item.request.done.run = step_ended;
	sem_init(&step->ended, 0, 0);
	nd_relayd_queue_submit(&chunk->session->queue, &step->item, role, &chunk->state);
}

static void wait_for_step(struct nd_relayd_chunk_step *step)
{
	uint64_t silent_since = step->chunk->session->control.silent_since, now = nd_now();
	struct timespec deadline = nd_timespec(MIN(silent_since, now) + MAX_WAIT);

	TEMP_FAILURE_RETRY(sem_clockwait(&step->ended, CLOCK_MONOTONIC, &deadline));
}

static int make_sink(struct nd_trace_chunk *chunk, const struct nd_sink_request *request,
		     struct nd_sink **sink, struct nd_error *err)
{
	return nd_relayd_sink_new(chunk_of(chunk), request, sink, err);
}

/* A chunk that its session daemon never closed stays as it is: that request is empty. */
static void close_chunk(struct nd_trace_chunk *base, struct nd_chunk_end end, struct nd_loop *home,
			struct nd_task *finished)
{
	struct nd_relayd_chunk *chunk = chunk_of(base);

	chunk->finished = finished;
	chunk->closure.item.request.answer.location = chunk->location;
	if (end.time > 0 && !chunk->was_closed)
		nd_relayd_put_close_chunk(&chunk->closure.item.request.message, chunk->id, end);
	begin_step(chunk, &chunk->closure, ND_RELAYD_CLOSES);
	nd_relayd_chunk_unref(chunk);
}

static const char *locate(struct nd_trace_chunk *base)
{
	struct nd_relayd_chunk *chunk = chunk_of(base);

	wait_for_step(&chunk->closure);
	return chunk->closure.succeeded ? chunk->location : "";
}

static void published(struct nd_task *task)
{
	struct publication *publication =
		ND_CONTAINER_OF(task, struct publication, item.request.done);

	nd_relayd_chunk_unref(publication->chunk);
	free(publication);
}

static int publish(struct nd_trace_chunk *base, struct nd_error *err)
{
	struct nd_relayd_chunk *chunk = chunk_of(base);
	struct publication *publication = calloc(1, sizeof(*publication));

	if (!publication)
		return nd_fail(err, -ENOMEM, "showing streams to viewers");
	publication->chunk = nd_relayd_chunk_ref(chunk);
	publication->item.request.home = chunk->session->control.loop;
	publication->item.request.done.run = published;
	nd_relayd_put_streams_sent(&publication->item.request.message);
	nd_relayd_queue_submit(&chunk->session->queue, &publication->item,
			       ND_RELAYD_FOLLOWS_CREATION, &chunk->state);
	return 0;
}

int nd_relayd_chunk_new(struct nd_relayd_session *session, const struct nd_chunk_facts *facts,
			enum nd_chunk_past past, struct nd_trace_chunk **result,
			struct nd_error *err)
{
	static const struct nd_trace_chunk_ops ops = {
		.make_sink = make_sink,
		.close = close_chunk,
		.locate = locate,
		.publish = publish,
	};
	struct nd_relayd_chunk *chunk = calloc(1, sizeof(*chunk));

	if (!chunk)
		return nd_fail(err, -ENOMEM, "making a trace chunk");
	chunk->base.ops = &ops;
	chunk->session = nd_relayd_session_ref(session);
	chunk->id = facts->id;
	chunk->domain = facts->domain;
	chunk->was_closed = past == ND_CHUNK_WAS_CLOSED;
	chunk->references = 1;
	chunk->free_task.run = free_chunk;

	/* Another consumer may share the chunk, and counts on the session daemon's order. */
	if (past == ND_CHUNK_IS_NEW)
		nd_relayd_put_create_chunk(&chunk->creation.item.request.message, facts);
	begin_step(chunk, &chunk->creation, ND_RELAYD_CREATES);
	wait_for_step(&chunk->creation);
	*result = &chunk->base;
	return 0;
}
