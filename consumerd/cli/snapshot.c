/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain snapshot: fires the flight recorder, and prints the folder that it writes. */
#include "common/cleanup.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/cli/commands.h"
#include "consumerd/service/control/control_client.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const char help[] =
	"Usage: numadrain snapshot [-c FILE] [--reason TEXT]\n\n"
	"Fires the flight recorder, waits until the snapshot is written, and prints its folder.\n\n"
	"  -c, --config FILE  names the control socket; default: that of the `numadrain record` which\n"
	"                     runs this command, else the usual configuration's\n"
	"  -r, --reason TEXT  kept with the snapshot\n"
	"  -h, --help         print this text\n\n"
	"Exit status: 0 if it is whole, 1 if not, 2 for wrong usage or configuration.\n";

static int take_reason(void *context, const char *text, struct nd_error *err)
{
	struct nd_control_snapshot_request *request = context;

	if (!memccpy(request->reason, text, '\0', sizeof(request->reason)))
		return nd_reject(err, -E2BIG, "a reason has up to %zu bytes",
				 sizeof(request->reason) - 1);
	return 0;
}

static int find_engine(const char *config_path, struct nd_control_path *path, struct nd_error *err)
{
	const char *recording = getenv(ND_CONTROL_VARIABLE);

	if (recording && !config_path) {
		snprintf(path->text, sizeof(path->text), "%s", recording);
		return 0;
	}

	ND_CLEANUP(nd_config_deinit) struct nd_config config;
	if (nd_config_load(&config, config_path, err) < 0)
		return err->code;
	*path = nd_control_path(&config.service);
	return 0;
}

static int request_snapshot(const char *path, const struct nd_control_snapshot_request *request,
			    struct nd_control_snapshot_reply *reply, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int engine = nd_control_request(path, ND_CONTROL_SNAPSHOT, err);

	if (engine < 0)
		return engine;
	if (nd_socket_send(engine, request, sizeof(*request), err) < 0 ||
	    nd_socket_receive(engine, reply, sizeof(*reply), err) < 0)
		return nd_wrap(err, "the numadrain on %s did not answer", path);
	return 0;
}

static int print_reply(const struct nd_control_snapshot_reply *reply)
{
	if (*reply->folder)
		printf("%.*s\n", (int)sizeof(reply->folder), reply->folder);
	if (*reply->folder && *reply->collector)
		nd_log_info("it is for the collector at %.*s", (int)sizeof(reply->collector),
			    reply->collector);
	if (reply->error.code == 0)
		return ND_EXIT_DONE;
	nd_log_error("%s: %.*s", *reply->folder ? "the snapshot is incomplete" : "no snapshot",
		     (int)sizeof(reply->error.text), reply->error.text);
	return ND_EXIT_FAILED;
}

int nd_command_snapshot(int argc, char **argv)
{
	const char *config = NULL;
	struct nd_control_snapshot_request request = {0};
	struct nd_control_snapshot_reply reply = {0};
	struct nd_control_path path;
	struct nd_error err;
	const struct nd_option known[] = {
		{"config", 'c', .text = &config},
		{"reason", 'r', .take = take_reason, .context = &request},
		{0},
	};
	int status = nd_usage_parse(known, help, "give a reason with --reason", argc, argv);

	if (status != ND_GO_ON)
		return status;
	if (find_engine(config, &path, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);
	if (request_snapshot(path.text, &request, &reply, &err) < 0)
		return nd_exit_with(ND_EXIT_FAILED, &err);
	return print_reply(&reply);
}
