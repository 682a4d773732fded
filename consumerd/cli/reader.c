/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/reader.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

volatile sig_atomic_t nd_stop_signal;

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

static int parse_moment(void *moment, const char *text, struct nd_error *err)
{
	return nd_moment_parse(moment, text, err);
}

static int parse_where(void *context, const char *text, struct nd_error *err)
{
	struct nd_selection *selection = context;

	return nd_where_add(&selection->where, text, &selection->fields, err);
}

int nd_reader_parse(struct nd_reader_options *options, struct nd_option *known, const char *help,
		    int argc, char **argv)
{
	struct nd_selection *selection = &options->selection;
	const struct nd_option filters[ND_FILTER_OPTIONS] = {
		{"channel", .list = &selection->channels},
		{"cpu", .take = parse_cpus, selection},
		{"event", 'e', .list = &selection->patterns},
		{"where", .take = parse_where, selection, .prefixed = true},
		{"begin", .take = parse_moment, &options->begin, .prefixed = true},
		{"end", .take = parse_moment, &options->end, .prefixed = true},
	};
	const int status =
		nd_usage_parse(memcpy(known, filters, sizeof(filters)), help, NULL, argc, argv);

	if (status != ND_GO_ON)
		return status;
	options->inputs = argv + optind;
	options->input_count = argc - optind;
	for (size_t i = 0; i < options->input_count; i++)
		options->url_count += nd_input_is_url(options->inputs[i]);
	return ND_GO_ON;
}

static void note_signal(int number)
{
	nd_stop_signal = number;
}

/* The first signal lets us finish the output and remove temporary files. A second one kills. */
static void catch_signals(void)
{
	static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
	struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND}, old;

	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < ND_ARRAY_SIZE(numbers); i++)
		if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
}

static bool needs_first_event(const struct nd_reader_options *options)
{
	return options->begin.form > ND_MOMENT_NUMBER || options->end.form > ND_MOMENT_NUMBER;
}

static int set_times(struct nd_reader_options *options, bool follows, struct nd_error *err)
{
	struct nd_selection *selection = &options->selection;
	uint64_t first = 0;

	if (needs_first_event(options)) {
		if (options->input_count == options->url_count)
			return nd_reject(err, -EINVAL,
					 "for live events, --begin and --end take seconds");
		first = nd_inputs_first_time(options->inputs, options->input_count);
		if (first == 0 && follows)
			return nd_reject(
				err, -EINVAL,
				"there is no event yet to count from; give --begin and --end in seconds");
	}
	selection->end = UINT64_MAX;
	if (nd_moment_nanoseconds(&options->begin, first, &selection->begin, err) < 0 ||
	    (options->end.form &&
	     nd_moment_nanoseconds(&options->end, first, &selection->end, err) < 0))
		return err->code;
	if (selection->begin > selection->end ||
	    (options->end.form && !needs_first_event(options) &&
	     options->begin.whole > options->end.whole))
		return nd_reject(err, -EINVAL, "--begin is later than --end");
	return 0;
}

static int use_ticks(struct nd_reader_options *options, const struct nd_reading *reading,
		     struct nd_error *err)
{
	if (reading->has_nanoseconds && (options->begin.form || options->end.form))
		return nd_reject(
			err, -EINVAL,
			"--begin and --end cannot be both ticks and seconds; read those inputs apart");
	if (needs_first_event(options))
		return nd_reject(err, -EINVAL,
				 "this trace's times are ticks; give --begin and --end so");
	options->selection.begin = options->begin.whole + (options->begin.billionths > 0);
	options->selection.end = options->end.form ? options->end.whole : UINT64_MAX;
	return 0;
}

int nd_reader_begin(struct nd_reader_options *options, struct nd_reading *reading)
{
	struct nd_error err;

	nd_allow_open_files(RLIM_INFINITY); /* every stream may be open at once */
	if (set_times(options, reading->bookmarks, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);
	nd_inputs_open(reading, options->inputs, options->input_count);
	if (reading->has_ticks && use_ticks(options, reading, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);
	catch_signals();
	return ND_GO_ON;
}

int nd_reader_end(struct nd_reading *reading, struct nd_cat_output *out)
{
	nd_cat_output_flush(out);
	if (out->error == EPIPE)
		return ND_EXIT_DONE;
	if (!out->error)
		nd_reading_log_misses(reading);
	if (reading->late_events > 0)
		nd_log_warning("%" PRIu64 " event%s came late, and out of order; raise --latency",
			       reading->late_events, reading->late_events == 1 ? "" : "s");
	if (reading->missed_events > 0)
		nd_log_warning("missed %" PRIu64
			       " event%s by reading too slowly; the gaps say where",
			       reading->missed_events, reading->missed_events == 1 ? "" : "s");
	nd_reading_log_faults(reading);
	if (out->error && !nd_stop_signal) {
		errno = out->error;
		nd_log_error("writing to standard output: %m");
		return ND_EXIT_FAILED;
	}
	return reading->incomplete ? ND_EXIT_FAILED : ND_EXIT_DONE;
}
