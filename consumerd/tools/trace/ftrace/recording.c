/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/recording.h"

#include "common/cleanup.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/formats/tracefs/event_format.h"
#include "consumerd/tools/trace/ftrace/descriptions.h"
#include "consumerd/tools/trace/ftrace/pages.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/reading.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <xxhash.h>

#define MAX_FAULTS_PER_CPU 5

struct recording {
	struct nd_reading *reading;
	char *path;
	unsigned references;
	struct nd_dat_file file;
	struct nd_dat_layout layout;
	bool is_unfinished;
	struct nd_dat_description description; /* if it is */
	bool loaded;
	struct nd_ftrace_formats *formats; /* NULL if loading failed */
};

struct cpu_cursor {
	struct nd_cursor cursor;
	struct recording *recording;
	struct nd_timescale scale;
	struct nd_dat_pages pages;
	struct nd_dat_page page;
	struct nd_ftrace_records records;

	struct nd_ftrace_record held; /* the next, if it has bytes */
	uint8_t *copy;		      /* of the event's record, while we look for its stack */
	uint64_t lost;		      /* since the last record */
	bool has_begun;
	bool repeats; /* an overlapping recording already returns this page */
	unsigned faults;
};

static void release(struct recording *recording)
{
	if (--recording->references > 0)
		return;
	nd_ftrace_formats_free(recording->formats);
	nd_dat_layout_deinit(&recording->layout);
	nd_dat_description_deinit(&recording->description);
	nd_input_closep(&recording->file.stream);
	free(recording->path);
	free(recording);
}

static int load_formats(struct recording *recording, struct nd_error *err)
{
	const struct nd_selection *selection = recording->reading->selection;

	if (recording->is_unfinished)
		return nd_dat_take_description(&recording->description, selection,
					       &recording->formats, err);
	recording->file.stream = nd_input_open(recording->path, &recording->file.size, err);
	if (!recording->file.stream)
		return err->code;
	return nd_dat_load_descriptions(&recording->file, &recording->layout, selection,
					&recording->formats, err);
}

static bool load(struct recording *recording)
{
	struct nd_error err;

	if (!recording->loaded && load_formats(recording, &err) < 0)
		nd_reading_add_fault(recording->reading, recording->path, &err);
	recording->loaded = true;
	return recording->formats;
}

static enum nd_step note_fault(struct cpu_cursor *cpu, struct nd_error *err)
{
	if (cpu->faults > MAX_FAULTS_PER_CPU)
		return ND_STEP_PASSED;
	if (cpu->faults++ == MAX_FAULTS_PER_CPU)
		nd_reject(err, -EBADMSG, "there is more damage, which is not listed");
	if (cpu->cursor.event.cpu != ND_UNKNOWN_CPU)
		nd_wrap(err, "CPU %" PRIu32, cpu->cursor.event.cpu);
	nd_reading_add_fault(cpu->recording->reading, cpu->recording->path, err);
	return ND_STEP_PASSED;
}

static enum nd_step note_bad_page(struct cpu_cursor *cpu, const char *what)
{
	const struct nd_dat_cpu *source = cpu->pages.cpu;
	struct nd_error err;

	/* Where the file ends within a page, the next read says so. */
	if (!source->data.compressed && cpu->page.size < source->page_size &&
	    cpu->pages.next < cpu->pages.end)
		return ND_STEP_PASSED;
	nd_reject(&err, -EBADMSG, "%s at byte %" PRIu64 " %s",
		  source->data.compressed ? "a page of the compressed block" : "the page",
		  cpu->page.offset, what);
	return note_fault(cpu, &err);
}

static enum nd_step next_page(struct cpu_cursor *cpu)
{
	struct nd_reading *reading = cpu->recording->reading;
	struct nd_error err;
	int r = nd_dat_pages_next(&cpu->pages, &cpu->page, &err);

	if (r <= 0)
		return r < 0 ? note_fault(cpu, &err) : ND_STEP_END;
	if (!nd_ftrace_records_init(&cpu->records,
				    nd_ftrace_formats_machine(cpu->recording->formats),
				    cpu->page.bytes, cpu->page.size, cpu->pages.cpu->page_size))
		return note_bad_page(cpu, "has an impossible length");
	cpu->repeats = reading->recordings > 1 &&
		       nd_page_is_repeated(&reading->repeats, &cpu->cursor.event,
					   nd_timescale_apply(&cpu->scale, cpu->records.time),
					   &cpu->records);
	if (!cpu->repeats && __builtin_add_overflow(cpu->lost, cpu->records.lost, &cpu->lost))
		cpu->lost = ND_UNKNOWN_COUNT;
	return ND_STEP_PASSED;
}

/* The gap runs from the CPU's last event to `end`. */
static enum nd_step emit_gap(struct cpu_cursor *cpu, uint64_t end)
{
	struct nd_event *gap = &cpu->cursor.event;

	gap->kind = ND_EVENT_LOST_EVENTS;
	if (!cpu->has_begun)
		gap->time = end;
	gap->end = MAX(end, gap->time);
	gap->lost = cpu->lost;
	cpu->lost = 0;
	return gap->end >= cpu->recording->reading->selection->begin ? ND_STEP_EVENT
								     : ND_STEP_PASSED;
}

/* False at the end of the page, which damage also is. */
static bool next_record(struct cpu_cursor *cpu, struct nd_ftrace_record *record)
{
	const int r = nd_ftrace_records_next(&cpu->records, record);

	if (r < 0)
		note_bad_page(cpu, "has a record of an impossible length");
	return r > 0;
}

static void join_stack(struct cpu_cursor *cpu)
{
	struct nd_ftrace_record next;

	while (!next_record(cpu, &next))
		if (next_page(cpu) == ND_STEP_END)
			return;
	if (cpu->lost || !nd_ftrace_join_stack(cpu->recording->formats, next, &cpu->cursor.event))
		cpu->held = next;
}

static enum nd_step emit_record(struct cpu_cursor *cpu, struct nd_ftrace_record record)
{
	struct nd_event *event = &cpu->cursor.event;

	cpu->has_begun = true;
	event->kind = ND_EVENT_RECORDED;
	event->time = nd_timescale_apply(&cpu->scale, cpu->records.time);
	if (cpu->repeats || event->time < cpu->recording->reading->selection->begin)
		return ND_STEP_PASSED;

	const bool joins_stacks = cpu->recording->reading->selection->joins_stacks;
	if (joins_stacks) {
		cpu->copy = nd_allocated(realloc(cpu->copy, record.size + 1));
		record.bytes = memcpy(cpu->copy, record.bytes, record.size);
	}

	int r = nd_ftrace_decode(cpu->recording->formats, record, event);
	if (r < 0)
		return note_bad_page(cpu, r == -ENOENT
						  ? "has an event of a type that is not described"
						  : "has an event that does not fit its format");
	if (r > 0 && joins_stacks)
		join_stack(cpu);
	return r ? ND_STEP_EVENT : ND_STEP_PASSED;
}

static enum nd_step step(struct nd_cursor *cursor)
{
	struct cpu_cursor *cpu = ND_CONTAINER_OF(cursor, struct cpu_cursor, cursor);
	struct nd_ftrace_record record = cpu->held;

	if (!load(cpu->recording))
		return ND_STEP_END;
	cpu->held.bytes = NULL;

	if (!record.bytes && !next_record(cpu, &record)) {
		enum nd_step turned = next_page(cpu);

		return turned == ND_STEP_END && cpu->lost ? emit_gap(cpu, cursor->event.time)
							  : turned;
	}
	if (!cpu->lost)
		return emit_record(cpu, record);
	cpu->held = record;
	return emit_gap(cpu, nd_timescale_apply(&cpu->scale, cpu->records.time));
}

static void free_cursor(struct nd_cursor *cursor)
{
	struct cpu_cursor *cpu = ND_CONTAINER_OF(cursor, struct cpu_cursor, cursor);

	nd_dat_pages_deinit(&cpu->pages);
	free(cpu->copy);
	nd_event_deinit(&cursor->event);
	release(cpu->recording);
	free(cpu);
}

/* The timestamp of the page at offset `skipped` in the CPU's data. Gives 0 on a failure, which the
 * cursor reports when it gets there. */
static uint64_t ticks_at(const struct nd_dat_file *file, const struct nd_dat_cpu *source,
			 uint64_t skipped)
{
	ND_CLEANUP(nd_dat_pages_deinit) struct nd_dat_pages pages;
	struct nd_dat_page page;
	struct nd_error ignored;

	nd_dat_pages_init(&pages, file, source);
	pages.next += skipped;
	if (nd_dat_pages_next(&pages, &page, &ignored) <= 0 || page.size < sizeof(uint64_t))
		return 0;
	return nd_dat_number(page.bytes, sizeof(uint64_t), file->big_endian);
}

/* To the last page that begins before the selection does, and one back for where a gap begins. */
static void seek(struct cpu_cursor *cpu)
{
	const struct nd_dat_cpu *source = cpu->pages.cpu;
	const uint64_t begin =
		nd_reading_begin_of(cpu->recording->reading, cpu->cursor.event.bookmark);
	uint64_t before = 0;

	if (source->data.compressed || cpu->cursor.event.time >= begin)
		return;
	for (uint64_t after = source->data.size / source->page_size; after - before > 1;) {
		const uint64_t middle = before + (after - before) / 2;
		const uint64_t ticks =
			ticks_at(&cpu->recording->file, source, middle * source->page_size);

		*(ticks > 0 && nd_timescale_apply(&cpu->scale, ticks) < begin ? &before : &after) =
			middle;
	}
	cpu->pages.next += (before - (before > 0)) * source->page_size;
}

static struct nd_timescale scale_of(const struct recording *recording,
				    const struct nd_dat_instance *instance,
				    const struct nd_clocks *clocks)
{
	const struct nd_dat_layout *layout = &recording->layout;
	struct nd_timescale scale = {layout->multiplier ?: nd_clock_tick_ns(instance->clock.text),
				     layout->shift, layout->offset};

	if ((!layout->dated || !scale.multiplier) &&
	    __builtin_add_overflow(scale.offset,
				   nd_clocks_offset(clocks, recording->path, layout->host.text,
						    instance->clock.text),
				   &scale.offset))
		scale.offset = INT64_MAX;
	return scale;
}

/* Our own files have one instance, and lie in their chunk's folder. */
static void note_ending(const struct recording *recording, const struct nd_dat_instance *instance,
			const struct nd_timescale *scale)
{
	struct nd_reading *reading = recording->reading;
	ND_CLEANUP(nd_freep) char *path = nd_allocated(strdup(recording->path));
	const char *folder = dirname(path);
	const char *name = strrchr(recording->path, '/');
	uint64_t stored_until = 0;

	if (*instance->name.text || nd_names_find(&reading->chunks, folder) ||
	    !(recording->is_unfinished || nd_dat_is_file(name ? name + 1 : recording->path)))
		return;
	nd_names_add_once(&reading->chunks, folder);
	for (ND_EACH(cpu, &instance->cpus)) {
		uint64_t last = recording->is_unfinished ? ticks_at(&recording->file, cpu,
								    cpu->data.size - cpu->page_size)
							 : 0;

		stored_until = MIN(stored_until ?: last, last);
	}
	/* nd_folder_ended already converts ticks to nanoseconds where it can; only the offset is
	 * left. */
	nd_note_ending(reading, folder,
		       &(struct nd_timescale){.multiplier = scale->multiplier > 0,
					      .offset = scale->offset},
		       stored_until * (scale->multiplier ?: 1));
}

/* One of ours is known by its output, so that a stream goes on from chunk to chunk. */
static struct nd_bookmark *open_bookmark(const struct recording *recording, const char *channel,
					 uint32_t cpu)
{
	ND_CLEANUP(nd_freep) char *path = nd_allocated(strdup(recording->path));
	char *output =
		recording->is_unfinished || nd_dat_is_file(basename(path)) ? dirname(path) : path;

	if (strcmp(basename(output), ND_FTRACE_DOMAIN) == 0)
		output = dirname(output);
	if (fnmatch("[0-9]*T[0-9]*", basename(output), 0) == 0)
		output = dirname(output);
	return nd_bookmark_open(recording->reading->bookmarks, output,
				XXH3_64bits(channel, strlen(channel)), cpu);
}

static void add_instance(struct recording *recording, const struct nd_dat_instance *instance,
			 const struct nd_clocks *clocks)
{
	struct nd_reading *reading = recording->reading;
	const char *host = recording->layout.host.text;
	const char *channel = *instance->name.text ? instance->name.text : ND_FTRACE_DOMAIN;

	nd_names_add_once(&reading->channels, channel);
	if (!nd_selection_has_channel(reading->selection, channel)) {
		if (reading->bookmarks) /* it may be all that shows a writer so far */
			note_ending(recording, instance, &(struct nd_timescale){.multiplier = 1});
		return;
	}

	/* Without events, a clock that cannot be dated is worth no warning. */
	const struct nd_timescale scale = scale_of(
		recording, instance, instance->cpus.count ? clocks : &(struct nd_clocks){0});
	note_ending(recording, instance, &scale);
	for (ND_EACH(source, &instance->cpus)) {
		if (!nd_selection_has_cpu(reading->selection, source->number))
			continue;
		*(scale.multiplier ? &reading->has_nanoseconds : &reading->has_ticks) = true;
		if (source->dropped > 0)
			nd_reading_add_note(reading,
					    "%s: CPU %" PRIu32 " of %s lost %" PRIu64
					    " event%s at places that the file does not mark",
					    recording->path, source->number, channel,
					    source->dropped, source->dropped == 1 ? "" : "s");

		struct cpu_cursor *cpu = nd_allocated(malloc(sizeof(*cpu)));
		*cpu = (struct cpu_cursor){
			.cursor.step = step,
			.cursor.free = free_cursor,
			.cursor.event = {.in_ticks = !scale.multiplier,
					 .host = host,
					 .channel = channel,
					 .bookmark =
						 open_bookmark(recording, channel, source->number),
					 .cpu = source->number},
			.recording = recording,
			.scale = scale,
		};
		cpu->cursor.event.time =
			nd_timescale_apply(&cpu->scale, ticks_at(&recording->file, source, 0));
		nd_dat_pages_init(&cpu->pages, &recording->file, source);
		nd_bookmark_set_offset(cpu->cursor.event.bookmark, scale.offset);
		if (scale.multiplier)
			seek(cpu);
		recording->references++;
		nd_merge_add(&reading->merge, &cpu->cursor);
	}
}

static int read_layout(struct recording *recording, struct nd_error *err)
{
	struct nd_dat_file *file = &recording->file;

	recording->is_unfinished = nd_is_unfinished_recording(recording->path);
	if (recording->is_unfinished)
		return nd_unfinished_read(&recording->layout, &recording->description,
					  recording->reading, recording->path, err);
	file->stream = nd_input_open(recording->path, &file->size, err);
	return file->stream ? nd_dat_layout_read(&recording->layout, file, err) : err->code;
}

void nd_recording_open(struct nd_reading *reading, const char *path, const struct nd_clocks *clocks)
{
	struct recording *recording = nd_allocated(malloc(sizeof(*recording)));
	struct nd_error err;

	*recording = (struct recording){
		.reading = reading, .path = nd_allocated(strdup(path)), .references = 1};
	reading->recordings++;
	if (read_layout(recording, &err) < 0)
		nd_reading_add_fault(reading, path, &err);
	if (*recording->layout.host.text)
		nd_names_add_once(&reading->hosts, recording->layout.host.text);
	for (ND_EACH(instance, &recording->layout.instances))
		add_instance(recording, instance, clocks);
	nd_input_closep(&recording->file.stream);
	release(recording);
}
