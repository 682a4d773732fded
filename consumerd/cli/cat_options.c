/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/cat_options.h"

#include "common/clock.h"
#include "common/units.h"
#include "consumerd/cli/commands.h"
#include "consumerd/tools/trace/reading.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>

static const char help[] =
	"Usage: numadrain cat [OPTION]... PATH|URL...\n"
	"       numadrain cat --follow [-c FILE] [--latency TIME] [OPTION]...\n\n"
	"Prints the events and gaps of LTTng traces and ftrace recordings, in time order. A PATH is a\n"
	"trace.dat file, or a folder to search. A URL is net://RELAY[:PORT]/host/HOST/SESSION.\n\n"
	"  -f, --follow         print events as they happen: those of a folder that is being recorded,\n"
	"                       of the live session at a URL, or else the service's ftrace events\n"
	"  -c, --config FILE    the configuration of that service\n"
	"      --latency TIME   how soon its events are printed; default 100ms\n"
	"      --format FORMAT  text (the default), jsonl, or chrome for Perfetto\n"
	"      --pretty         for people: dates, deltas, the kernel's own formats, function names\n" ND_FILTER_HELP
	"  -h, --help           print this text\n\n"
	"Exit status: 0 if everything could be read, whatever the tracer lost; 1 if not.\n";

#define MIN_LATENCY (5 * ND_MILLISECOND)

static int parse_format(void *format, const char *name, struct nd_error *err)
{
	static const struct nd_format *const formats[] = {&nd_format_text, &nd_format_jsonl,
							  &nd_format_chrome};

	for (size_t i = 0; i < ND_ARRAY_SIZE(formats); i++)
		if (strcmp(name, formats[i]->name) == 0) {
			*(const struct nd_format **)format = formats[i];
			return 0;
		}
	return nd_reject(err, -EINVAL, "--format takes text, jsonl or chrome, not '%s'", name);
}

static int parse_latency(void *context, const char *text, struct nd_error *err)
{
	uint64_t *latency = context;

	if (nd_duration_parse(text, latency, err) < 0)
		return nd_wrap(err, "--latency");
	return *latency < MIN_LATENCY ? nd_reject(err, -ERANGE, "--latency is at least 5ms") : 0;
}

static int check(const struct nd_cat_options *options, struct nd_error *err)
{
	if (!nd_cat_follows_service(options) && (options->config || options->latency))
		return nd_reject(err, -EINVAL,
				 "-c and --latency are for --follow without an input");
	if (options->reader.selection.prints && options->format != &nd_format_text)
		return nd_reject(err, -EINVAL, "--pretty is a form of text, not of %s",
				 options->format->name);
	if (!options->follow && options->reader.input_count == 0)
		return nd_reject(err, -EINVAL, "cat needs a trace to read");
	if (options->reader.url_count > 0 && !options->follow)
		return nd_reject(err, -EINVAL, "a live session's URL needs --follow");
	return 0;
}

int nd_cat_options_parse(struct nd_cat_options *options, int argc, char **argv)
{
	struct nd_selection *selection = &options->reader.selection;
	struct nd_error err;
	struct nd_option known[] = {
		[ND_FILTER_OPTIONS] = {"follow", 'f', .flag = &options->follow},
		{"config", 'c', .text = &options->config},
		{"latency", .take = parse_latency, .context = &options->latency},
		{"format", .take = parse_format, .context = &options->format},
		{"pretty", .flag = &selection->prints},
		{0},
	};

	*options = (struct nd_cat_options){.format = &nd_format_text};

	const int status = nd_reader_parse(&options->reader, known, help, argc, argv);
	if (status != ND_GO_ON)
		return status;
	if (check(options, &err) < 0)
		return nd_usage_fail("cat", &err);
	if (selection->prints)
		options->format = &nd_format_pretty;
	selection->joins_stacks = selection->prints || options->format == &nd_format_chrome;
	selection->names_code = selection->joins_stacks;
	return ND_GO_ON;
}
