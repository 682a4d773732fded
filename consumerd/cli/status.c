/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain status: asks a running engine for its counters, twice, and shows them with rates. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/socket.h"
#include "common/temporary.h"
#include "common/text.h"
#include "consumerd/cli/commands.h"
#include "consumerd/engine/placement/sysfs.h"
#include "consumerd/service/drop_in.h"
#include "consumerd/service/run_mark.h"
#include "consumerd/tools/status/print.h"
#include "consumerd/tools/status/sample.h"
#include "consumerd/tools/status/screen.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
	DEFAULT_STREAM_ROWS = 20
};

static const char help[] =
	"Usage: numadrain status [-c FILE] [--json] [--watch] [--all] [--interval TIME]\n"
	"                        [--collector]\n\n"
	"Shows the rates, fill levels and losses of the running service, drop-in, collector or\n"
	"`record`, per node, sink, link and stream.\n\n"
	"  -c, --config FILE    names the control socket; default: $NUMADRAIN_CONFIG, else\n"
	"                       numadrain/config.yaml under $XDG_CONFIG_HOME (/etc for root)\n"
	"      --json           print everything as one line of JSON\n"
	"  -w, --watch          repeat until `q` or Ctrl-C\n"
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
	bool draws;
};

static int show_tables(json_object *sample, const struct options *options, struct nd_error *err)
{
	ND_CLEANUP(nd_freep)
	char *text = nd_status_tables(sample, options->all ? SIZE_MAX : DEFAULT_STREAM_ROWS);

	if (!text)
		return nd_fail(err, -ENOMEM, "laying out the tables");
	if (options->draws)
		nd_screen_draw(text);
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

/* The engine may be restarting. */
static void show_absence(const struct options *options, const struct nd_error *err, bool is_news)
{
	ND_CLEANUP(nd_freep) char *reason = nd_allocated(nd_printable(err->text));
	char text[4 * sizeof(err->text) + 32];

	snprintf(text, sizeof(text), "Waiting for an engine: %s\n", reason);
	if (options->draws)
		nd_screen_draw(text);
	else if (is_news)
		nd_log_warning("waiting for an engine: %s", err->text);
}

static int report(const char *path, struct options *options, struct nd_error *err)
{
	ND_CLEANUP(nd_json_putp) json_object *latest = NULL;

	if (nd_sample_take(&latest, path, err) < 0)
		return err->code;
	options->draws = options->watch && !options->json && nd_screen_open();
	while (nd_screen_wait(options->interval)) {
		ND_CLEANUP(nd_json_putp) json_object *earlier = ND_TAKE(latest);

		if (nd_sample_take(&latest, path, err) < 0) {
			if (!options->watch)
				return err->code;
			json_object_put(ND_TAKE(latest));
			show_absence(options, err, earlier);
		} else if (earlier && (nd_sample_add_rates(latest, earlier, err) < 0 ||
				       (options->json ? show_json(latest, err)
						      : show_tables(latest, options, err)) < 0)) {
			return err->code;
		}
		if (!options->watch || fflush(stdout) != 0)
			break;
	}
	return 0;
}

static bool answers(const char *path)
{
	struct nd_error err;
	ND_CLEANUP(nd_closep) int socket = nd_socket_connect(path, &err);

	return socket != -ENOENT && socket != -ECONNREFUSED;
}

/* A recording's engine listens in its temporary folder. Only this user's own count. */
static void prefer_recording(struct nd_control_path *path)
{
	glob_t found =
		nd_sysfs_find("%s/numadrain-*/" ND_PRIVATE_CONTROL, nd_temporary_place(P_tmpdir));
	time_t newest = 0;
	struct stat status;

	for (size_t i = 0; i < found.gl_pathc; i++) {
		ND_CLEANUP(nd_freep)
		char *mark = nd_path_join(dirname(strdupa(found.gl_pathv[i])), ND_TEMPORARY_MARK);

		if (lstat(mark, &status) == 0 && status.st_uid == geteuid() &&
		    status.st_mtime > newest && answers(found.gl_pathv[i])) {
			newest = status.st_mtime;
			snprintf(path->text, sizeof(path->text), "%s", found.gl_pathv[i]);
		}
	}
	globfree(&found);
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
	struct nd_control_path path = options.collector ? nd_collector_control_path(settings)
							: nd_usual_control_path(settings);
	if (!options.collector && !*settings->control && !answers(path.text))
		prefer_recording(&path);
	setvbuf(stdout, NULL, _IOFBF, 0);
	if (report(path.text, &options, &err) < 0) {
		nd_log_error("%s", err.text);
		if (err.code == -ENOENT || err.code == -ECONNREFUSED)
			warn_if_last_run_cut(path.text);
		return ND_EXIT_FAILED;
	}
	return ND_EXIT_DONE;
}
