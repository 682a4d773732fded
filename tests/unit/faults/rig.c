/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/unit/faults/rig.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/formats/ctf/index.h"
#include "consumerd/sinks/file/file_chunk.h"
#include "tests/unit/faults/clock.h"
#include "tests/unit/faults/disk.h"
#include "tests/unit/faults/log.h"
#include "tests/unit/scratch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define SINK_TICK (500 * ND_MILLISECOND)
#define NODE_MEMORY ND_GIB

enum {
	RESERVE_PAGES = 48,
	TRIES_AT_LASTING_FAULT = 2,
	SECONDS_TO_HANG = 60,
};

const char *const rig_stream_names[] = {"routed", "plain", "metadata"};
const char *const rig_chunk_names[] = {"out/first", "out/second", "out/snapshot"};

void rig_make_machine(const char *io)
{
	scratch_write("sys/devices/system/node/online", "0-1");
	scratch_write("sys/devices/system/cpu/online", "0-1");
	for (unsigned node = 0; node < 2; node++) {
		const char *folder = scratch_format("sys/devices/system/node/node%u", node);

		scratch_write(scratch_format("%s/cpulist", folder), scratch_format("%u", node));
		scratch_write(scratch_format("%s/meminfo", folder),
			      scratch_format("MemTotal: %u kB", (unsigned)(NODE_MEMORY / ND_KIB)));
	}
	scratch_write("config.yaml",
		      scratch_format("io: %s\n"
				     "rings: [64KiB]\n"
				     "disks: [out/disk0, out/disk1]\n"
				     "nodes: {0: {reserve: %dKiB}, 1: {disks: []}}\n",
				     io, RESERVE_PAGES * getpagesize() / 1024));
	scratch_folder("out");
	source_make_packets();
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* clearing one would be a tenth of each run */
}

void rig_init(struct rig *rig, const struct fault *fault)
{
	*rig = (struct rig){.fault = *fault};
	assert_int_equal(scratch_remove("out"), 0);
	assert_int_equal(mkdir("out", 0700) | mkdir("out/disk0", 0700) | mkdir("out/disk1", 0700),
			 0);
	for (int chunk = 0; chunk < CHUNK_COUNT; chunk++) {
		assert_int_equal(mkdir(rig_chunk_names[chunk], 0700), 0);
		rig->chunks[chunk].directory = open(rig_chunk_names[chunk], O_RDONLY);
		assert_int_equal(mkdirat(rig->chunks[chunk].directory, ND_INDEX_FOLDER, 0700), 0);
	}
	log_clear();
}

/* The first error ends the scenario. */
static bool succeeds(struct rig *rig, int result, const struct nd_error *err)
{
	if (result < 0) {
		nd_log_error("returned: %s", err->text);
		rig->error = *err;
		rig->error.code = result;
	}
	return result >= 0;
}

static int make_plan(struct rig *rig, struct nd_error *err)
{
	ND_CLEANUP(nd_topology_deinit) struct nd_topology topology = {0};
	ND_CLEANUP(nd_config_deinit) struct nd_config config = {0};
	struct nd_affinity real, made_up;

	nd_cpuset_parse("0-1", &made_up.allowed, err);
	made_up.inherited = made_up.allowed;
	if (nd_config_load(&config, "config.yaml", err) < 0 || nd_affinity_probe(&real, err) < 0 ||
	    nd_topology_read(&topology, scratch_root(), &made_up, err) < 0 ||
	    nd_plan_build(&rig->plan, &config, &topology, err) < 0)
		return err->code;

	struct nd_plan *plan = rig->plan;
	rig->plan_is_wrong = plan->drain_count != 2 || !plan->notes;
	for (size_t i = 0; i < plan->drain_count; i++) {
		rig->plan_is_wrong |= plan->nodes[i].memory_bytes != NODE_MEMORY ||
				      plan->nodes[i].memory_node != (int)i;
		plan->drains[i].runs_on = real.inherited;
	}
	plan->disks[1].device++; /* so that one can fail alone */
	return 0;
}

void rig_start(struct rig *rig)
{
	struct nd_error err = {0};
	struct nd_io *io;

	if (succeeds(rig, make_plan(rig, &err), &err) &&
	    succeeds(rig, nd_io_sync_new(&io, &err), &err) &&
	    succeeds(rig, nd_loop_new(&rig->loop, io, &err), &err))
		succeeds(rig, nd_engine_start(&rig->engine, rig->plan, rig->loop, &err), &err);
}

/* Something to do or to ask on a stream's thread. */
struct errand {
	struct source *source;
	struct nd_sink *sink;
	unsigned number;
	bool (*question)(struct source *source);
	struct nd_snapshot_job *job;
	struct nd_error *err;
	int result;
};

static int run(void (*function)(void *errand), struct errand errand)
{
	nd_loop_call(errand.source->stream.loop, function, &errand);
	return errand.result;
}

static void ask(void *argument)
{
	struct errand *errand = argument;

	errand->result = errand->question(errand->source);
}

/* The clock moves by `pace` at each look. After a fault it always reaches the sinks' next retry. */
static void await(struct rig *rig, struct source *source, bool (*question)(struct source *source),
		  uint64_t pace, bool may_never_be)
{
	time_t deadline = time(NULL) + SECONDS_TO_HANG;
	unsigned tries = 0;

	while (!run(ask, (struct errand){.source = source, .question = question})) {
		const char *victim = injector_victim();

		if (victim && rig->fault.lasting && may_never_be &&
		    tries++ == TRIES_AT_LASTING_FAULT)
			return;
		if (time(NULL) > deadline) {
			/* No later test could run beside the threads that are left. */
			fprintf(stderr, "Hung after failing operation %u, %s. The log:\n%s",
				rig->fault.number, victim ?: "none", log_text());
			abort();
		}
		usleep(20);
		clock_advance(victim ? SINK_TICK : pace);
	}
}

static bool has_taken_all(struct source *source)
{
	return source->taken == source->offered;
}

static bool has_written_all(struct source *source)
{
	return has_taken_all(source) && source->stream.backlog == 0;
}

static bool is_settled(struct source *source)
{
	return nd_stream_settled(&source->stream);
}

static bool has_one_sink(struct source *source)
{
	return source->open_sinks == 1;
}

static bool is_not_recalled(struct source *source)
{
	return !source->stream.history.is_being_read;
}

static bool has_finished(struct source *source)
{
	return source->finished;
}

static void settle(struct rig *rig, struct source *source)
{
	await(rig, source, has_written_all, 0, true);
	await(rig, source, is_settled, SINK_TICK, true);
}

static struct nd_drain *drain_of(struct rig *rig, enum stream_id stream)
{
	return nd_engine_drain_of(rig->engine, stream != ROUTED);
}

static int open_folder(struct rig *rig, enum chunk_id id, struct nd_error *err)
{
	static const char *const identities[] = {"daemon/1/1", "daemon/1/2", "daemon/1/3"};
	const struct nd_chunk_request request = {
		.chunk = {.id = id, .name = "", .domain = "ust"},
		.directory = nd_take_fd(&rig->chunks[id].directory),
		.uid = geteuid(),
		.gid = getegid(),
		.identity = identities[id],
	};

	return nd_file_chunk_new(rig->engine, &request, &rig->chunks[id].trace_chunk, err);
}

/* NULL after an error, be it an earlier step's. */
static struct nd_sink *make_sink(struct rig *rig, enum stream_id stream, enum chunk_id id)
{
	struct nd_error err = {0};
	struct nd_sink *sink = NULL;

	if (rig->error.code ||
	    (!rig->chunks[id].trace_chunk && !succeeds(rig, open_folder(rig, id, &err), &err)))
		return NULL;

	struct nd_trace_chunk *chunk = rig->chunks[id].trace_chunk;
	const struct nd_sink_request request = {
		.directory = "",
		.name = rig_stream_names[stream],
		.drain = drain_of(rig, stream),
		.content = stream == METADATA ? ND_CONTENT_METADATA : ND_CONTENT_INDEXED_PACKETS,
		.cpu = stream != ROUTED,
		.file_size_limit = stream == ROUTED ? RIG_SIZE_LIMIT : 0,
		.irreplaceable = stream == METADATA,
		.shm_root = stream == ROUTED && id == FIRST ? "/rings" : NULL,
	};
	return succeeds(rig, chunk->ops->make_sink(chunk, &request, &sink, &err), &err) ? sink
											: NULL;
}

static void switch_sink(void *argument)
{
	struct errand *errand = argument;
	struct source *source = errand->source;

	source->chunk = errand->number;
	source->open_sinks++;
	if (source->stream.sink)
		nd_stream_switch_sink(&source->stream, errand->sink);
	else
		nd_stream_start(&source->stream, errand->sink);
}

void rig_switch(struct rig *rig, enum stream_id stream, enum chunk_id chunk)
{
	struct source *source = &rig->sources[stream];
	struct nd_sink *sink = make_sink(rig, stream, chunk);
	struct nd_error err = {0};

	if (!sink)
		return;
	if (!source->stream.packets &&
	    !succeeds(rig, source_init(source, nd_drain_home(drain_of(rig, stream)), &err), &err))
		sink->ops->abandon(sink);
	else
		run(switch_sink, (struct errand){.source = source, .sink = sink, .number = chunk});
}

static void offer(void *argument)
{
	struct errand *errand = argument;

	errand->source->offered += errand->number;
	nd_stream_wake(&errand->source->stream);
}

void rig_record(struct rig *rig, enum stream_id stream, unsigned packets)
{
	if (rig->error.code)
		return;
	run(offer, (struct errand){.source = &rig->sources[stream], .number = packets});
	settle(rig, &rig->sources[stream]);
}

void rig_rotate_on_stalled_disk(struct rig *rig, enum chunk_id chunk, unsigned packets)
{
	struct source *source = &rig->sources[ROUTED];

	disk_stall(true);
	rig_switch(rig, ROUTED, chunk);
	if (!rig->error.code) {
		run(offer, (struct errand){.source = source, .number = packets});
		await(rig, source, has_taken_all, 2 * ND_MILLISECOND, true);
	}
	disk_stall(false);
	if (rig->error.code)
		return;
	await(rig, source, has_one_sink, 0, true);
	settle(rig, source);
}

static void open_history(void *argument)
{
	struct errand *errand = argument;
	struct nd_stream *stream = &errand->source->stream;
	struct nd_stream_home *home = stream->home;

	errand->result = nd_histories_init(&home->histories, &home->reserve, 2, ND_NEVER / 2, 0,
					   errand->err);
	if (errand->result == 0)
		nd_history_open(&stream->history, &home->histories, 0);
}

void rig_keep_history(struct rig *rig)
{
	struct nd_error err = {0};

	if (!rig->error.code)
		succeeds(rig,
			 run(open_history,
			     (struct errand){.source = &rig->sources[ROUTED], .err = &err}),
			 &err);
}

static void note_incident(void *argument)
{
	struct nd_stream *stream = &((struct errand *)argument)->source->stream;

	nd_stream_record_incident(stream, &(struct nd_incident){.kind = ND_INCIDENT_STALL});
	nd_stream_record_loss(stream, &(struct nd_loss){.end = 1, .count.events = 1});
}

void rig_note_incident(struct rig *rig)
{
	if (rig->error.code)
		return;
	run(note_incident, (struct errand){.source = &rig->sources[ROUTED]});
	rig->incidents++;
}

static void write_history(void *argument)
{
	struct errand *errand = argument;
	struct nd_stream *stream = &errand->source->stream;

	for (struct nd_history_entry *entry = NULL;
	     (entry = nd_history_next(&stream->history, entry));)
		errand->result++;
	nd_stream_write_history(
		stream, &(struct nd_history_request){.job = errand->job, .sink = errand->sink});
}

void rig_snapshot(struct rig *rig)
{
	struct source *source = &rig->sources[ROUTED];
	struct nd_sink *sink = make_sink(rig, ROUTED, SNAPSHOT);
	struct nd_snapshot_job job;

	if (!sink)
		return;
	nd_snapshot_job_init(&job);
	rig->snapshot.packets = (unsigned)run(
		write_history, (struct errand){.source = source, .sink = sink, .job = &job});
	await(rig, source, is_not_recalled, 0, false);
	nd_snapshot_job_await(&job, 1);
	rig->snapshot.incomplete = job.incomplete;
}

static void chunk_finished(struct nd_task *task)
{
	ND_CONTAINER_OF(task, struct rig_chunk, finished)->closing = false;
}

void rig_close(struct rig *rig, enum chunk_id id, enum nd_close_action action)
{
	struct rig_chunk *chunk = &rig->chunks[id];
	struct nd_trace_chunk *trace_chunk = ND_TAKE(chunk->trace_chunk);

	if (!trace_chunk)
		return;
	chunk->closing = true;
	chunk->erased = action == ND_CHUNK_ERASED;
	chunk->finished.run = chunk_finished;
	trace_chunk->ops->close(trace_chunk, (struct nd_chunk_end){.action = action}, rig->loop,
				&chunk->finished);
}

void rig_stop(struct rig *rig)
{
	if (rig->engine)
		nd_engine_finish_streams(rig->engine, true);
	for (struct source *source = rig->sources; source < rig->sources + STREAM_COUNT; source++) {
		if (source->stream.packets)
			await(rig, source, has_finished, 0, false);
		nd_stream_deinit(&source->stream);
	}
	for (int chunk = 0; chunk < CHUNK_COUNT; chunk++) {
		rig_close(rig, chunk, ND_CHUNK_STAYS);
		while (rig->chunks[chunk].closing)
			nd_loop_step(rig->loop);
		nd_closep(&rig->chunks[chunk].directory);
	}
	for (size_t i = 0; rig->engine && i < rig->engine->drain_count; i++)
		rig->reserve_left_used += nd_drain_home(rig->engine->drains[i])->reserve.used;
	nd_engine_stop(rig->engine);
	nd_loop_free(rig->loop);
	nd_plan_free(rig->plan);
}
