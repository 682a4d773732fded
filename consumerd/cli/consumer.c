/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/commands.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/service/drop_in.h"
#include "consumerd/sources/lttng/control/handshake.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define STOCK_NAME "lttng-consumerd"

struct arguments {
	struct nd_drop_in_options options;
	const char *error_path;
	bool daemonize;
	bool misused;
};

bool nd_is_consumer_call(int argc, char **argv)
{
	if (argc > 0 && strcmp(basename(argv[0]), STOCK_NAME) == 0)
		return true;
	/* The first is an empty string unless the session daemon is verbose or quiet. */
	for (int i = 1; i < argc && (argv[1][0] == '-' || !argv[1][0]); i++)
		if (strcmp(argv[i], "--consumerd-cmd-sock") == 0)
			return true;
	return false;
}

static void print_usage(void)
{
	puts("Usage: " STOCK_NAME " (-u | -k) --consumerd-cmd-sock PATH --consumerd-err-sock PATH\n"
	     "                       [--group NAME] [--verbose | --quiet] [--daemonize]\n\n"
	     "This is numadrain in the place of LTTng's consumer. lttng-sessiond starts it.\n"
	     "It reads the configuration that `numadrain check` shows.");
}

/* Returns an exit status, or ND_GO_ON. */
static int parse(int argc, char **argv, struct arguments *arguments)
{
	static const struct option options[] = {
		{"consumerd-cmd-sock", required_argument, NULL, 'c'},
		{"consumerd-err-sock", required_argument, NULL, 'e'},
		{"group", required_argument, NULL, 'g'},
		{"ust", no_argument, NULL, 'u'},
		{"kernel", no_argument, NULL, 'k'},
		{"daemonize", no_argument, NULL, 'd'},
		{"verbose", no_argument, NULL, 'v'},
		{"quiet", no_argument, NULL, 'q'},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};

	for (int option;
	     (option = getopt_long(argc, argv, "c:e:g:ukdvqVh", options, NULL)) != -1;) {
		switch (option) {
		case 'c':
			arguments->options.command_path = optarg;
			break;
		case 'e':
			arguments->error_path = optarg;
			break;
		case 'g':
			arguments->options.group = optarg;
			break;
		case 'u':
		case 'k':
			arguments->options.domain = option == 'u' ? ND_LTTNG_UST : ND_LTTNG_KERNEL;
			break;
		case 'd':
			arguments->daemonize = true;
			break;
		case 'v':
		case 'q': /* losses are still logged */
			arguments->options.log_level = option == 'v' ? LOG_DEBUG : LOG_WARNING;
			break;
		case 'V':
			puts("numadrain " ND_VERSION);
			return ND_EXIT_DONE;
		case 'h':
			print_usage();
			return ND_EXIT_DONE;
		default:
			arguments->misused = true;
		}
	}
	return ND_GO_ON;
}

static bool stderr_is_discarded(void)
{
	struct stat ours, null;

	return fstat(STDERR_FILENO, &ours) < 0 ||
	       (stat("/dev/null", &null) == 0 && S_ISCHR(ours.st_mode) &&
		ours.st_rdev == null.st_rdev);
}

static int run(struct arguments *arguments)
{
	struct nd_plan *plan;
	struct nd_error err;

	ND_CLEANUP(nd_closep) int error_socket = nd_socket_connect(arguments->error_path, &err);
	if (error_socket < 0)
		return nd_exit_with(ND_EXIT_FAILED, &err);
	if (nd_handshake_check_version(error_socket, &err) < 0)
		return nd_exit_with(ND_EXIT_FAILED, &err);
	if (nd_plan_load(&plan, NULL, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);

	arguments->options.error_socket = error_socket;
	int r = arguments->misused ? 0 : nd_drop_in_run(&arguments->options, plan, &err);
	nd_plan_free(plan);
	if (r < 0)
		return nd_exit_with(ND_EXIT_FAILED, &err);
	return arguments->misused ? ND_EXIT_USAGE : ND_EXIT_DONE;
}

int nd_consumer_main(int argc, char **argv)
{
	struct arguments arguments = {
		.options = {.domain = ND_LTTNG_KERNEL, .group = "tracing", .log_level = LOG_INFO}};
	int status = parse(argc, argv, &arguments);

	if (status != ND_GO_ON)
		return status;
	if (!arguments.options.command_path || !arguments.error_path) {
		nd_log_error("a consumer needs --consumerd-cmd-sock and --consumerd-err-sock");
		return ND_EXIT_USAGE;
	}
	if (arguments.daemonize && daemon(0, 0) < 0) {
		nd_log_error("going into the background: %m");
		return ND_EXIT_FAILED;
	}
	arguments.options.uses_syslog = stderr_is_discarded();
	if (arguments.options.uses_syslog)
		nd_log_use_syslog();

	prctl(PR_SET_NAME, STOCK_NAME); /* for scripts that look for it by name */
	closefrom(STDERR_FILENO + 1);	/* the session daemon leaks its lock file, among others */
	return run(&arguments);
}
