/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain status: asks a running engine for its counters, twice, and shows them with rates. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/cli/commands.h"
#include "consumerd/service/run_mark.h"
#include "consumerd/tools/status/print.h"
#include "consumerd/tools/status/sample.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
	DEFAULT_STREAM_ROWS = 20
};

static const char help[] =
	"Usage: numadrain status [-c FILE] [--json] [--watch] [--all] [--interval TIME]\n"
	"                        [--collector]\n\n"
	"Shows the rates, fill levels and losses of the running service, drop-in or collector, per\n"
	"node, sink, link and stream.\n\n"
	"  -c, --config FILE    names the control socket; default: $NUMADRAIN_CONFIG, else\n"
	"                       numadrain/config.yaml under $XDG_CONFIG_HOME (/etc for root)\n"
	"      --json           print everything as one line of JSON\n"
	"  -w, --watch          repeat until interrupted\n"
	"  -a, --all            list every stream, not only the 20 that matter most\n"
	"  -n, --interval TIME  what rates are measured over; default: 1s\n"
	"      --collector      ask the collector; the default if the configuration has `collect`\n"
	"                       and no `relay`\n"
	"  -h, --help           print this text\n\n"
	"Exit status: 0 if it answered, 1 if not, 2 for wrong usage or configuration.\n";

struct options {
	const char *config;
	uint64_t interval;
	bool json, watch, all, collector;
};

/* Draws over the last frame, and cuts off what would make the screen scroll. Every mode that it
 * sets is undone within the frame, so an interrupt leaves nothing to restore. */
static void redraw(const char *text)
{
	static const char no_wrap[] = "\033[?7l", wrap[] = "\033[?7h", home[] = "\033[H";
	static const char clear_line[] = "\033[2K", clear_below[] = "\033[J";
	struct winsize screen = {0};

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen);
	printf("%s%s", no_wrap, home);
	for (unsigned row = 1; *text && row != screen.ws_row; row++) {
		int length = (int)strcspn(text, "\n") + 1;

		printf("%s%.*s", clear_line, length, text);
		text += length;
	}
	printf("%s%s", clear_below, wrap);
}

static bool is_addressable_terminal(void)
{
	const char *name = getenv("TERM");

	return isatty(STDOUT_FILENO) && name && strcmp(name, "dumb") != 0;
}

static int show_tables(json_object *sample, const struct options *options, struct nd_error *err)
{
	ND_CLEANUP(nd_freep)
	char *text = nd_status_tables(sample, options->all ? SIZE_MAX : DEFAULT_STREAM_ROWS);

	if (!text)
		return nd_fail(err, -ENOMEM, "laying out the tables");
	if (options->watch && is_addressable_terminal())
		redraw(text);
	else
		printf("%s%s", text, options->watch ? "\n" : "");
	return 0;
}

static int show_json(json_object *sample, struct nd_error *err)
{
	const char *text = json_object_to_json_string_ext(sample, JSON_C_TO_STRING_NOSLASHESCAPE);

	if (!text)
		return nd_fail(err, -ENOMEM, "writing JSON");
	puts(text);
	return 0;
}

static int report(const char *path, const struct options *options, struct nd_error *err)
{
	ND_CLEANUP(nd_json_putp) json_object *latest = NULL;
	const struct timespec interval = nd_timespec(options->interval);

	if (nd_sample_take(&latest, path, err) < 0)
		return err->code;
	do {
		ND_CLEANUP(nd_json_putp) json_object *earlier = ND_TAKE(latest);

		nanosleep(&interval, NULL);
		if (nd_sample_take(&latest, path, err) < 0 ||
		    nd_sample_add_rates(latest, earlier, err) < 0 ||
		    (options->json ? show_json(latest, err) : show_tables(latest, options, err)) <
			    0)
			return err->code;
	} while (options->watch && fflush(stdout) == 0);
	return 0;
}

static void warn_if_last_run_cut(const char *control_path)
{
	struct nd_run_mark mark;

	nd_run_mark_init(&mark, control_path);
	if (mark.inherited)
		nd_log_warning(
			"the last engine there ended while it was recording, so its traces are cut");
}

int nd_command_status(int argc, char **argv)
{
	ND_CLEANUP(nd_config_deinit) struct nd_config config = {0};
	struct options options = {.interval = ND_SECOND};
	struct nd_error err;
	const struct nd_option known[] = {
		{"config", 'c', .text = &options.config},
		{"json", .flag = &options.json},
		{"watch", 'w', .flag = &options.watch},
		{"all", 'a', .flag = &options.all},
		{"interval", 'n', .take = nd_take_duration, &options.interval, .prefixed = true},
		{"collector", .flag = &options.collector},
		{0},
	};
	int status = nd_usage_parse(known, help, "name a file with -c", argc, argv);

	if (status != ND_GO_ON)
		return status;
	/* Not the plan: making one touches the disks, and one of them may be frozen. */
	if (nd_config_load(&config, options.config, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);

	const struct nd_service_settings *settings = &config.service;
	const struct nd_control_path path = options.collector ? nd_collector_control_path(settings)
							      : nd_usual_control_path(settings);
	setvbuf(stdout, NULL, _IOFBF, 0);
	if (report(path.text, &options, &err) < 0) {
		nd_log_error("%s", err.text);
		if (err.code == -ENOENT || err.code == -ECONNREFUSED)
			warn_if_last_run_cut(path.text);
		return ND_EXIT_FAILED;
	}
	return ND_EXIT_DONE;
}
