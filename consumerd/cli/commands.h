/* SPDX-License-Identifier: GPL-2.0-only */
/* The commands of the numadrain program. Each gets its own name as argv[0] and returns the exit
 * status. Results go to standard output and diagnostics to standard error. */
#pragma once

enum nd_exit_status {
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
