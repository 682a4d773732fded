/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/recording.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/formats/dat/table.h"
#include "consumerd/tools/trace/ftrace/descriptions.h"
#include "consumerd/tools/trace/ftrace/pages.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <inttypes.h>

struct scan {
	const struct nd_trace_metadata *metadata;
	struct nd_ftrace_machine machine;
	struct nd_scanned_pages *result;
	unsigned pages; /* in the last packet */
	uint64_t time;	/* of the last event */
};

void nd_scanned_pages_free(struct nd_scanned_pages *scanned)
{
	if (!scanned)
		return;
	free(scanned->packets.items);
	free(scanned->gaps.items);
	free(scanned);
}

static void add_gap(struct scan *scan, uint64_t begin, uint64_t end, uint64_t events)
{
	*nd_list_add(&scan->result->gaps) = (struct nd_loss){
		.cause = ND_CAUSE_RING_FULL, .begin = begin, .end = end, .count.events = events};
}

/* False if it is damaged. */
static bool scan_page(struct scan *scan, const struct nd_dat_page *page, size_t page_size)
{
	struct nd_scanned_pages *result = scan->result;
	struct nd_ftrace_records records;
	struct nd_ftrace_record record;
	int r;

	if (!nd_ftrace_records_init(&records, scan->machine, page->bytes, page->size, page_size))
		return false;
	if (records.next == records.end && records.lost == 0)
		return true;

	uint64_t begin = MAX(scan->time, nd_trace_time(scan->metadata, records.time));
	if (records.lost > 0)
		add_gap(scan, scan->time ?: begin, begin,
			records.lost == UINT64_MAX ? 0 : records.lost);
	if (records.lost > 0 || scan->pages % ND_PAGES_PER_PACKET == 0) {
		nd_list_add(&result->packets)->begin = begin;
		scan->pages = 0;
	}
	scan->pages++;
	result->event_bytes += (size_t)(records.end - records.next);
	while ((r = nd_ftrace_records_next(&records, &record)) > 0)
		result->events++;

	struct nd_report_packet *packet = &result->packets.items[result->packets.count - 1];
	packet->end = scan->time = MAX(begin, nd_trace_time(scan->metadata, records.time));
	packet->content = packet->event_bytes = packet->size += page->size;
	return r == 0;
}

/* Reads on after a fault, and returns the first. */
static int scan_cpu(struct scan *scan, const struct nd_dat_file *file, const struct nd_dat_cpu *cpu,
		    struct nd_error *err)
{
	ND_CLEANUP(nd_dat_pages_deinit) struct nd_dat_pages pages;
	struct nd_dat_page page;
	struct nd_error later, *fault = err;

	nd_dat_pages_init(&pages, file, cpu);
	for (int r; (r = nd_dat_pages_next(&pages, &page, fault)) != 0;) {
		if (r > 0 && !scan_page(scan, &page, cpu->page_size))
			r = nd_reject(fault, -EBADMSG, "the page at byte %" PRIu64 " is damaged",
				      page.offset);
		if (r < 0)
			fault = &later;
	}

	/* A ring that does not overwrite marks no page. Only trace-cmd's statistics count these. */
	if (cpu->dropped > 0)
		add_gap(scan,
			scan->result->packets.count > 0 ? scan->result->packets.items->begin : 0,
			scan->time, cpu->dropped);
	return fault == err ? 0 : err->code;
}

static void describe(struct nd_report_folder *folder, const struct nd_dat_layout *layout,
		     const struct nd_dat_instance *instance)
{
	struct nd_trace_metadata *metadata = &folder->metadata;

	nd_recording_describe(folder, layout->host.text, instance->clock.text);
	if (layout->multiplier > 0)
		metadata->frequency =
			MIN(((__int128)ND_SECOND << layout->shift) / layout->multiplier, INT64_MAX);
	metadata->offset_cycles =
		(int64_t)((__int128)layout->offset * metadata->frequency / ND_SECOND);
	folder->dated = layout->dated && metadata->frequency > 0;
}

static int read_machine(const struct nd_dat_file *file, const struct nd_dat_layout *layout,
			struct nd_ftrace_machine *machine, struct nd_error *err)
{
	struct nd_dat_layout headers = {.parts[ND_DAT_HEADERS] = layout->parts[ND_DAT_HEADERS]};
	struct nd_ftrace_formats *formats;
	int r = nd_dat_load_descriptions(file, &headers, &(struct nd_selection){0}, &formats, err);

	if (formats)
		*machine = nd_ftrace_formats_machine(formats);
	nd_ftrace_formats_free(formats);
	return r;
}

int nd_dat_scan(struct nd_report *report, const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_dat_layout_deinit) struct nd_dat_layout layout = {0};
	struct nd_dat_file file = {0};
	ND_CLEANUP(nd_input_closep) FILE *input = nd_input_open(path, &file.size, err);
	struct nd_ftrace_machine machine = {0};
	struct nd_error later;

	file.stream = input;
	if (!input)
		return err->code;

	ND_CLEANUP(nd_freep) struct nd_dat_table *ours = nd_dat_table_read(fileno(input), &later);
	int r = nd_dat_layout_read(&layout, &file, err);
	if (read_machine(&file, &layout, &machine, r < 0 ? &later : err) < 0)
		return err->code;
	for (ND_EACH(instance, &layout.instances)) {
		struct nd_report_folder *folder = nd_report_add_folder(report, path);

		folder->foreign = !ours;
		describe(folder, &layout, instance);
		for (ND_EACH(cpu, &instance->cpus)) {
			struct scan scan = {&folder->metadata, machine,
					    nd_allocated(calloc(1, sizeof(*scan.result))), 0, 0};

			r = scan_cpu(&scan, &file, cpu, r < 0 ? &later : err) ?: r;
			*nd_list_add(&report->files) = (struct nd_report_file){
				.folder = folder,
				.path = nd_allocated(strdup(path)),
				.channel = nd_allocated(strdup(*instance->name.text
								       ? instance->name.text
								       : ND_FTRACE_DOMAIN)),
				.cpu = cpu->number,
				.sequence = scan.result->packets.count > 0
						    ? scan.result->packets.items->begin
						    : 0,
				.pages = {.page_size = cpu->page_size, .scanned = scan.result},
			};
		}
	}
	return r < 0 ? err->code : 0;
}
