/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/reader/lttng/trace.h"

#include "common/cleanup.h"
#include "consumerd/reader/lttng/graph.h"
#include "consumerd/reader/lttng/messages.h"
#include "consumerd/reader/lttng/stand_in.h"
#include "consumerd/report/input.h"
#include "consumerd/report/walk.h"

#include <inttypes.h>
#include <string.h>

struct trace {
	struct nd_reading *reading;
	unsigned references;
	ND_LIST(struct nd_lttng_folder *) folders;
	bool loaded;
	ND_LIST(struct nd_stand_in) stand_ins;
	struct nd_graph *graph; /* NULL if loading failed */
};

struct stream_cursor {
	struct nd_cursor cursor;
	struct trace *trace;
	ND_LIST(struct nd_report_file) files; /* their texts belong to the folders */
	uint64_t end;
	int port; /* negative before the first step */
	uint64_t packets_read;
};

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

/* Finds the folders that the library refuses, as for torn metadata. Returns how many are left. */
static size_t drop_refused(struct trace *trace, char **paths)
{
	struct nd_error err;
	size_t kept = 0;

	for (size_t i = 0; i < trace->folders.count; i++) {
		if (!paths[i])
			continue;

		struct nd_graph *alone = nd_graph_open_folders(&paths[i], 1, &err);
		if (alone) {
			paths[kept++] = paths[i];
		} else {
			nd_wrap(&err, "its metadata or a packet header is damaged");
			nd_reading_add_fault(trace->reading, trace->folders.items[i]->base.path,
					     &err);
		}
		nd_graph_free(alone);
	}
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

struct packet_search {
	uint64_t to_pass;
	const char *path;
	uint64_t offset;
};

static void count_packet(void *context, const struct nd_report_file *file,
			 const struct nd_report_packet *packet)
{
	struct packet_search *search = context;

	if (search->to_pass == 0)
		return;
	search->to_pass--;
	search->path = file->path;
	search->offset = packet->offset;
}

static int by_sequence(const void *first, const void *second)
{
	const struct nd_report_file *a = first, *b = second;

	return ND_COMPARE(a->sequence, b->sequence);
}

/* The library does not say where it was, but we know how many packets it got through. */
static void note_fault(struct stream_cursor *stream, struct nd_error *err)
{
	struct packet_search search = {.to_pass = stream->packets_read + 1};

	nd_list_sort(&stream->files, by_sequence);
	search.path = stream->files.items->path;
	nd_stream_walk(&(struct nd_report_stream){.files = stream->files.items,
						  .file_count = stream->files.count},
		       NULL, count_packet, &search);
	nd_wrap(err, "the stream cannot be read beyond the packet at byte %" PRIu64, search.offset);
	nd_reading_add_fault(stream->trace->reading, search.path, err);
}

static enum nd_step step(struct nd_cursor *cursor)
{
	struct stream_cursor *stream = ND_CONTAINER_OF(cursor, struct stream_cursor, cursor);
	struct trace *trace = stream->trace;
	const bt_message *message;
	struct nd_error err;

	if (stream->port < 0 && load(trace))
		stream->port = nd_graph_find_port(trace->graph, stream->files.items->stream_class,
						  cursor->event.cpu);
	if (stream->port < 0)
		return ND_STEP_END; /* its files were left out, with a fault */

	int r = nd_graph_next(trace->graph, stream->port, &message, &err);
	if (r < 0)
		note_fault(stream, &err);
	if (r <= 0)
		return ND_STEP_END;
	if (bt_message_get_type(message) == BT_MESSAGE_TYPE_PACKET_END)
		stream->packets_read++;
	return nd_message_decode(message, trace->reading->selection, &cursor->event);
}

static void free_cursor(struct nd_cursor *cursor)
{
	struct stream_cursor *stream = ND_CONTAINER_OF(cursor, struct stream_cursor, cursor);

	nd_event_deinit(&cursor->event);
	release(stream->trace);
	free(stream->files.items);
	free(stream);
}

struct streams {
	ND_LIST(struct stream_cursor *) all;
};

static struct stream_cursor *stream_of(struct streams *streams, struct trace *trace,
				       const struct nd_report_file *file)
{
	for (ND_EACH(known, &streams->all))
		if ((*known)->cursor.event.cpu == file->cpu &&
		    (*known)->files.items->stream_class == file->stream_class)
			return *known;

	struct stream_cursor *stream = nd_allocated(malloc(sizeof(*stream)));
	*stream = (struct stream_cursor){
		.cursor.step = step,
		.cursor.free = free_cursor,
		.cursor.event = {.time = UINT64_MAX,
				 .host = file->folder->metadata.host,
				 .channel = file->channel,
				 .cpu = file->cpu},
		.trace = trace,
		.port = -1,
	};
	trace->references++;
	trace->reading->has_nanoseconds = true;
	return *nd_list_add(&streams->all) = stream;
}

static void add_cursors(struct trace *trace)
{
	struct streams streams = {0};

	for (ND_EACH(folder, &trace->folders))
		for (size_t i = 0; i < (*folder)->files.count; i++) {
			const struct nd_report_file *file = &(*folder)->files.items[i];
			const struct nd_whole_part *whole = &(*folder)->whole[i];

			if (!whole->selected)
				continue;

			struct stream_cursor *stream = stream_of(&streams, trace, file);
			*nd_list_add(&stream->files) = *file;
			stream->cursor.event.time = MIN(stream->cursor.event.time, whole->begin);
			stream->end = MAX(stream->end, whole->end);
		}
	for (ND_EACH(stream, &streams.all)) {
		if ((*stream)->end >= trace->reading->selection->begin)
			nd_merge_add(&trace->reading->merge, &(*stream)->cursor);
		else
			free_cursor(&(*stream)->cursor);
	}
	free(streams.all.items);
}

static bool belongs_to(const struct trace *trace, const struct nd_lttng_folder *folder)
{
	const char *uuid = folder->base.metadata.uuid;

	return *uuid && strcmp(uuid, trace->folders.items[0]->base.metadata.uuid) == 0;
}

static void learn_origin(struct nd_reading *reading, const struct nd_lttng_folder *folder,
			 struct nd_clocks *clocks)
{
	const char *host = nd_name_set_add(&reading->hosts, folder->base.metadata.host);

	clocks->has_dates = true;
	if (folder->monotonic)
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
		learn_origin(reading, folder, clocks);
		for (ND_EACH(known, &traces))
			if (belongs_to(*known, folder))
				trace = *known;
		if (!trace) {
			trace = *nd_list_add(&traces) = nd_allocated(malloc(sizeof(*trace)));
			*trace = (struct trace){.reading = reading, .references = 1};
		}
		*nd_list_add(&trace->folders) = folder;
	}
	for (ND_EACH(trace, &traces)) {
		add_cursors(*trace);
		release(*trace);
	}
	free(traces.items);
}
