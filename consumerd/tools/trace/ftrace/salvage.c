/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/layout.h"

#include "common/cleanup.h"
#include "common/cpuset.h"
#include "consumerd/tools/trace/event.h"

/* Each of these moves the scanner past one CPU's data, or to the end of the file. */

static void pass_blocks(struct nd_scanner *in)
{
	for (uint32_t left = nd_scan_number(in, 4); left > 0 && !in->err.code; left--) {
		uint64_t packed_size = nd_scan_number(in, 4);

		if (packed_size == 0)
			nd_scanner_reject(in, "a block is empty");
		nd_scan_skip(in, 4 + packed_size);
	}
}

/* Two CPUs pass for one if the second begins after the first ends. They are still in order then. */
static void pass_pages(struct nd_scanner *in, uint32_t page_size)
{
	for (uint64_t latest = 0; !in->err.code;) {
		uint64_t time = nd_scan_number(in, sizeof(time));

		if (time < latest && !in->err.code) {
			in->position -= sizeof(time);
			return;
		}
		latest = time;
		nd_scan_skip(in, page_size - sizeof(time));
	}
}

void nd_dat_salvage(const struct nd_dat_file *file, struct nd_dat_extent section,
		    uint32_t page_size, struct nd_dat_instance *instance)
{
	uint64_t end = section.offset + MIN(section.size, file->size);
	uint64_t start = ND_ROUND_UP(section.offset, page_size);

	while (start < MIN(end, file->size) && instance->cpus.count < ND_MAX_CPUS) {
		ND_CLEANUP(nd_scanner_deinit) struct nd_scanner in;

		nd_scanner_init(&in, file,
				(struct nd_dat_extent){.offset = start, .size = end - start});
		if (section.compressed)
			pass_blocks(&in);
		else
			pass_pages(&in, page_size);

		uint64_t run_end = in.err.code ? end : in.position;
		*nd_list_add(&instance->cpus) = (struct nd_dat_cpu){
			.number = ND_UNKNOWN_CPU,
			.page_size = page_size,
			.data = {start, run_end - start, section.compressed},
		};
		start = ND_ROUND_UP(run_end, page_size);
	}
}
