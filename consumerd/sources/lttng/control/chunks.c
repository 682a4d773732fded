/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/chunks.h"

#include "common/cleanup.h"

#include <errno.h>

void nd_chunk_forget(struct nd_chunk *chunk)
{
	cds_list_del(&chunk->link);
	free(chunk);
}

static void chunk_finished(struct nd_task *task)
{
	nd_chunk_forget(ND_CONTAINER_OF(task, struct nd_chunk, finished));
}

int nd_chunks_add(struct nd_chunks *chunks, uint64_t session, uint64_t id, struct nd_chunk **result,
		  struct nd_error *err)
{
	struct nd_chunk *chunk = malloc(sizeof(*chunk));

	if (!chunk)
		return nd_fail(err, -ENOMEM, "recording a chunk");
	*chunk = (struct nd_chunk){
		.session = session,
		.id = id,
		.chunks = chunks,
		.finished.run = chunk_finished,
	};
	cds_list_add(&chunk->link, &chunks->all);
	*result = chunk;
	return 0;
}

struct nd_chunk *nd_chunks_find(struct nd_chunks *chunks, uint64_t session, uint64_t id)
{
	struct nd_chunk *chunk;

	cds_list_for_each_entry(chunk, &chunks->all, link)
		if (chunk->session == session && chunk->id == id)
			return chunk;
	return NULL;
}

bool nd_chunks_has_open(struct nd_chunks *chunks, uint64_t session)
{
	struct nd_chunk *chunk;

	cds_list_for_each_entry(chunk, &chunks->all, link)
		if (chunk->session == session && chunk->trace_chunk)
			return true;
	return false;
}

void nd_chunk_close(struct nd_chunk *chunk, struct nd_chunk_end end)
{
	struct nd_trace_chunk *trace_chunk = ND_TAKE(chunk->trace_chunk);

	if (!trace_chunk)
		return;
	chunk->closed_at = nd_loop_now(chunk->chunks->loop);
	trace_chunk->ops->close(trace_chunk, end, chunk->chunks->loop, &chunk->finished);
}

void nd_chunks_close_all(struct nd_chunks *chunks)
{
	struct nd_chunk *chunk;

	cds_list_for_each_entry(chunk, &chunks->all, link)
		nd_chunk_close(chunk, (struct nd_chunk_end){ND_CHUNK_STAYS});
}
