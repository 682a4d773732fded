/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/record/chunk.h"

#include "common/clock.h"
#include "consumerd/formats/dat/names.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define USUAL_TASK_NAMES_SIZE (256 * ND_KIB)

/* In one chunk, under `ulimit -f`. Finishing opens them all. */
#define FILES_PER_CPU 64

struct nd_ftrace_chunk *nd_ftrace_chunk_new(const struct nd_ftrace_ring_info *rings)
{
	struct nd_ftrace_chunk *chunk =
		calloc(1, sizeof(*chunk) + rings->cpu_count * sizeof(struct nd_sink *));

	if (chunk)
		chunk->cpu_count = rings->cpu_count;
	return chunk;
}

void nd_ftrace_chunk_free(struct nd_ftrace_chunk *chunk)
{
	nd_task_names_deinit(&chunk->names);
	free(chunk);
}

static int make_sinks(struct nd_ftrace_chunk *chunk, struct nd_engine *engine,
		      const struct nd_ftrace_ring_info *rings, uint64_t region_size,
		      struct nd_error *err)
{
	char name[32];
	struct nd_sink_request request = {
		.directory = ND_DAT_WORK_FOLDER,
		.name = name,
		.content = ND_CONTENT_PAGES,
		.packet_size = rings->batch_pages * rings->page_size,
		.packet_count = rings->page_count / rings->batch_pages,
		.file_size_limit = region_size,
		.head_size = chunk->head_size,
		.shm_root = "", /* its mark keeps a block for its ending */
	};

	for (; request.cpu < chunk->cpu_count; request.cpu++) {
		snprintf(name, sizeof(name), ND_DAT_STREAM_PREFIX "%u", request.cpu);
		request.region = request.cpu;
		request.drain = nd_engine_drain_of(engine, request.cpu);
		if (chunk->trace_chunk->ops->make_sink(chunk->trace_chunk, &request,
						       &chunk->sinks[request.cpu], err) < 0)
			return err->code;
	}
	return 0;
}

static int describe(struct nd_ftrace_chunk *chunk, struct nd_drain *drain,
		    const struct nd_dat_description *description, struct nd_error *err)
{
	const struct nd_sink_request request = {
		.directory = ND_DAT_WORK_FOLDER,
		.name = ND_DAT_DESCRIPTION,
		.drain = drain,
		.content = ND_CONTENT_METADATA,
		.irreplaceable = true,
	};
	struct nd_dat_heading heading = description->heading;
	struct nd_sink *sink;

	if (chunk->trace_chunk->ops->make_sink(chunk->trace_chunk, &request, &sink, err) < 0)
		return err->code;
	chunk->description = nd_byte_source_start(drain, sink, err);
	if (!chunk->description) {
		sink->ops->abandon(sink);
		return err->code;
	}

	heading.chunk = chunk->id;
	if (nd_byte_source_add(chunk->description, &heading, sizeof(heading), err) < 0)
		return err->code;
	for (enum nd_dat_part part = 0; part < ND_DAT_TASK_NAMES; part++)
		if (nd_byte_source_add(chunk->description, description->parts[part],
				       heading.part_sizes[part], err) < 0)
			return err->code;
	return 0;
}

int nd_ftrace_chunk_create(struct nd_ftrace_chunk *chunk, struct nd_ftrace_store *store,
			   uint64_t head_size, struct nd_error *err)
{
	chunk->id = nd_clock_time(CLOCK_REALTIME) / ND_MICROSECOND;
	chunk->head_size = head_size + USUAL_TASK_NAMES_SIZE;
	return store->open_chunk(store, chunk->id, chunk->head_size, &chunk->trace_chunk, err);
}

int nd_ftrace_chunk_open(struct nd_ftrace_chunk *chunk, struct nd_engine *engine,
			 const struct nd_ftrace_ring_info *rings,
			 const struct nd_dat_description *description, struct nd_error *err)
{
	const struct nd_dat_heading *heading = &description->heading;

	chunk->gauge.limit_per_cpu =
		MIN(heading->region_size / 4 * 3 / FILES_PER_CPU, rings->max_file_size) *
		FILES_PER_CPU;
	if (make_sinks(chunk, engine, rings, heading->region_size, err) == 0 &&
	    describe(chunk, engine->drains[0], description, err) == 0)
		return 0;

	for (unsigned cpu = 0; cpu < chunk->cpu_count && chunk->sinks[cpu]; cpu++)
		chunk->sinks[cpu]->ops->abandon(chunk->sinks[cpu]);
	return err->code;
}

int nd_ftrace_chunk_add_tasks(struct nd_ftrace_chunk *chunk, const char *text, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *new_lines = malloc(strlen(text) + 1);
	size_t size = 0;

	if (!new_lines)
		return nd_fail(err, -ENOMEM, "naming the tasks");
	for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
		size_t length = (size_t)(end + 1 - line);

		if (nd_task_names_learn(&chunk->names, line)) {
			memcpy(new_lines + size, line, length);
			size += length;
		}
	}
	return nd_byte_source_add(chunk->description, new_lines, size, err);
}

void nd_ftrace_chunk_close(struct nd_ftrace_chunk *chunk, bool rotates)
{
	if (chunk->description)
		(rotates ? nd_byte_source_close_without_deadline
			 : nd_byte_source_close)(ND_TAKE(chunk->description));
	chunk->trace_chunk->ops->close(chunk->trace_chunk,
				       (struct nd_chunk_end){ND_CHUNK_STAYS, (uint64_t)time(NULL)},
				       chunk->gauge.home, &chunk->finished);
}
