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

static volatile sig_atomic_t stop_signal;

static void note_signal(int number)
{
	stop_signal = number;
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
	const struct nd_event *event;

	while (!stop_signal && !printer->out.error) {
		enum nd_step step = nd_merge_step(&reading->merge, reading->selection->end, &event);

		if (step == ND_STEP_EVENT) {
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
	nd_cat_output_flush(&printer->out);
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

static void log_warnings(const struct nd_reading *reading)
{
	for (ND_EACH(channel, &reading->selection->channels))
		if (!nd_names_find(&reading->channels, *channel))
			nd_log_warning("no trace has a channel named '%s'", *channel);
	if (reading->late_events > 0)
		nd_log_warning("%" PRIu64 " event%s came late, and out of order; raise --latency",
			       reading->late_events, reading->late_events == 1 ? "" : "s");
	if (reading->missed_events > 0)
		nd_log_warning("missed %" PRIu64
			       " event%s by reading too slowly; the gaps say where",
			       reading->missed_events, reading->missed_events == 1 ? "" : "s");
}

/* Returns false if the options make no sense for ticks. */
static bool adapt_to_ticks(struct nd_cat_options *options, const struct nd_reading *reading)
{
	if (reading->has_nanoseconds && (options->begin.given || options->end.given)) {
		nd_log_error(
			"--begin and --end cannot be both ticks and seconds; read those inputs apart");
		return false;
	}
	if (options->format == &nd_format_chrome)
		nd_log_warning(
			"the times are ticks of a clock whose rate is not recorded; a viewer will call each tick a nanosecond");
	nd_cat_options_use_ticks(options);
	return true;
}

static int run(struct nd_cat_options *options)
{
	ND_CLEANUP(nd_reading_deinit)
	struct nd_reading reading = {.selection = &options->selection, .news = -1};
	struct nd_printer printer = {.out = {.fd = STDOUT_FILENO, .interrupted = &stop_signal}};
	int status =
		nd_cat_follows_service(options) ? follow_service(&reading, options) : ND_EXIT_DONE;

	if (status != ND_EXIT_DONE)
		return status;
	nd_allow_open_files(RLIM_INFINITY); /* every stream may be open at once */
	nd_inputs_open(&reading, options->inputs, options->input_count);
	if (reading.has_ticks && !adapt_to_ticks(options, &reading))
		return ND_EXIT_USAGE;
	catch_signals();
	printer.shows_hosts = reading.hosts.count + options->url_count > 1;
	print_events(&reading, options->format, &printer);

	if (printer.out.error == EPIPE)
		return ND_EXIT_DONE;
	log_warnings(&reading);
	nd_reading_log_faults(&reading);
	if (printer.out.error && !stop_signal) {
		errno = printer.out.error;
		nd_log_error("writing to standard output: %m");
		return ND_EXIT_FAILED;
	}
	return reading.incomplete ? ND_EXIT_FAILED : ND_EXIT_DONE;
}

int nd_command_cat(int argc, char **argv)
{
	ND_CLEANUP(nd_cat_options_deinit) struct nd_cat_options options;
	int status = nd_cat_options_parse(&options, argc, argv);

	if (status == ND_GO_ON)
		status = run(&options);
	if (stop_signal)
		raise(stop_signal);
	return status;
}
