/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/fuzz/reporting.h"

#include "common/cleanup.h"
#include "consumerd/tools/report/output.h"
#include "consumerd/tools/report/report.h"
#include "tests/fuzz/target.h"

#include <json.h>

static char *render(const struct nd_report *report, void (*form)(const struct nd_report *, FILE *))
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	require(out);
	form(report, out);
	require(fclose(out) == 0);
	return text;
}

static void check_stream(const struct nd_report_stream *stream)
{
	for (ND_EACH(gap, &stream->gaps))
		require(gap->begin <= gap->end && gap->cause <= ND_CAUSE_UNKNOWN);
	for (ND_EACH(delay, &stream->delays))
		require(delay->begin <= delay->end);
}

void report_on_scratch(void)
{
	ND_CLEANUP(nd_report_deinit) struct nd_report report;
	struct nd_error err;

	require(nd_report_init(&report, ".", 0, &err) == 0);
	for (ND_EACH(channel, &report.channels))
		for (ND_EACH(stream, &channel->streams))
			check_stream(stream);
	free(render(&report, nd_report_write_text));
	free(render(&report, nd_report_write_html));

	ND_CLEANUP(nd_freep) char *text = render(&report, nd_report_write_json);
	json_object *parsed = json_tokener_parse(text);
	require(parsed);
	json_object_put(parsed);
}
