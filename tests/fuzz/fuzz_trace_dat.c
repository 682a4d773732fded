/* SPDX-License-Identifier: GPL-2.0-only */
/* The input is a trace.dat, which `cat`, `report` and `gather` read, or the description from which
 * one is made. */
#include "common/cleanup.h"
#include "consumerd/cli/cat/format.h"
#include "consumerd/dat/join.h"
#include "consumerd/dat/table.h"
#include "consumerd/reader/ftrace/layout.h"
#include "consumerd/reader/ftrace/recording.h"
#include "consumerd/report/input.h"
#include "tests/fuzz/reporting.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/target.h"

#include <fcntl.h>

/* A few compressed bytes, or many CPUs that share them, can stand for any number of pages. */
enum {
	MAX_STEPS = 2048
};

const char *__lsan_default_suppressions(void);

/* It leaks a few bytes when it gives up on a text. */
const char *__lsan_default_suppressions(void)
{
	return "leak:libtraceevent.so";
}

static void check_fields(const struct nd_fields *fields)
{
	int depth = 0;

	for (size_t i = 0; i < fields->count; i++) {
		const struct nd_field *field = &fields->items[i];

		depth -= field->type == ND_FIELD_LIST_END;
		require(depth >= 0);
		require(field->name || depth > 0 || field->type == ND_FIELD_LIST_END);
		depth += field->type == ND_FIELD_LIST;
	}
	require(depth == 0);
}

static void check_event(const struct nd_event *event)
{
	require(event->time <= INT64_MAX);
	if (event->kind == ND_EVENT_RECORDED)
		check_fields(&event->payload);
	else
		require(event->time <= event->end && event->lost > 0);
}

static void print(const char *path, const struct nd_format *format)
{
	static const struct nd_selection everything = {.end = UINT64_MAX};
	static const sig_atomic_t never;
	static struct nd_printer printer;
	ND_CLEANUP(nd_reading_deinit) struct nd_reading reading = {.selection = &everything};
	ND_CLEANUP(nd_closep) int sink = open("/dev/null", O_WRONLY);
	enum nd_step step = ND_STEP_PASSED;

	printer.state = NULL;
	printer.out.fd = sink;
	printer.out.interrupted = &never;
	nd_recording_open(&reading, path, &(struct nd_clocks){0});
	for (unsigned i = 0; i < MAX_STEPS && step != ND_STEP_END; i++) {
		const struct nd_event *event;

		step = nd_merge_step(&reading.merge, everything.end, &event);
		if (step != ND_STEP_EVENT)
			continue;
		check_event(event);
		format->print(&printer, event);
	}
	if (format->finish)
		format->finish(&printer);
	nd_output_flush(&printer.out);
}

/* Whatever we made it from, both our readers must find their way in a file that we wrote. */
static void check_written(const char *path)
{
	ND_CLEANUP(nd_dat_layout_deinit) struct nd_dat_layout layout;
	struct nd_dat_file file = {0};
	struct nd_error err;

	file.stream = nd_input_open(path, &file.size, &err);
	require(file.stream && nd_dat_layout_read(&layout, &file, &err) == 0);

	ND_CLEANUP(nd_freep)
	struct nd_dat_table *table = nd_dat_table_read(fileno(file.stream), &err);
	require(table && table->spread_size == file.size);
	require(layout.instances.count == 1 && layout.instances.items->cpus.count == table->count);
	nd_input_closep(&file.stream);
}

static void rewrite(int fd)
{
	ND_CLEANUP(nd_dat_description_deinit) struct nd_dat_description description;
	ND_CLEANUP(nd_closep) int copy = scratch_create("copy", "", 0);
	struct nd_error err;
	int r = nd_dat_description_read(&description, fd, &err) == 0
			? nd_dat_write_empty(copy, &description, &err)
			: nd_dat_join(copy, &fd, 1, &err);

	if (r == 0)
		check_written("copy");
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const struct nd_format *const formats[] = {&nd_format_text, &nd_format_jsonl,
							  &nd_format_chrome};

	scratch_reset();

	/* The last byte is nearly always padding, so it is free to choose the format. */
	ND_CLEANUP(nd_closep) int fd = scratch_create("trace.dat", bytes, size);
	print("trace.dat", formats[size > 0 ? bytes[size - 1] % ND_ARRAY_SIZE(formats) : 0]);
	report_on_scratch();
	rewrite(fd);
	return 0;
}
