/* SPDX-License-Identifier: GPL-2.0-only */
/* The commands of the numadrain program. Each gets its own name as argv[0] and returns the exit
 * status. Results go to standard output and diagnostics to standard error. */
#pragma once

#include "common/error.h"
#include "common/list.h"

#include <stdbool.h>

enum nd_exit_status {
	ND_GO_ON = -1, /* not an exit status: the command continues */
	ND_EXIT_DONE = 0,
	ND_EXIT_FAILED = 1,
	ND_EXIT_USAGE = 2, /* wrong usage or configuration */
};

int nd_command_run(int argc, char **argv);
int nd_command_restart(int argc, char **argv);
int nd_command_collect(int argc, char **argv);
int nd_command_check(int argc, char **argv);
int nd_command_status(int argc, char **argv);
int nd_command_record(int argc, char **argv);
int nd_command_snapshot(int argc, char **argv);
int nd_command_report(int argc, char **argv);
int nd_command_cat(int argc, char **argv);
int nd_command_stats(int argc, char **argv);
int nd_command_recover(int argc, char **argv);
int nd_command_gather(int argc, char **argv);
int nd_command_prune(int argc, char **argv);

/* check.c: what `check` and `run` verify beyond the plan. */
struct nd_plan;
int nd_check_service(const struct nd_plan *plan, struct nd_error *err);

/* consumer.c: the command line of lttng-consumerd. */

/* True if these arguments are a session daemon's, not a command's. */
bool nd_is_consumer_call(int argc, char **argv);

/* Returns the exit status. */
int nd_consumer_main(int argc, char **argv);

/* usage.c */

/* One option of a command. It sets `flag`, and takes a value if it has `text`, `list` or `take`. */
struct nd_option {
	const char *name;
	char letter; /* 0 for none */
	bool *flag;
	const char **text;
	nd_words *list; /* of a repeatable one */
	int (*take)(void *context, const char *value, struct nd_error *err);
	void *context;
	bool prefixed; /* the errors of `take` are to begin with the option's name */
};

/* Reads options, and --help, up to a zeroed entry. Operands begin at `optind` afterwards. Unless
 * `stray_hint` is NULL they are refused, with that hint. Returns ND_GO_ON or the exit status. */
int nd_usage_parse(const struct nd_option *options, const char *help, const char *stray_hint,
		   int argc, char **argv);

/* The same where the operands are another command, whose options are not ours. */
int nd_usage_parse_prefix(const struct nd_option *options, const char *help, int argc, char **argv);

/* For `take`: nanoseconds into a uint64_t, from a millisecond up or from 0. */
int nd_take_duration(void *result, const char *value, struct nd_error *err);
int nd_take_fine_duration(void *result, const char *value, struct nd_error *err);

/* Logs `err`, and returns `status`. */
int nd_exit_with(enum nd_exit_status status, const struct nd_error *err);

/* Logs `err` with a pointer to the command's help. Returns ND_EXIT_USAGE. */
int nd_usage_fail(const char *command, const struct nd_error *err);

/* record_options.c: the command line of `numadrain record`. */

struct nd_record_options;

/* Returns ND_GO_ON or the exit status. Deinitialize the options in any case. */
int nd_record_options_parse(struct nd_record_options *options, int argc, char **argv);
void nd_record_options_deinit(struct nd_record_options *options);
