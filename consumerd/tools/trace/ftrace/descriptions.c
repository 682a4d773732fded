/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/descriptions.h"

#include "common/cleanup.h"

static void scan_events(struct nd_scanner *in, struct nd_ftrace_formats *formats,
			const char *system)
{
	for (uint32_t left = nd_scan_number(in, 4); left > 0 && !in->err.code; left--) {
		ND_CLEANUP(nd_freep) char *text = nd_scan_text(in, nd_scan_number(in, 8));

		if (!*text)
			nd_scanner_reject(in, "an event format is empty");
		nd_ftrace_formats_add_event(formats, system, text);
	}
}

static void scan_part(struct nd_scanner *in, enum nd_dat_part part,
		      struct nd_ftrace_formats *formats)
{
	if (part == ND_DAT_FTRACE_FORMATS) {
		scan_events(in, formats, "ftrace");
	} else if (part == ND_DAT_EVENT_FORMATS) {
		for (uint32_t left = nd_scan_number(in, 4); left > 0 && !in->err.code; left--) {
			struct nd_dat_name system = nd_scan_name(in);

			if (!*system.text)
				nd_scanner_reject(in, "an event system has no name");
			scan_events(in, formats, system.text);
		}
	} else if (part == ND_DAT_SYMBOLS) {
		nd_ftrace_formats_take_symbols(formats, nd_scan_text(in, nd_scan_number(in, 4)));
	} else if (part == ND_DAT_PRINTK_FORMATS) {
		nd_ftrace_formats_take_strings(formats, nd_scan_text(in, nd_scan_number(in, 4)));
	} else {
		ND_CLEANUP(nd_freep) char *names = nd_scan_text(in, nd_scan_number(in, 8));

		nd_ftrace_formats_add_task_names(formats, names);
	}
}

static struct nd_ftrace_formats *scan_header(struct nd_scanner *in,
					     const struct nd_selection *selection)
{
	if (in->position == in->end || strcmp(nd_scan_name(in).text, "header_page") != 0)
		nd_scanner_reject(in, "the description of its pages is missing");

	ND_CLEANUP(nd_freep) char *text = nd_scan_text(in, nd_scan_number(in, 8));
	struct nd_ftrace_formats *formats =
		nd_ftrace_formats_new(text, in->file->big_endian, selection);
	if (!formats)
		nd_scanner_reject(in, "the description of its pages is damaged");
	return formats;
}

/* The header comes first, and makes the formats. Keeps an earlier failure `r`. */
static int load_part(struct nd_scanner *in, enum nd_dat_part part,
		     const struct nd_selection *selection, struct nd_ftrace_formats **formats,
		     int r, struct nd_error *err)
{
	if (part == ND_DAT_HEADERS)
		*formats = scan_header(in, selection);
	else if (*formats && in->position != in->end)
		scan_part(in, part, *formats);
	r = r ?: nd_scanner_result(in, err);
	nd_scanner_deinit(in);
	return r;
}

int nd_dat_load_descriptions(const struct nd_dat_file *file, const struct nd_dat_layout *layout,
			     const struct nd_selection *selection,
			     struct nd_ftrace_formats **formats, struct nd_error *err)
{
	struct nd_scanner in;
	int r = 0;

	for (enum nd_dat_part part = 0; part < ND_DAT_PART_COUNT; part++) {
		nd_scanner_init(&in, file, layout->parts[part]);
		r = load_part(&in, part, selection, formats, r, err);
	}
	return r;
}

int nd_dat_take_description(struct nd_dat_description *description,
			    const struct nd_selection *selection,
			    struct nd_ftrace_formats **formats, struct nd_error *err)
{
	const struct nd_dat_file little_endian = {0};
	int r = 0;

	for (enum nd_dat_part part = 0; part < ND_DAT_PART_COUNT; part++) {
		size_t size = description->heading.part_sizes[part];
		struct nd_scanner in = {
			.file = &little_endian,
			.block = {(uint8_t *)ND_TAKE(description->parts[part]), size},
			.end = size,
		};

		r = load_part(&in, part, selection, formats, r, err);
	}
	return r;
}
