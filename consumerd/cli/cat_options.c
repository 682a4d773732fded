/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/cat_options.h"

#include "common/clock.h"
#include "common/units.h"
#include "consumerd/cli/commands.h"
#include "consumerd/tools/trace/reading.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <string.h>

static const char help[] =
	"Usage: numadrain cat [OPTION]... PATH|URL...\n"
	"       numadrain cat --follow [-c FILE] [--latency TIME] [OPTION]...\n\n"
	"Prints the events and gaps of LTTng traces and ftrace recordings, in time order. A PATH is a\n"
	"trace.dat file, or a folder to search. A URL is net://RELAY[:PORT]/host/HOST/SESSION.\n\n"
	"  -f, --follow         print events as they happen: those of the live session at a URL, or\n"
	"                       else the running service's ftrace events\n"
	"  -c, --config FILE    the configuration of that service\n"
	"      --latency TIME   how soon its events are printed; default 100ms\n"
	"      --format FORMAT  text (the default), jsonl, or chrome for Perfetto\n"
	"      --channel NAME   only this LTTng channel or ftrace instance; repeatable\n"
	"      --cpu LIST       only these CPUs, such as 0-3,8\n"
	"  -e, --event PATTERN  only events of this name, where * matches anything; repeatable\n"
	"      --begin SECONDS  nothing before this time, given as the text format prints it\n"
	"      --end SECONDS    nothing after this time\n"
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

static int parse_cpus(void *context, const char *text, struct nd_error *err)
{
	struct nd_selection *selection = context;
	struct nd_cpuset cpus;

	if (nd_cpuset_parse(text, &cpus, err) < 0)
		return nd_wrap(err, "--cpu");
	if (nd_cpuset_is_empty(&cpus))
		return nd_reject(err, -EINVAL, "--cpu needs at least one CPU");
	selection->cpus = nd_cpuset_or(&selection->cpus, &cpus);
	selection->by_cpu = true;
	return 0;
}

/* By digits, as a double cannot hold a date to the nanosecond. */
static int parse_time(void *context, const char *text, struct nd_error *err)
{
	struct nd_cat_time *time = context;
	char *rest;

	time->whole = strtoull(text, &rest, 10);
	time->billionths = 0;
	if (*rest == '.')
		for (uint64_t unit = ND_SECOND / 10; isdigit((unsigned char)*++rest) && unit;
		     unit /= 10)
			time->billionths += (*rest - '0') * unit;
	if (!isdigit((unsigned char)*text) || *rest || time->whole > INT64_MAX)
		return nd_reject(err, -EINVAL,
				 "it takes seconds with up to nine decimals, not '%s'", text);
	return 0;
}

static uint64_t nanoseconds_of(const struct nd_cat_time *time)
{
	return MIN(time->whole, INT64_MAX / ND_SECOND + 1) * ND_SECOND + time->billionths;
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
	if (options->follow && options->url_count == 0 && options->input_count > 0)
		return nd_reject(
			err, -EINVAL,
			"--follow needs the net:// URL of a live session, or no input at all for the running service");
	if (!nd_cat_follows_service(options) && (options->config || options->latency))
		return nd_reject(err, -EINVAL, "-c and --latency are for --follow without a URL");
	if (!options->follow && options->input_count == 0)
		return nd_reject(err, -EINVAL, "cat needs a trace to read");
	if (options->url_count > 0 && !options->follow)
		return nd_reject(err, -EINVAL, "a live session's URL needs --follow");
	if (options->url_count > 0 && options->selection.channels.count > 0)
		return nd_reject(
			err, -EINVAL,
			"--channel cannot select from a live session, whose channels have no names here");
	if (options->selection.begin > options->selection.end ||
	    (options->end.given && options->begin.whole > options->end.whole))
		return nd_reject(err, -EINVAL, "--begin is later than --end");
	return 0;
}

int nd_cat_options_parse(struct nd_cat_options *options, int argc, char **argv)
{
	struct nd_selection *selection = &options->selection;
	struct nd_cat_time *begin = &options->begin, *end = &options->end;
	struct nd_error err;
	const struct nd_option known[] = {
		{"follow", 'f', .flag = &options->follow},
		{"config", 'c', .text = &options->config},
		{"latency", .take = parse_latency, .context = &options->latency},
		{"format", .take = parse_format, .context = &options->format},
		{"channel", .list = &selection->channels},
		{"cpu", .take = parse_cpus, .context = selection},
		{"event", 'e', .list = &selection->patterns},
		{"begin", .take = parse_time, .context = begin, .prefixed = true},
		{"end", .flag = &end->given, .take = parse_time, .context = end, .prefixed = true},
		{0},
	};

	*options = (struct nd_cat_options){.format = &nd_format_text};

	int status = nd_usage_parse(known, help, NULL, argc, argv);
	if (status != ND_GO_ON)
		return status;
	selection->begin = nanoseconds_of(begin);
	selection->end = end->given ? nanoseconds_of(end) : UINT64_MAX;
	options->inputs = argv + optind;
	options->input_count = argc - optind;
	for (size_t i = 0; i < options->input_count; i++)
		options->url_count += nd_input_is_url(options->inputs[i]);
	return check(options, &err) < 0 ? nd_usage_fail("cat", &err) : ND_GO_ON;
}

void nd_cat_options_use_ticks(struct nd_cat_options *options)
{
	options->selection.begin = options->begin.whole + (options->begin.billionths > 0);
	options->selection.end = options->end.given ? options->end.whole : UINT64_MAX;
}

void nd_cat_options_deinit(struct nd_cat_options *options)
{
	nd_selection_deinit(&options->selection);
}
