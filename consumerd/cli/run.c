/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/cli/commands.h"
#include "consumerd/service/host.h"
#include "consumerd/service/process.h"

#include <errno.h>

/* `run` and `collect` differ only in the kind of host that they start. */

static const char run_help[] =
	"Usage: numadrain run [-c FILE] [--take-over]\n\n"
	"Runs the service in the foreground. This user's session daemons attach to it when\n"
	"LTTNG_CONSUMERD64_BIN names numadrain, and it records what the `ftrace` key asks for. SIGHUP\n"
	"reloads the configuration; SIGUSR1 fires the flight recorder; SIGTERM makes every file whole\n"
	"and stops. LTTng sessions go on meanwhile, and attach to the next service.\n\n"
	"  -c, --config FILE  read FILE instead of the usual configuration\n"
	"      --take-over    take the place of the running service, once this one is ready\n"
	"  -h, --help         print this text\n";

static const char collect_help[] =
	"Usage: numadrain collect [-c FILE]\n\n"
	"Stores the traces of machines whose `relay` key names this one, as the `collect` key says.\n"
	"SIGHUP reloads the disks; SIGTERM finishes every file and stops. Senders keep what comes\n"
	"meanwhile.\n\n"
	"  -c, --config FILE  read FILE instead of the usual configuration\n"
	"  -h, --help         print this text\n";

static int serve(enum nd_host_kind kind, struct nd_plan *plan, const char *config_path,
		 bool takes_over, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int signal_fd = nd_process_take_over_signals(err);
	const struct nd_host_setup setup = {
		.kind = kind,
		.plan = plan,
		.config_path = config_path,
		.log_level = LOG_INFO,
		.signal_fd = signal_fd,
		.takes_over = takes_over,
	};

	if (signal_fd < 0)
		return signal_fd;

	ND_CLEANUP(nd_host_stop) struct nd_host host;
	if (nd_host_start(&host, &setup, err) < 0)
		return err->code;
	return nd_host_run(&host, err);
}

static int check_files(enum nd_host_kind kind, const struct nd_plan *plan, struct nd_error *err)
{
	const struct nd_service_settings *settings = &plan->service;

	if (kind == ND_HOST_SERVICE)
		return nd_check_service(plan, err);
	if (*settings->collect.output)
		return nd_collector_check(&settings->collect, err);
	return nd_reject(err, -EINVAL, "%s: a collector needs at least `collect: {output: FOLDER}`",
			 plan->config_path ?: "there is no configuration");
}

static int run_host(enum nd_host_kind kind, const char *help, int argc, char **argv)
{
	ND_CLEANUP(nd_plan_freep) struct nd_plan *plan = NULL;
	const char *config = NULL;
	bool takes_over = false;
	struct nd_error err;
	const struct nd_option known[] = {
		{"config", 'c', .text = &config},
		{kind == ND_HOST_SERVICE ? "take-over" : NULL, .flag = &takes_over},
		{0},
	};
	int status = nd_usage_parse(known, help, "name a file with -c", argc, argv);

	if (status != ND_GO_ON)
		return status;
	if (nd_plan_load(&plan, config, &err) < 0 || check_files(kind, plan, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);
	if (serve(kind, plan, config, takes_over, &err) < 0)
		return nd_exit_with(ND_EXIT_FAILED, &err);
	return ND_EXIT_DONE;
}

int nd_command_run(int argc, char **argv)
{
	return run_host(ND_HOST_SERVICE, run_help, argc, argv);
}

int nd_command_collect(int argc, char **argv)
{
	return run_host(ND_HOST_COLLECTOR, collect_help, argc, argv);
}
