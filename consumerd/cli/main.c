/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/log.h"
#include "consumerd/cli/commands.h"
#include "consumerd/decode/decoder.h"
#include "consumerd/service/holder.h"

#include <stdio.h>
#include <string.h>

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{"run", nd_command_run, "run the service"},
	{"restart", nd_command_restart, "have a new service take over, with no pause in recording"},
	{"collect", nd_command_collect, "store the traces that other machines send"},
	{"check", nd_command_check, "validate the configuration and print the plan"},
	{"status", nd_command_status, "show rates, fill levels and losses"},
	{"record", nd_command_record, "trace one command"},
	{"snapshot", nd_command_snapshot, "fire the flight recorder"},
	{"report", nd_command_report, "tell what a trace lost, and the sizes that would do"},
	{"cat", nd_command_cat, "print the events of traces, in time order"},
	{"stats", nd_command_stats, "count events, or time pairs of them"},
	{"recover", nd_command_recover, "make what a crash left readable"},
	{"gather", nd_command_gather, "move a trace's routed files into its folder"},
	{"prune", nd_command_prune, "list or delete routed files whose trace is gone"},
	{0},
};

static void print_usage(FILE *out)
{
	fputs("Usage: numadrain COMMAND [OPTION]...\n"
	      "       LTTNG_CONSUMERD64_BIN=/path/to/numadrain lttng-sessiond\n\n"
	      "Drains per-CPU trace buffers with one pinned thread per NUMA node.\n\n"
	      "Commands:\n",
	      out);
	for (const struct command *command = commands; command->name; command++)
		fprintf(out, "  %-8s %s\n", command->name, command->summary);
	fputs("\n`numadrain COMMAND --help` describes one; `numadrain --version` gives the version.\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	if (nd_is_consumer_call(argc, argv))
		return nd_consumer_main(argc, argv);
	if (argc < 2) {
		print_usage(stderr);
		return ND_EXIT_USAGE;
	}
	for (const struct command *command = commands; command->name; command++)
		if (strcmp(argv[1], command->name) == 0)
			return command->run(argc - 1, argv + 1);

	if (strcmp(argv[1], ND_DECODER_COMMAND) == 0)
		nd_decoder_serve();
	if (strcmp(argv[1], ND_HOLDER_COMMAND) == 0)
		nd_holder_serve();
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
		print_usage(stdout);
		return ND_EXIT_DONE;
	}
	if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
		puts("numadrain " ND_VERSION);
		return ND_EXIT_DONE;
	}
	nd_log_error("unknown command '%s'; see numadrain --help", argv[1]);
	return ND_EXIT_USAGE;
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if (fflush(stdout) != 0 || ferror(stdout)) {
		nd_log_error("writing to standard output: %m");
		return ND_EXIT_FAILED;
	}
	return status;
}
