/* SPDX-License-Identifier: GPL-2.0-only */
/* The input is a trace.dat, which `cat`, `report` and `gather` read, or the description from which
 * one is made. One that begins with FORMAT_START has only the kernel's texts, each
 * with a NUL, then a record: in a file they can hardly change their lengths. */
#include "common/cleanup.h"
#include "consumerd/formats/dat/join.h"
#include "consumerd/formats/dat/table.h"
#include "consumerd/tools/trace/ftrace/formats.h"
#include "consumerd/tools/trace/ftrace/layout.h"
#include "consumerd/tools/trace/ftrace/recording.h"
#include "consumerd/tools/trace/input.h"
#include "tests/fuzz/printing.h"
#include "tests/fuzz/reporting.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/target.h"

#include <string.h>

#define FORMAT_START "name:"

/* A few compressed bytes, or many CPUs that share them, can stand for any number of pages. */
enum {
	MAX_STEPS = 2048
};

static void print(const char *path, uint8_t choice)
{
	ND_CLEANUP(nd_reading_deinit) struct nd_reading reading = {.selection = &everything};

	for (unsigned copies = 1 + choice % 2; copies > 0; copies--)
		nd_recording_open(&reading, path, &(struct nd_clocks){0});
	print_reading(&reading, choice, MAX_STEPS);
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

static char *take_text(struct fuzz_input *input)
{
	struct fuzz_input text =
		fuzz_take_bytes(input, strnlen((const char *)input->bytes, input->size) + 1);

	return nd_allocated(strndup((const char *)text.bytes, text.size));
}

static void read_texts(struct fuzz_input input)
{
	ND_CLEANUP(nd_freep) char *format = take_text(&input);
	ND_CLEANUP(nd_freep) char *header_page = take_text(&input);
	ND_CLEANUP(nd_freep) char *task_names = take_text(&input);
	ND_CLEANUP(nd_event_deinit) struct nd_event event = {0};
	struct nd_ftrace_formats *formats = nd_ftrace_formats_new(header_page, false, &everything);

	if (!formats)
		return;
	nd_ftrace_formats_add_event(formats, "test", format);
	nd_ftrace_formats_add_task_names(formats, task_names);
	if (nd_ftrace_decode(formats, (struct nd_ftrace_record){input.bytes, input.size}, &event) >
	    0)
		check_event(&event);
	nd_ftrace_formats_free(formats);
}

static void read_file(const uint8_t *bytes, size_t size)
{
	/* The last byte is nearly always padding, so it is free to make the choices. */
	uint8_t choice = size > 0 ? bytes[size - 1] : 0;

	scratch_reset();

	ND_CLEANUP(nd_closep) int fd = scratch_create("trace.dat", bytes, size);
	print("trace.dat", choice);
	report_on_scratch();
	rewrite(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	if (size >= strlen(FORMAT_START) && memcmp(bytes, FORMAT_START, strlen(FORMAT_START)) == 0)
		read_texts((struct fuzz_input){bytes, size});
	else
		read_file(bytes, size);
	return 0;
}
