/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/record/source.h"

#include "common/clock.h"
#include "consumerd/sources/ftrace/record/state.h"

#include <errno.h>

static void chunk_finished(struct nd_task *task)
{
	struct nd_ftrace_chunk *chunk = ND_CONTAINER_OF(task, struct nd_ftrace_chunk, finished);
	struct nd_ftrace_snapshot *snapshot = chunk->owner;

	nd_ftrace_chunk_free(ND_TAKE(snapshot->chunk));
}

/* With the lock. */
static int fill(struct nd_ftrace_snapshot *snapshot, struct nd_ftrace *source, struct nd_error *err)
{
	struct nd_ftrace_chunk *chunk = snapshot->chunk;

	if (nd_ftrace_chunk_open(chunk, source->setup.engine, &source->instance.rings,
				 &source->descriptions.current, err) < 0)
		return err->code;
	for (size_t i = 0; i < source->member_count; i++)
		nd_ftrace_node_write_history(&source->members[i].node, chunk->sinks,
					     &snapshot->job);
	snapshot->stream_count = chunk->cpu_count;

	ND_CLEANUP(nd_freep) char *latest = nd_namer_read(&source->namer, &(struct nd_error){0});
	nd_recent_tasks_learn(&source->recent_tasks, latest ?: "", nd_now());
	source->chunk_lacks_tasks = true;

	ND_CLEANUP(nd_freep) char *tasks = nd_recent_tasks_text(&source->recent_tasks);
	return tasks ? nd_ftrace_chunk_add_tasks(chunk, tasks, err)
		     : nd_fail(err, -ENOMEM, "naming the tasks");
}

void nd_ftrace_snapshot_begin(struct nd_ftrace_snapshot *snapshot, struct nd_ftrace *source,
			      struct nd_ftrace_store *store, struct nd_loop *loop)
{
	struct nd_ftrace_chunk *chunk = nd_ftrace_chunk_new(&source->instance.rings);

	*snapshot = (struct nd_ftrace_snapshot){.loop = loop, .chunk = chunk};
	nd_snapshot_job_init(&snapshot->job);
	if (!chunk) {
		nd_fail(&snapshot->error, -ENOMEM, "beginning a chunk");
		return;
	}
	chunk->owner = snapshot;
	chunk->gauge.home = loop;
	chunk->finished.run = chunk_finished;

	/* Without the lock, or a frozen disk would stop a recording that goes to another. */
	snapshot->error.code =
		nd_ftrace_chunk_create(chunk, store, nd_ftrace_head_size(source), &snapshot->error);
	if (snapshot->error.code == 0) {
		pthread_mutex_lock(&source->lock);
		snapshot->error.code = fill(snapshot, source, &snapshot->error);
		pthread_mutex_unlock(&source->lock);
	}
	if (chunk->trace_chunk)
		nd_ftrace_chunk_close(chunk, false);
	else
		chunk_finished(&chunk->finished);
}

int nd_ftrace_snapshot_finish(struct nd_ftrace_snapshot *snapshot, struct nd_window *window,
			      struct nd_error *err)
{
	*window = nd_snapshot_job_await(&snapshot->job, snapshot->stream_count);
	while (snapshot->chunk)
		nd_loop_step(snapshot->loop);
	if (snapshot->error.code == 0 && snapshot->job.incomplete)
		return nd_reject(err, -EIO, "some of it could not be written");
	*err = snapshot->error;
	return err->code;
}
