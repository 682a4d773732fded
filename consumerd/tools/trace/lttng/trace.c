/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/lttng/trace.h"

#include "common/cleanup.h"
#include "consumerd/decode/graph.h"
#include "consumerd/tools/trace/lttng/stand_in.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* Limited because each resumption copies the rest of a stream file. */
#define MAX_RESUMPTIONS 16

struct trace {
	struct nd_reading *reading;
	unsigned references;
	ND_LIST(struct nd_lttng_folder *) folders;
	bool loaded;
	bool is_rest;	    /* of a stream after damage, to which a seek could go back */
	bool lacks_folders; /* libbabeltrace2 refused some, and that has been reported */
	ND_LIST(struct nd_stand_in) stand_ins;
	struct nd_graph *graph; /* NULL if loading failed */
};

struct stream_cursor {
	struct nd_cursor cursor;
	struct trace *trace;
	uint64_t stream_class;
	uint32_t instance;
	uint64_t end;
	int port;	       /* negative before the first step */
	uint64_t packet_begin; /* the time of the packet that is being read */
	unsigned resumptions;
};

static struct trace *new_trace(struct nd_reading *reading)
{
	struct trace *trace = nd_allocated(malloc(sizeof(*trace)));

	*trace = (struct trace){.reading = reading, .references = 1};
	return trace;
}

static void release(struct trace *trace)
{
	if (--trace->references > 0)
		return;
	nd_graph_free(trace->graph);
	for (ND_EACH(stand_in, &trace->stand_ins))
		nd_stand_in_remove(stand_in);
	for (ND_EACH(folder, &trace->folders))
		nd_lttng_folder_free(*folder);
	free(trace->stand_ins.items);
	free(trace->folders.items);
	free(trace);
}

/* What to give the library for the folder, or NULL. */
static char *readable_path(struct trace *trace, const struct nd_lttng_folder *folder)
{
	struct nd_error err;

	if (!folder->damaged)
		return folder->base.path;

	struct nd_stand_in *stand_in = nd_list_add(&trace->stand_ins);
	if (nd_stand_in_make(stand_in, folder, trace->reading, &err) == 0)
		return stand_in->path;
	nd_reading_add_fault(trace->reading, folder->base.path, &err);
	return NULL;
}

/* The library may have met a packet or metadata in mid-write, so it gets copies instead. */
static bool accepts_copies(struct trace *trace, struct nd_lttng_folder *folder, char **path)
{
	struct nd_error err;

	folder->damaged = true;
	for (size_t i = 0; i < folder->files.count; i++)
		folder->whole[i].is_all = false;
	*path = readable_path(trace, folder);
	while (*path) {
		struct nd_graph *alone = nd_graph_open_folders(path, 1, &err);

		nd_graph_free(alone);
		if (alone || !nd_await_writer(trace->reading))
			return alone;
	}
	return false;
}

static bool accepts(struct trace *trace, struct nd_lttng_folder *folder, char **path)
{
	struct nd_error err;
	struct nd_graph *alone = nd_graph_open_folders(path, 1, &err);
	bool accepted = alone;

	nd_graph_free(alone);
	if (accepted || (folder->being_written && accepts_copies(trace, folder, path)))
		return true;
	nd_wrap(&err, "its metadata or a packet header is damaged");
	if (folder->being_written)
		nd_reading_add_note(trace->reading,
				    "%s: its metadata is not whole yet, so no event can be read",
				    folder->base.path);
	else
		nd_reading_add_fault(trace->reading, folder->base.path, &err);
	return false;
}

/* Finds the folders that the library refuses, as for torn metadata. Returns how many are left. */
static size_t drop_refused(struct trace *trace, char **paths)
{
	size_t kept = 0;

	for (size_t i = 0; i < trace->folders.count; i++)
		if (paths[i] && accepts(trace, trace->folders.items[i], &paths[i]))
			paths[kept++] = paths[i];
	trace->lacks_folders = kept < trace->folders.count;
	return kept;
}

static bool load(struct trace *trace)
{
	size_t count = trace->folders.count;
	struct nd_error err;
	bool all = true;

	if (trace->loaded)
		return trace->graph;
	trace->loaded = true;

	ND_CLEANUP(nd_freep) char **paths = nd_allocated(calloc(count, sizeof(*paths)));
	for (size_t i = 0; i < count; i++) {
		if (!trace->is_rest)
			nd_lttng_folder_seek(trace->folders.items[i], trace->reading);
		paths[i] = readable_path(trace, trace->folders.items[i]);
		all = all && paths[i];
	}
	if (all)
		trace->graph = nd_graph_open_folders(paths, count, &err);
	if (!trace->graph && (count = drop_refused(trace, paths)) > 0) {
		trace->graph = nd_graph_open_folders(paths, count, &err);
		if (!trace->graph)
			nd_reading_add_fault(trace->reading, trace->folders.items[0]->base.path,
					     &err);
	}
	return trace->graph;
}

/* The library does not say where it was, but we know when that packet began. Returns whether its
 * folder is being written: the event may then be one that the metadata does not describe yet. */
static bool note_fault(struct stream_cursor *stream, struct nd_error *err)
{
	struct trace *trace = stream->trace;
	const struct nd_lttng_folder *last = trace->folders.items[trace->folders.count - 1];
	const char *path = NULL;
	uint64_t offset = 0;

	for (ND_EACH(folder, &trace->folders))
		for (ND_EACH(file, &(*folder)->files))
			if (!path && file->stream_class == stream->stream_class &&
			    file->cpu == stream->instance &&
			    nd_whole_part_find(file, stream->packet_begin, &offset)) {
				path = file->path;
				last = *folder;
			}
	if (last->being_written) {
		nd_reading_add_note(trace->reading,
				    "%s: it cannot be read yet from the packet at byte %" PRIu64
				    " on",
				    path ?: last->base.path, offset);
		return true;
	}
	if (path)
		nd_wrap(err, "the rest of the packet at byte %" PRIu64 " cannot be read%s", offset,
			stream->resumptions == MAX_RESUMPTIONS ? ", and the stream is given up"
							       : "");
	nd_reading_add_fault(trace->reading, path ?: last->base.path, err);
	return false;
}

/* The library cannot go on after an error, so the stream gets a trace of its own, made of its later
 * packets. */
static bool resume(struct stream_cursor *stream)
{
	struct trace *rest = new_trace(stream->trace->reading);
	uint64_t since = stream->packet_begin + 1;

	rest->is_rest = true;
	stream->packet_begin = UINT64_MAX;
	for (ND_EACH(folder, &stream->trace->folders)) {
		struct nd_lttng_folder *later = nd_lttng_folder_rest(*folder, stream->stream_class,
								     stream->instance, since);

		if (!later)
			continue;
		*nd_list_add(&rest->folders) = later;
		for (size_t i = 0; i < later->files.count; i++)
			stream->packet_begin = MIN(stream->packet_begin, later->whole[i].begin);
	}
	release(stream->trace);
	stream->trace = rest;
	stream->port = -1;
	return rest->folders.count > 0;
}

static bool find_port(struct stream_cursor *stream)
{
	struct trace *trace = stream->trace;
	struct nd_error err;

	if (!load(trace))
		return false;
	stream->port = nd_graph_find_port(trace->graph, stream->stream_class, stream->instance);
	if (stream->port >= 0)
		return true;
	nd_reject(&err, -ENOENT, "none of the events of CPU %" PRIu32 " in %s can be read",
		  stream->instance, stream->cursor.event.channel);
	if (!trace->lacks_folders)
		nd_reading_add_fault(trace->reading, trace->folders.items[0]->base.path, &err);
	return false;
}

static enum nd_step step(struct nd_cursor *cursor)
{
	struct stream_cursor *stream = ND_CONTAINER_OF(cursor, struct stream_cursor, cursor);
	struct trace *trace = stream->trace;
	const bt_message *message;
	struct nd_error err;

	if (stream->port < 0 && !find_port(stream))
		return ND_STEP_END;

	int r = nd_graph_next(trace->graph, stream->port, &message, &err);
	if (r < 0 && !note_fault(stream, &err) && stream->resumptions++ < MAX_RESUMPTIONS &&
	    resume(stream))
		return ND_STEP_PASSED;
	if (r <= 0)
		return ND_STEP_END;
	nd_message_read_packet_begin(message, &stream->packet_begin);
	return nd_message_decode(message, trace->reading->selection, &cursor->event);
}

static void free_cursor(struct nd_cursor *cursor)
{
	struct stream_cursor *stream = ND_CONTAINER_OF(cursor, struct stream_cursor, cursor);

	nd_event_deinit(&cursor->event);
	release(stream->trace);
	free(stream);
}

typedef ND_LIST(struct stream_cursor *) stream_cursors;

static struct stream_cursor *stream_of(stream_cursors *streams, struct trace *trace,
				       const struct nd_report_file *file)
{
	for (ND_EACH(known, streams))
		if ((*known)->instance == file->cpu && (*known)->stream_class == file->stream_class)
			return *known;

	struct stream_cursor *stream = nd_allocated(malloc(sizeof(*stream)));
	*stream = (struct stream_cursor){
		.cursor.step = step,
		.cursor.free = free_cursor,
		.cursor.event = {.time = UINT64_MAX,
				 .host = nd_names_add_once(&trace->reading->hosts,
							   file->folder->metadata.host),
				 .channel = nd_names_add_once(&trace->reading->channels,
							      file->channel),
				 .cpu = nd_lttng_file_cpu(file)},
		.trace = trace,
		.stream_class = file->stream_class,
		.instance = file->cpu,
		.port = -1,
	};
	trace->references++;
	trace->reading->has_nanoseconds = true;
	return *nd_list_add(streams) = stream;
}

static void add_cursors(struct trace *trace)
{
	stream_cursors streams = {0};

	for (ND_EACH(folder, &trace->folders))
		for (size_t i = 0; i < (*folder)->files.count; i++) {
			const struct nd_report_file *file = &(*folder)->files.items[i];
			const struct nd_whole_part *whole = &(*folder)->whole[i];

			if (!whole->selected)
				continue;

			struct stream_cursor *stream = stream_of(&streams, trace, file);
			stream->cursor.event.time = MIN(stream->cursor.event.time, whole->begin);
			stream->cursor.event.bookmark = whole->bookmark;
			stream->packet_begin = stream->cursor.event.time;
			stream->end = MAX(stream->end, whole->end);
		}
	for (ND_EACH(stream, &streams)) {
		if ((*stream)->end >=
		    nd_reading_begin_of(trace->reading, (*stream)->cursor.event.bookmark))
			nd_merge_add(&trace->reading->merge, &(*stream)->cursor);
		else
			free_cursor(&(*stream)->cursor);
	}
	free(streams.items);
}

static bool open_with_functions(const struct trace *trace)
{
	ND_CLEANUP(nd_freep)
	char **paths = nd_allocated(calloc(trace->folders.count + 1, sizeof(*paths)));
	size_t count = 0;

	for (ND_EACH(folder, &trace->folders)) {
		if ((*folder)->damaged || !(*folder)->has_addresses)
			return false;
		paths[count++] = (*folder)->base.path;
	}
	return nd_trace_open_with_functions(trace->reading, paths, count);
}

static bool belongs_to(const struct trace *trace, const struct nd_lttng_folder *folder)
{
	const char *uuid = folder->base.metadata.uuid;

	return *uuid && strcmp(uuid, trace->folders.items[0]->base.metadata.uuid) == 0;
}

static void learn_origin(struct nd_reading *reading, const struct nd_lttng_folder *folder,
			 struct nd_clocks *clocks)
{
	const char *host = nd_names_add_once(&reading->hosts, folder->base.metadata.host);

	clocks->has_dates = true;
	if (folder->base.metadata.monotonic)
		nd_clocks_learn(clocks, host, (int64_t)nd_trace_time(&folder->base.metadata, 0));
}

void nd_lttng_traces_open(struct nd_reading *reading, char *const *folders, size_t count,
			  struct nd_clocks *clocks)
{
	ND_LIST(struct trace *) traces = {0};

	for (size_t i = 0; i < count; i++) {
		struct nd_lttng_folder *folder = nd_lttng_folder_survey(reading, folders[i]);
		struct trace *trace = NULL;

		if (!folder)
			continue;
		if (folder->of_other_tracer) {
			nd_ports_open(reading, folders[i]);
			clocks->has_dates = true;
			nd_lttng_folder_free(folder);
			continue;
		}
		learn_origin(reading, folder, clocks);
		for (ND_EACH(known, &traces))
			if (belongs_to(*known, folder))
				trace = *known;
		if (!trace)
			trace = *nd_list_add(&traces) = new_trace(reading);
		*nd_list_add(&trace->folders) = folder;
	}
	for (ND_EACH(trace, &traces)) {
		if (!open_with_functions(*trace))
			add_cursors(*trace);
		release(*trace);
	}
	free(traces.items);
}
