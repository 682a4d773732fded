/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/fuzz/printing.h"

#include "common/cleanup.h"
#include "consumerd/tools/cat/format.h"
#include "tests/fuzz/target.h"

#include <fcntl.h>

const struct nd_selection everything = {.end = UINT64_MAX};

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

void check_event(const struct nd_event *event)
{
	require(event->time <= INT64_MAX);
	if (event->kind == ND_EVENT_RECORDED)
		check_fields(&event->payload);
	else
		require(event->time <= event->end && event->lost > 0);
}

bool print_reading(struct nd_reading *reading, uint8_t choice, unsigned most_steps)
{
	static const struct nd_format *const formats[] = {&nd_format_text, &nd_format_jsonl,
							  &nd_format_chrome, &nd_format_pretty};
	static const sig_atomic_t never;
	static struct nd_printer printer;
	const struct nd_format *format = formats[choice % ND_ARRAY_SIZE(formats)];
	ND_CLEANUP(nd_closep) int sink = open("/dev/null", O_WRONLY);
	enum nd_step step = ND_STEP_PASSED;

	printer.state = NULL;
	printer.out.fd = sink;
	printer.out.interrupted = &never;
	for (unsigned i = 0; i < most_steps && step != ND_STEP_END; i++) {
		const struct nd_event *event;

		step = nd_merge_step(&reading->merge, everything.end, &event);
		if (step != ND_STEP_EVENT)
			continue;
		check_event(event);
		format->print(&printer, event);
	}
	if (format->finish)
		format->finish(&printer);
	nd_cat_output_flush(&printer.out);
	return step == ND_STEP_END;
}
