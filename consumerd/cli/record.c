/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain record: traces one command, with daemons of its own. tools/record/supervise.h
 * runs the recording. */
#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/cli/commands.h"
#include "consumerd/engine/placement/plan.h"
#include "consumerd/net/sender/sender.h"
#include "consumerd/sources/ftrace/instance/machine.h"
#include "consumerd/tools/record/supervise.h"

#include <errno.h>
#include <sys/stat.h>

static int check_configuration(const struct nd_record_options *options,
			       struct nd_peer_text *collector, struct nd_error *err)
{
	const char *path = options->config, *named = path ?: getenv("NUMADRAIN_CONFIG");
	struct nd_plan *plan;
	struct stat status;

	if (named && stat(named, &status) == 0 && S_ISFIFO(status.st_mode))
		return nd_reject(
			err, -ESPIPE,
			"%s is a pipe, but the consumer has to read the configuration again",
			named);
	if (nd_plan_load(&plan, path, err) < 0)
		return err->code;

	const struct nd_relay_settings *relay = &plan->service.relay;
	int r = *relay->to.host ? nd_sender_check(relay, (char[ND_HOST_NAME_SIZE]){""}, err) : 0;
	if (r == 0 && *options->ftrace.events)
		r = nd_ftrace_check(plan, &options->ftrace, &options->flight, err);
	if (*relay->to.host)
		*collector = nd_peer_name_format(&relay->to);
	nd_plan_free(plan);
	return r;
}

static int run(const struct nd_record_options *options, const struct nd_record_output *output,
	       const char *collector, unsigned cpus, struct nd_outcome *outcome,
	       struct nd_error *err)
{
	struct nd_error damage;
	int r = nd_supervise(options, output->path, cpus, outcome, err);

	/* An abandoned trace may be on a disk that does not answer. */
	if (outcome->command_ran && r != -EINTR && (r == 0 || !nd_flight_is_on(&options->flight)) &&
	    nd_record_summarize(options, output, collector, outcome, &damage) < 0) {
		const struct nd_error cause = *err;

		return r < 0 ? nd_reject(err, r, "%s, and %s", cause.text, damage.text)
			     : nd_reject(err, damage.code, "%s", damage.text);
	}
	return r == 0 && outcome->failed ? nd_reject(err, -EIO, "the consumer reported errors") : r;
}

static int record(const struct nd_record_options *options, const struct nd_record_output *output,
		  const char *collector, unsigned cpus)
{
	struct nd_outcome outcome;
	struct nd_error err = {0};
	bool failed = run(options, output, collector, cpus, &outcome, &err) < 0;

	if (failed && outcome.command_ran)
		nd_log_error("the trace in %s is incomplete: %s", output->path, err.text);
	else if (failed)
		nd_log_error("%s", err.text);
	if (*collector)
		nd_record_output_remove_empty_folders(output);
	nd_record_output_release_if_unused(output);
	return failed && outcome.status == 0 ? ND_EXIT_FAILED : outcome.status;
}

int nd_command_record(int argc, char **argv)
{
	ND_CLEANUP(nd_record_options_deinit) struct nd_record_options options;
	struct nd_ring_room room = nd_ring_room_measure();
	struct nd_record_output output = {0};
	struct nd_peer_text collector = {""};
	struct nd_error err;
	int status = nd_record_options_parse(&options, argc, argv);

	if (status != ND_GO_ON)
		return status;
	if (check_configuration(&options, &collector, &err) < 0 ||
	    (options.patterns.count > 0 && nd_rings_choose(&options.rings, &room, &err) < 0) ||
	    nd_record_output_claim(&output, options.output, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);
	return record(&options, &output, collector.text, room.cpus);
}
