/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain check: validates the configuration and prints the plan. */
#include "consumerd/tools/check/check.h"
#include "common/cleanup.h"
#include "common/json.h"
#include "common/log.h"
#include "consumerd/archive/rclone.h"
#include "consumerd/cli/commands.h"
#include "consumerd/net/collector/collector.h"
#include "consumerd/net/sender/sender.h"
#include "consumerd/service/flight/flight.h"
#include "consumerd/sources/ftrace/instance/machine.h"

static const char help[] =
	"Usage: numadrain check [-c FILE] [--json]\n\n"
	"Validates the configuration and prints the plan: for each NUMA node, its CPUs, where its\n"
	"drain thread runs, where its rings lie and which disks take its streams.\n\n"
	"  -c, --config FILE  default: $NUMADRAIN_CONFIG, else numadrain/config.yaml under\n"
	"                     $XDG_CONFIG_HOME (/etc for root), else built-in defaults\n"
	"      --json         print the plan as JSON\n"
	"  -h, --help         print this text\n\n"
	"Exit status: 0 if the configuration can be used here, 2 if not.\n";

int nd_check_service(const struct nd_plan *plan, struct nd_error *err)
{
	const struct nd_service_settings *settings = &plan->service;

	if ((settings->relay.collector_count > 0 && nd_sender_check(&settings->relay, err) < 0) ||
	    nd_flight_check(&settings->flight, err) < 0)
		return err->code;
	return *settings->ftrace.events
		       ? nd_ftrace_check(plan, &settings->ftrace, &settings->flight, err)
		       : 0;
}

/* A start only logs these faults, as a sender can spool meanwhile. */
static int check_certificate(const char *key, const struct nd_tls_settings *tls,
			     struct nd_error *err)
{
	ND_CLEANUP(nd_credentials_unrefp) struct nd_credentials *credentials = NULL;

	return nd_credentials_load_valid(&credentials, tls, err) < 0 ? nd_wrap(err, "%s", key) : 0;
}

static int check_all(const struct nd_plan *plan, struct nd_error *err)
{
	const struct nd_service_settings *settings = &plan->service;
	struct nd_rclone rclone = {.config = settings->archive.rclone_config};

	if (*settings->archive.to && nd_rclone_probe(&rclone, err) < 0)
		return nd_wrap(err, "archive");
	if (*settings->collect.output && nd_collector_check(&settings->collect, err) < 0)
		return err->code;
	if (check_certificate("collect", &settings->collect.tls, err) < 0 ||
	    check_certificate("relay", &settings->relay.tls, err) < 0)
		return err->code;
	return nd_check_service(plan, err);
}

static int print_json(const struct nd_plan *plan)
{
	ND_CLEANUP(nd_json_putp) json_object *json = nd_plan_to_json(plan);
	const char *text = nd_json_line(json);

	if (!json || !text) {
		nd_log_error("writing JSON: out of memory");
		return ND_EXIT_FAILED;
	}
	puts(text);
	return ND_EXIT_DONE;
}

int nd_command_check(int argc, char **argv)
{
	ND_CLEANUP(nd_plan_freep) struct nd_plan *plan = NULL;
	const char *config = NULL;
	bool json = false;
	struct nd_error err;
	const struct nd_option known[] = {
		{"config", 'c', .text = &config},
		{"json", .flag = &json},
		{0},
	};
	int status = nd_usage_parse(known, help, "name a file with -c", argc, argv);

	if (status != ND_GO_ON)
		return status;
	if (nd_plan_load(&plan, config, &err) < 0 || check_all(plan, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);
	if (json)
		return print_json(plan);
	nd_plan_print(plan, stdout);
	putchar('\n');
	nd_plan_print_service(plan, stdout);
	return ND_EXIT_DONE;
}
