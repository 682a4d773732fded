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

const char nd_cat_help[] =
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

enum {
	OPTION_FORMAT = 256,
	OPTION_CHANNEL,
	OPTION_CPU,
	OPTION_BEGIN,
	OPTION_END,
	OPTION_LATENCY,
};

#define MIN_LATENCY (5 * ND_MILLISECOND)

static int parse_format(struct nd_cat_options *options, const char *name, struct nd_error *err)
{
	static const struct nd_format *const formats[] = {&nd_format_text, &nd_format_jsonl,
							  &nd_format_chrome};

	for (size_t i = 0; i < ND_ARRAY_SIZE(formats); i++)
		if (strcmp(name, formats[i]->name) == 0) {
			options->format = formats[i];
			return 0;
		}
	return nd_reject(err, -EINVAL, "--format takes text, jsonl or chrome, not '%s'", name);
}

static int parse_cpus(struct nd_selection *selection, const char *text, struct nd_error *err)
{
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
static int parse_time(const char *option, const char *text, struct nd_cat_time *time,
		      uint64_t *nanoseconds, struct nd_error *err)
{
	char *rest;

	*time = (struct nd_cat_time){.given = true, .whole = strtoull(text, &rest, 10)};
	if (*rest == '.')
		for (uint64_t unit = ND_SECOND / 10; isdigit((unsigned char)*++rest) && unit;
		     unit /= 10)
			time->billionths += (*rest - '0') * unit;
	*nanoseconds = MIN(time->whole, INT64_MAX / ND_SECOND + 1) * ND_SECOND + time->billionths;
	if (!isdigit((unsigned char)*text) || *rest || time->whole > INT64_MAX)
		return nd_reject(err, -EINVAL,
				 "%s takes seconds with up to nine decimals, not '%s'", option,
				 text);
	return 0;
}

static int parse_latency(const char *text, uint64_t *latency, struct nd_error *err)
{
	if (nd_duration_parse(text, latency, err) < 0)
		return nd_wrap(err, "--latency");
	return *latency < MIN_LATENCY ? nd_reject(err, -ERANGE, "--latency is at least 5ms") : 0;
}

static int parse_option(struct nd_cat_options *options, int option, char **argv,
			struct nd_error *err)
{
	struct nd_selection *selection = &options->selection;

	switch (option) {
	case 'f':
		options->follow = true;
		return 0;
	case 'c':
		options->config = optarg;
		return 0;
	case OPTION_LATENCY:
		return parse_latency(optarg, &options->latency, err);
	case 'h':
		options->help = true;
		return 0;
	case 'e':
		*nd_list_add(&selection->patterns) = optarg;
		return 0;
	case OPTION_CHANNEL:
		*nd_list_add(&selection->channels) = optarg;
		return 0;
	case OPTION_FORMAT:
		return parse_format(options, optarg, err);
	case OPTION_CPU:
		return parse_cpus(selection, optarg, err);
	case OPTION_BEGIN:
		return parse_time("--begin", optarg, &options->begin, &selection->begin, err);
	case OPTION_END:
		return parse_time("--end", optarg, &options->end, &selection->end, err);
	default:
		return nd_usage_reject_option(err, option, argv);
	}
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

int nd_cat_options_parse(struct nd_cat_options *options, int argc, char **argv,
			 struct nd_error *err)
{
	static const struct option known[] = {
		{"follow", no_argument, NULL, 'f'},
		{"config", required_argument, NULL, 'c'},
		{"latency", required_argument, NULL, OPTION_LATENCY},
		{"format", required_argument, NULL, OPTION_FORMAT},
		{"channel", required_argument, NULL, OPTION_CHANNEL},
		{"cpu", required_argument, NULL, OPTION_CPU},
		{"event", required_argument, NULL, 'e'},
		{"begin", required_argument, NULL, OPTION_BEGIN},
		{"end", required_argument, NULL, OPTION_END},
		{"help", no_argument, NULL, 'h'},
		{0},
	};

	*options = (struct nd_cat_options){.format = &nd_format_text, .selection.end = UINT64_MAX};
	for (int option; (option = getopt_long(argc, argv, ":fc:e:h", known, NULL)) != -1;)
		if (parse_option(options, option, argv, err) < 0)
			return err->code;
	options->inputs = argv + optind;
	options->input_count = argc - optind;
	for (size_t i = 0; i < options->input_count; i++)
		options->url_count += nd_input_is_url(options->inputs[i]);
	return options->help ? 0 : check(options, err);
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
