/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/chunks.h"

#include "common/cleanup.h"

#include <errno.h>
#include <string.h>

void nd_chunk_forget(struct nd_chunk *chunk)
{
	cds_list_del(&chunk->link);
	nd_slot_free(chunk->slot);
	free(chunk);
}

static void chunk_finished(struct nd_task *task)
{
	nd_chunk_forget(ND_CONTAINER_OF(task, struct nd_chunk, finished));
}

struct nd_chunk_slot *nd_chunk_slot_new(struct nd_chunks *chunks, const struct nd_command *command)
{
	struct nd_chunk_slot *slot = nd_slot_new(
		nd_state_top(chunks->state), sizeof(*slot) + strlen(command->new_chunk.name) + 1);

	if (!slot)
		return NULL;
	*slot = (struct nd_chunk_slot){
		.session = command->session,
		.id = command->chunk,
		.created = command->new_chunk.time,
		.peer = command->peer,
		.uid = command->new_chunk.uid,
		.gid = command->new_chunk.gid,
		.to_relay = command->to_relay,
	};
	stpcpy(slot->name, command->new_chunk.name);
	nd_slot_publish(slot, ND_SLOT_CHUNK);
	return slot;
}

int nd_chunks_add(struct nd_chunks *chunks, struct nd_chunk_slot *slot, struct nd_chunk **result,
		  struct nd_error *err)
{
	struct nd_chunk *chunk = slot ? malloc(sizeof(*chunk)) : NULL;

	if (!chunk) {
		nd_slot_free(slot);
		return nd_fail(err, -ENOMEM, "recording a chunk");
	}
	*chunk = (struct nd_chunk){
		.slot = slot,
		.session = slot->session,
		.id = slot->id,
		.is_snapshot = *slot->name,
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

struct nd_chunk *nd_chunks_find_kept(struct nd_chunks *chunks, uint64_t id)
{
	struct nd_chunk *chunk;

	cds_list_for_each_entry(chunk, &chunks->all, link)
		if (nd_slot_as_parent(chunk->slot).id == id && chunk->trace_chunk)
			return chunk;
	return NULL;
}

struct nd_chunk *nd_chunks_find_current(struct nd_chunks *chunks, uint64_t session)
{
	struct nd_chunk *chunk;

	cds_list_for_each_entry(chunk, &chunks->all, link)
		if (chunk->session == session && chunk->trace_chunk && !chunk->slot->is_closed)
			return chunk;
	return NULL;
}

void nd_chunk_note_closing(struct nd_chunk *chunk, struct nd_chunk_end end)
{
	if (chunk->slot->is_closed)
		return;
	chunk->slot->end = end;
	chunk->slot->is_closed = true;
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
