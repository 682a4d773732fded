/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain cat: the events of any mix of traces, in time order. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "consumerd/cli/cat_options.h"
#include "consumerd/cli/commands.h"
#include "consumerd/service/control/control_client.h"
#include "consumerd/tools/trace/ftrace/recording.h"
#include "consumerd/tools/trace/reading.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

/* lttng-relayd tells a viewer nothing unless it is asked. */
#define IDLE_MILLISECONDS 20

/* For a signal that comes just before a wait. */
#define SIGNAL_MILLISECONDS 500

#define ROUND_MILLISECONDS 500
#define DEFAULT_LATENCY (100 * ND_MILLISECOND)

/* Also notices a reader that leaves while there is nothing to write. */
static void wait_for_events(const struct nd_reading *reading, struct nd_cat_output *out,
			    int timeout)
{
	struct pollfd watched[] = {{.fd = out->fd}, {.fd = reading->news, .events = POLLIN}};

	if (poll(watched, ND_ARRAY_SIZE(watched), timeout) > 0 && watched[0].revents)
		out->error = watched[0].revents & POLLNVAL ? EBADF : EPIPE;
}

static void print_events(struct nd_reading *reading, const struct nd_format *format,
			 struct nd_printer *printer)
{
	const struct nd_where *where = reading->selection->where;
	const struct nd_event *event;

	while (!nd_stop_signal && !printer->out.error) {
		enum nd_step step = nd_reading_step(reading, &event);

		if (step == ND_STEP_EVENT) {
			if (!where || event->kind != ND_EVENT_RECORDED ||
			    nd_where_holds(where, event))
				format->print(printer, event);
		} else if (step == ND_STEP_IDLE) {
			nd_cat_output_flush(&printer->out);
			nd_reading_log_faults(reading);
			wait_for_events(reading, &printer->out,
					reading->news < 0 ? IDLE_MILLISECONDS
							  : SIGNAL_MILLISECONDS);
		} else if (step == ND_STEP_END) {
			break;
		}
	}
}

static bool awaits_trace(const struct nd_reading *reading, const struct nd_reader_options *options)
{
	struct stat status;

	if (reading->has_traces)
		return false;
	for (size_t i = 0; i < options->input_count; i++)
		if (stat(options->inputs[i], &status) < 0 || !S_ISDIR(status.st_mode))
			return false;
	return true;
}

/* libbabeltrace2 cannot go on where a file has grown, so each round opens the traces anew. A
 * round can miss the writer at a rotation, so one more follows. */
static void follow_folders(struct nd_reading *reading, const struct nd_cat_options *options,
			   struct nd_printer *printer)
{
	const struct nd_reader_options *reader = &options->reader;

	if (awaits_trace(reading, reader))
		nd_log_info("waiting for a trace");
	for (bool had_writer = false;
	     had_writer || reading->has_writer || awaits_trace(reading, reader);) {
		had_writer = reading->has_writer;
		nd_cat_output_flush(&printer->out);
		wait_for_events(reading, &printer->out, ROUND_MILLISECONDS);
		if (nd_stop_signal || printer->out.error)
			return;
		nd_reading_reset(reading);
		nd_log_set_level(LOG_ERR); /* or each round would warn again */
		nd_inputs_open(reading, reader->inputs, reader->input_count);
		nd_log_set_level(LOG_INFO);
		print_events(reading, options->format, printer);
	}
}

static int follow_service(struct nd_reading *reading, const struct nd_cat_options *options)
{
	ND_CLEANUP(nd_config_deinit) struct nd_config config;
	struct nd_error err;

	if (nd_config_load(&config, options->config, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);

	const struct nd_control_path path = nd_control_path(&config.service);
	ND_CLEANUP(nd_closep) int socket = nd_control_connect(path.text, ND_CONTROL_FOLLOW, &err);
	if (socket == -ENOENT || socket == -ECONNREFUSED)
		nd_reject(&err, socket,
			  "none is running; start `numadrain run` with the `ftrace` key");
	if (socket >= 0 &&
	    nd_follow_open(reading, socket, options->latency ?: DEFAULT_LATENCY, &err) == 0)
		return ND_EXIT_DONE;
	nd_log_error("following the service on %s: %s", path.text, err.text);
	return ND_EXIT_FAILED;
}

static int run(struct nd_cat_options *options)
{
	const bool follows_folders = options->follow && options->reader.input_count > 0 &&
				     options->reader.url_count == 0;
	ND_CLEANUP(nd_bookmarks_deinit) nd_bookmarks bookmarks = {0};
	ND_CLEANUP(nd_reading_deinit)
	struct nd_reading reading = {.selection = &options->reader.selection,
				     .bookmarks = follows_folders ? &bookmarks : NULL,
				     .news = -1};
	struct nd_printer printer = {.out = {.fd = STDOUT_FILENO, .interrupted = &nd_stop_signal}};
	int status = nd_reader_begin(&options->reader, &reading);

	if (status != ND_GO_ON)
		return status;
	if (nd_cat_follows_service(options) &&
	    (status = follow_service(&reading, options)) != ND_EXIT_DONE)
		return status;
	if (reading.has_ticks && options->format == &nd_format_chrome)
		nd_log_warning(
			"the times are ticks of a clock whose rate is not recorded; a viewer will call each tick a nanosecond");
	printer.shows_hosts = reading.hosts.count + options->reader.url_count > 1;
	print_events(&reading, options->format, &printer);
	if (follows_folders)
		follow_folders(&reading, options, &printer);
	if (options->format->finish)
		options->format->finish(&printer);
	return nd_reader_end(&reading, &printer.out);
}

int nd_command_cat(int argc, char **argv)
{
	struct nd_cat_options options;
	int status = nd_cat_options_parse(&options, argc, argv);

	if (status == ND_GO_ON)
		status = run(&options);
	nd_selection_deinit(&options.reader.selection);
	if (nd_stop_signal)
		raise(nd_stop_signal);
	return status;
}
