/* SPDX-License-Identifier: GPL-2.0-only */
/* The commands of the numadrain program. Each gets its own name as argv[0] and returns the exit
 * status. Results go to standard output and diagnostics to standard error. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

enum nd_exit_status {
	ND_GO_ON = -1, /* not an exit status: the command continues */
	ND_EXIT_DONE = 0,
	ND_EXIT_FAILED = 1,
	ND_EXIT_USAGE = 2, /* wrong usage or configuration */
};

int nd_command_run(int argc, char **argv);
int nd_command_collect(int argc, char **argv);
int nd_command_check(int argc, char **argv);
int nd_command_status(int argc, char **argv);
int nd_command_record(int argc, char **argv);
int nd_command_snapshot(int argc, char **argv);
int nd_command_report(int argc, char **argv);
int nd_command_cat(int argc, char **argv);
int nd_command_recover(int argc, char **argv);
int nd_command_gather(int argc, char **argv);
int nd_command_prune(int argc, char **argv);

/* consumer.c: the command line of lttng-consumerd. */

/* True if these arguments are a session daemon's, not a command's. */
bool nd_is_consumer_call(int argc, char **argv);

/* Returns the exit status. */
int nd_consumer_main(int argc, char **argv);

/* usage.c */

/* One option of a command. It sets `flag`, or takes a value for `text` or `take`. */
struct nd_option {
	const char *name;
	char letter; /* 0 for none */
	bool *flag;
	const char **text;
	int (*take)(void *context, const char *value, struct nd_error *err);
	void *context;
};

/* Reads options, and --help, up to a zeroed entry. Operands begin at `optind` afterwards. Unless
 * `stray_hint` is NULL they are refused, with that hint. Returns ND_GO_ON or the exit status. */
int nd_usage_parse(const struct nd_option *options, const char *help, const char *stray_hint,
		   int argc, char **argv);

/* Describes the fault for which getopt_long returned `option`, ':' or '?'. Its string of short
 * options must start with ':'. Returns -EINVAL. */
int nd_usage_reject_option(struct nd_error *err, int option, char **argv);

/* Logs `err`, and returns `status`. */
int nd_exit_with(enum nd_exit_status status, const struct nd_error *err);

/* Logs `err` with a pointer to the command's help. Returns ND_EXIT_USAGE. */
int nd_usage_fail(const char *command, const struct nd_error *err);
