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
#include <sys/resource.h>

/* libbabeltrace2 has no descriptor to wait on. */
#define IDLE_MILLISECONDS 20

/* For a signal that comes just before a wait. */
#define SIGNAL_MILLISECONDS 500

#define DEFAULT_LATENCY (100 * ND_MILLISECOND)

/* Also notices a reader that leaves while there is nothing to write. */
static void wait_for_events(const struct nd_reading *reading, struct nd_cat_output *out)
{
	struct pollfd watched[] = {{.fd = out->fd}, {.fd = reading->news, .events = POLLIN}};
	int timeout = reading->news < 0 ? IDLE_MILLISECONDS : SIGNAL_MILLISECONDS;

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
			wait_for_events(reading, &printer->out);
		} else if (step == ND_STEP_END) {
			break;
		}
	}
	if (format->finish)
		format->finish(printer);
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
	ND_CLEANUP(nd_reading_deinit)
	struct nd_reading reading = {.selection = &options->reader.selection, .news = -1};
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
