/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain restart: has the service start a new engine, and hand over to it. */
#include "common/cleanup.h"
#include "common/socket.h"
#include "consumerd/cli/commands.h"
#include "consumerd/service/control/control_client.h"

static const char help[] =
	"Usage: numadrain restart [-c FILE]\n\n"
	"Has the running service start its program again, with its configuration as it is now. The\n"
	"old engine drains until the new one is ready, and LTTng sessions and ftrace go on.\n\n"
	"  -c, --config FILE  names the control socket; default: the usual configuration\n"
	"  -h, --help         print this text\n\n"
	"Exit status: 0 once the new engine has taken over, 1 if it has not, 2 for wrong usage or\n"
	"configuration.\n";

static int request_restart(const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int engine = nd_control_request(path, ND_CONTROL_RESTART, err);
	struct nd_error failure;

	if (engine < 0)
		return engine;
	if (nd_socket_receive(engine, &failure, sizeof(failure), err) < 0)
		return nd_wrap(err, "the numadrain on %s has ended, or is too old for this", path);
	if (failure.code < 0)
		return nd_reject(err, failure.code, "the old engine goes on: %.*s",
				 (int)sizeof(failure.text), failure.text);
	return 0;
}

int nd_command_restart(int argc, char **argv)
{
	const char *config_path = NULL;
	const struct nd_option known[] = {{"config", 'c', .text = &config_path}, {0}};
	struct nd_error err;
	int status = nd_usage_parse(known, help, "give a configuration with --config", argc, argv);

	if (status != ND_GO_ON)
		return status;

	ND_CLEANUP(nd_config_deinit) struct nd_config config;
	if (nd_config_load(&config, config_path, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);
	if (request_restart(nd_control_path(&config.service).text, &err) < 0)
		return nd_exit_with(ND_EXIT_FAILED, &err);
	return ND_EXIT_DONE;
}
