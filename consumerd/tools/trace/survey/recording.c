/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/recording.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/formats/dat/page.h"
#include "consumerd/formats/dat/table.h"
#include "consumerd/formats/tracefs/event_format.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/survey/survey.h"
#include "consumerd/tools/trace/words.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

static int read_page(FILE *data, uint64_t offset, struct nd_page *page, size_t size,
		     struct nd_error *err)
{
	ssize_t got = pread(fileno(data), page, size, (off_t)offset);

	if (got != (ssize_t)size)
		return nd_fail(err, got < 0 ? -errno : -ENODATA, "reading at byte %" PRIu64,
			       offset);
	return 0;
}

void nd_recording_describe(struct nd_report_folder *folder, const char *host, const char *clock)
{
	ND_CLEANUP(nd_freep) char *readable = nd_readable(host);
	uint32_t tick = nd_clock_tick_ns(clock);

	snprintf(folder->metadata.host, sizeof(folder->metadata.host), "%s", readable);
	folder->metadata.ftrace = true;
	folder->metadata.frequency = tick > 0 ? ND_SECOND / tick : 0;
}

static void describe(struct nd_report_folder *folder, const struct nd_dat_heading *heading)
{
	char host[sizeof(heading->system)] = "";

	sscanf(heading->system, "%*s %255s", host);
	nd_recording_describe(folder, host, heading->clock);
}

void nd_recording_describe_unfinished(struct nd_report_folder *folder)
{
	ND_CLEANUP(nd_freep) char *path = nd_path_join(folder->path, ND_DAT_DESCRIPTION);
	struct nd_error ignored; /* `recover` tells of it */
	ND_CLEANUP(nd_input_closep) FILE *input = nd_input_open(path, NULL, &ignored);
	struct nd_dat_heading heading;

	folder->metadata.ftrace = true;
	if (input && fread(&heading, sizeof(heading), 1, input) == 1 &&
	    nd_dat_heading_check(&heading, &ignored) == 0)
		describe(folder, &heading);
}

bool nd_is_named_recording(const char *path)
{
	struct nd_error ignored; /* it may be anything */
	ND_CLEANUP(nd_input_closep)
	FILE *input = fnmatch("*.dat", path, 0) == 0 ? nd_input_open(path, NULL, &ignored) : NULL;
	char magic[sizeof(ND_DAT_MAGIC) - 1];

	return input && fread(magic, sizeof(magic), 1, input) == 1 &&
	       memcmp(magic, ND_DAT_MAGIC, sizeof(magic)) == 0;
}

static int add_pieces(struct nd_report *report, struct nd_report_folder *folder, const char *path,
		      struct nd_error *err)
{
	ND_CLEANUP(nd_input_closep) FILE *data = nd_input_open(path, NULL, err);
	ND_CLEANUP(nd_freep)
	struct nd_dat_table *table = data ? nd_dat_table_read(fileno(data), err) : NULL;

	if (!table || nd_dat_table_locate(table, fileno(data), err) < 0)
		return err->code;
	describe(folder, &table->heading);
	for (const struct nd_dat_piece *piece = table->pieces; piece < table->pieces + table->count;
	     piece++) {
		struct nd_page first = {0};

		if (read_page(data, piece->offset, &first, sizeof(first), err) < 0)
			return err->code;
		*nd_list_add(&report->files) = (struct nd_report_file){
			.folder = folder,
			.path = nd_allocated(strdup(path)),
			.channel = nd_allocated(strdup(ND_FTRACE_DOMAIN)),
			.cpu = (uint32_t)piece->cpu,
			.sequence = first.time,
			.pages = {piece->offset, piece->size, table->heading.page_size, NULL},
		};
	}
	return 0;
}

bool nd_recording_survey(struct nd_report *report, struct nd_report_folder *folder,
			 const char *path)
{
	struct nd_error err;
	int r = add_pieces(report, folder, path, &err);

	if (r < 0 && r != -ENOMSG)
		nd_report_damage(report, path, &err);
	return r != -ENOMSG;
}

static uint64_t time_of(const struct nd_report_file *file, uint64_t ticks)
{
	return nd_trace_time(&file->folder->metadata, ticks);
}

static int walk_pages(const struct nd_report_file *file, uint64_t *sequence,
		      nd_packet_visitor *visit, void *context, struct nd_error *err)
{
	const size_t page_size = file->pages.page_size;
	const uint64_t end = file->pages.offset + file->pages.size;
	ND_CLEANUP(nd_input_closep) FILE *data = nd_input_open(file->path, NULL, err);
	ND_CLEANUP(nd_freep) struct nd_page *last = nd_allocated(malloc(page_size));
	struct nd_report_packet packet = {.offset = file->pages.offset,
					  .cpu = file->cpu,
					  .end = time_of(file, file->sequence)};

	if (!data)
		return err->code;
	posix_fadvise(fileno(data), 0, 0, POSIX_FADV_RANDOM);
	for (; packet.offset < end; packet.offset += packet.size) {
		packet.size = MIN(ND_PAGES_PER_PACKET * page_size, end - packet.offset);
		if (read_page(data, packet.offset + packet.size - page_size, last, page_size, err) <
		    0)
			return err->code;

		uint64_t last_time = nd_page_survey(last, page_size, UINT_MAX).last;
		packet.content = packet.event_bytes = packet.size;
		packet.begin = packet.end;
		packet.end = MAX(packet.begin, time_of(file, last_time));
		packet.sequence = (*sequence)++;
		visit(context, file, &packet);
	}
	return 0;
}

int nd_recording_walk(const struct nd_report_file *file, uint64_t *sequence,
		      nd_packet_visitor *visit, void *context, struct nd_error *err)
{
	if (!file->pages.scanned)
		return walk_pages(file, sequence, visit, context, err);
	for (ND_EACH(scanned, &file->pages.scanned->packets)) {
		struct nd_report_packet packet = *scanned;

		packet.sequence = (*sequence)++;
		visit(context, file, &packet);
	}
	return 0;
}

static void note_end(void *end, const struct nd_report_file *file,
		     const struct nd_report_packet *packet)
{
	*(uint64_t *)end = packet->end;
}

uint64_t nd_recording_end(const struct nd_report_file *file)
{
	struct nd_report_file last_page = *file;
	struct nd_error ignored; /* told when all of it is read */
	uint64_t end = 0;

	last_page.pages.size = MIN(file->pages.size, file->pages.page_size);
	last_page.pages.offset += file->pages.size - last_page.pages.size;
	nd_recording_walk(&last_page, &(uint64_t){0}, note_end, &end, &ignored);
	return end;
}

double nd_recording_event_size(const struct nd_report_onset *onset)
{
	const struct nd_report_file *file = onset->sample.file;
	struct nd_error ignored;
	ND_CLEANUP(nd_input_closep) FILE *data = nd_input_open(file->path, NULL, &ignored);
	ND_CLEANUP(nd_freep) struct nd_page *page = nd_allocated(malloc(file->pages.page_size));
	uint64_t events = 0, bytes = 0;

	for (uint64_t done = 0; data && done < onset->sample.size; done += file->pages.page_size) {
		if (read_page(data, onset->sample.offset + done, page, file->pages.page_size,
			      &ignored) < 0)
			break;

		const struct nd_page_survey survey =
			nd_page_survey(page, file->pages.page_size, UINT_MAX);
		events += survey.events;
		bytes += survey.length;
	}
	return events > 0 ? (double)bytes / (double)events : 0;
}
