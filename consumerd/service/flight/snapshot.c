/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/flight/snapshot.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/directory.h"
#include "common/tree.h"
#include "consumerd/engine/byte_source.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/service/dated_folder.h"
#include "consumerd/service/flight/firing.h"
#include "consumerd/sinks/file/home.h"
#include "consumerd/sources/ftrace/record/source.h"

#include <fcntl.h>
#include <uuid/uuid.h>

#define SUMMARY_FILE "snapshot.json"

struct writer {
	struct nd_flight_snapshot *snapshot;
	struct nd_flight_output *output;
	struct nd_loop *loop;
	int directory;
	struct nd_chunk_facts facts;
	struct nd_ftrace_store ftrace_store;
	struct nd_task summary_finished;
	bool summary_is_open;
};

static bool is_relayed(const struct nd_flight_output *output)
{
	return output->engine->plan->service.relay.collector_count > 0;
}

struct history_size {
	struct nd_drain *drain;
	uint64_t bytes;
};

static void add_history_size(void *argument)
{
	struct history_size *size = argument;

	size->bytes += nd_drain_home(size->drain)->histories.used;
}

static uint64_t estimate_size(const struct nd_flight_output *output)
{
	const struct nd_engine *engine = output->engine;
	struct history_size size = {0};

	if (output->ftrace)
		size.bytes = nd_ftrace_head_size(output->ftrace) * MAX(engine->plan->disk_count, 1);
	for (size_t i = 0; i < engine->drain_count; i++) {
		size.drain = engine->drains[i];
		nd_loop_call(nd_drain_loop(size.drain), add_history_size, &size);
	}
	return size.bytes;
}

static int make_room(const struct nd_flight_output *output, struct nd_error *err)
{
	const struct nd_flight_settings *settings = output->settings;
	uint64_t needed = estimate_size(output);

	if (settings->when_full == ND_WHEN_FULL_DELETE_OLDEST && needed <= output->quota)
		nd_quota_enforce(output->top, settings->output, output->quota - needed, "");

	uint64_t used = nd_quota_measure(output->top);
	if (used + needed <= output->quota)
		return 0;
	return nd_reject(err, -EDQUOT,
			 "it would take about %s, and %s already has %s of its quota of %s",
			 nd_size_format(needed).text, settings->output, nd_size_format(used).text,
			 nd_size_format(output->quota).text);
}

/* To a collector or an archive, a snapshot is a session, which is named after its folder. */
static int make_directory(struct writer *writer, struct nd_error *err)
{
	struct nd_flight_output *output = writer->output;
	struct nd_flight_snapshot *snapshot = writer->snapshot;
	uint64_t time = snapshot->firings->time + nd_wall_clock_offset();

	writer->facts = (struct nd_chunk_facts){.created = time / ND_SECOND, .name = ""};
	uuid_generate_random(writer->facts.origin);
	writer->directory = nd_dated_folder_make(output->top, "", (time_t)writer->facts.created,
						 output->folder_count++, snapshot->name, err);
	if (writer->directory < 0) {
		*snapshot->name = '\0';
		return nd_wrap(err, "%s", output->settings->output);
	}

	/* The session daemon writes as each session's owner. */
	if (output->group != ND_NO_GROUP && fchown(writer->directory, (uid_t)-1, output->group) < 0)
		return nd_fail(err, -errno, "giving its folder to the group");
	return 0;
}

static int make_chunk(struct writer *writer, const char *domain, struct nd_trace_chunk **chunk,
		      struct nd_error *err)
{
	struct nd_output *chunks = writer->output->sessions.inner;
	char origin[UUID_STR_LEN], identity[128];
	struct nd_chunk_request request = {
		.chunk = writer->facts,
		.directory =
			nd_directory_make(writer->directory, domain, ND_TRACE_FOLDER_MODE, err),
		.uid = geteuid(),
		.gid = getegid(),
		.identity = identity,
	};

	if (request.directory < 0)
		return request.directory;
	request.chunk.domain = domain;
	uuid_unparse_lower(request.chunk.origin, origin);
	snprintf(identity, sizeof(identity), "%s/0/0/%s", origin, domain);
	return chunks->make(chunks, &request, chunk, err);
}

static int open_ftrace_chunk(struct nd_ftrace_store *store, uint64_t id, uint64_t head_size,
			     struct nd_trace_chunk **chunk, struct nd_error *err)
{
	struct writer *writer = ND_CONTAINER_OF(store, struct writer, ftrace_store);
	ND_CLEANUP(nd_closep)
	int work = nd_directory_make(writer->directory, ND_FTRACE_DOMAIN "/" ND_DAT_WORK_FOLDER,
				     ND_TRACE_FOLDER_MODE, err);

	return work < 0 ? work : make_chunk(writer, ND_FTRACE_DOMAIN, chunk, err);
}

static int finish_ftrace(struct writer *writer, struct nd_ftrace_snapshot *ftrace,
			 struct nd_snapshot_part *part)
{
	if (nd_ftrace_snapshot_finish(ftrace, &part->window, &part->error) < 0)
		return part->error.code;
	if (!is_relayed(writer->output) &&
	    faccessat(writer->directory, ND_FTRACE_DOMAIN "/" ND_DAT_WORK_FOLDER, F_OK, 0) == 0)
		return nd_reject(&part->error, -EIO, "it is unfinished, until `numadrain recover`");
	return 0;
}

/* The ftrace part is written concurrently with the LTTng sessions. */
static void write_parts(struct writer *writer)
{
	struct nd_flight_snapshot *snapshot = writer->snapshot;
	struct nd_flight_output *output = writer->output;
	const struct nd_path_text path = nd_directory_path(writer->directory);
	struct nd_chunk_facts facts = writer->facts;
	struct nd_ftrace_snapshot ftrace;

	if (output->ftrace) {
		snapshot->part_count++;
		nd_ftrace_snapshot_begin(&ftrace, output->ftrace, &writer->ftrace_store,
					 writer->loop);
	}
	for (size_t i = 0; i < output->settings->session_count; i++) {
		struct nd_snapshot_part *part = &snapshot->parts[snapshot->part_count++];

		facts.id++;
		part->session = output->settings->sessions[i];
		part->error.code =
			nd_flight_sessions_record(&output->sessions, part->session, path.text,
						  &facts, &part->window, &part->error);
	}
	if (output->ftrace)
		snapshot->parts->error.code = finish_ftrace(writer, &ftrace, snapshot->parts);
}

static void summary_finished(struct nd_task *task)
{
	ND_CONTAINER_OF(task, struct writer, summary_finished)->summary_is_open = false;
}

static int store_text(struct nd_trace_chunk *chunk, struct nd_drain *drain, const char *text,
		      struct nd_error *err)
{
	const struct nd_sink_request request = {.directory = "",
						.name = SUMMARY_FILE,
						.drain = drain,
						.content = ND_CONTENT_METADATA};
	struct nd_sink *sink;

	if (chunk->ops->make_sink(chunk, &request, &sink, err) < 0)
		return err->code;

	struct nd_byte_source *source = nd_byte_source_start(drain, sink, err);
	if (!source) {
		sink->ops->abandon(sink);
		return err->code;
	}

	int r = nd_byte_source_add(source, text, strlen(text), err);
	nd_byte_source_close(source);
	return r;
}

static int write_summary(struct writer *writer, struct nd_error *err)
{
	ND_CLEANUP(nd_freep)
	char *text = nd_snapshot_summary(writer->snapshot, writer->output->settings);
	struct nd_trace_chunk *chunk;

	if (!text)
		return nd_fail(err, -ENOMEM, "writing its summary");
	if (make_chunk(writer, ND_SUMMARY_DOMAIN, &chunk, err) < 0)
		return err->code;

	int r = store_text(chunk, writer->output->engine->drains[0], text, err);
	writer->summary_is_open = true;
	chunk->ops->close(chunk, (struct nd_chunk_end){ND_CHUNK_STAYS, (uint64_t)time(NULL)},
			  writer->loop, &writer->summary_finished);
	while (writer->summary_is_open)
		nd_loop_step(writer->loop);
	return r;
}

/* A session that has traced nothing has lost nothing. */
static int check_parts(const struct nd_flight_snapshot *snapshot, struct nd_error *err)
{
	for (const struct nd_snapshot_part *part = snapshot->parts;
	     part < snapshot->parts + snapshot->part_count; part++) {
		if (part->error.code == 0 || part->error.code == -ENODATA)
			continue;
		return nd_reject(err, -EIO, "%s%s: %s", part->session ? "session " : "ftrace",
				 part->session ?: "", part->error.text);
	}
	return 0;
}

static int write_folder(struct writer *writer, struct nd_error *err)
{
	struct nd_flight_snapshot *snapshot = writer->snapshot;

	if (make_directory(writer, err) < 0)
		return err->code;
	write_parts(writer);

	int r = write_summary(writer, err);
	if (is_relayed(writer->output)) { /* the local folders only supplied names */
		nd_tree_prune(writer->directory);
		unlinkat(writer->output->top, snapshot->name, AT_REMOVEDIR);
	}
	return check_parts(snapshot, err) ?: r;
}

int nd_flight_snapshot_write(struct nd_flight_snapshot *snapshot, struct nd_flight_output *output,
			     struct nd_error *err)
{
	struct writer writer = {
		.snapshot = snapshot,
		.output = output,
		.directory = -1,
		.ftrace_store.open_chunk = open_ftrace_chunk,
		.summary_finished.run = summary_finished,
	};
	struct nd_io *io;

	if ((!is_relayed(output) && make_room(output, err) < 0) || nd_io_sync_new(&io, err) < 0 ||
	    nd_loop_new(&writer.loop, io, err) < 0)
		return err->code;

	int r = write_folder(&writer, err);
	nd_closep(&writer.directory);
	nd_loop_free(writer.loop);
	return r;
}
