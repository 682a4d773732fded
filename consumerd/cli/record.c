/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain record: traces a command, or programs that run already. tools/record/supervise.h
 * runs the recording. */
#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/cli/commands.h"
#include "consumerd/engine/placement/plan.h"
#include "consumerd/net/sender/sender.h"
#include "consumerd/sources/ftrace/instance/machine.h"
#include "consumerd/tools/record/supervise.h"
#include "consumerd/tools/record/targets.h"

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

	const bool relays = plan->service.relay.collector_count > 0;
	int r = *options->ftrace.events
			? nd_ftrace_check(plan, &options->ftrace, &options->flight, err)
			: 0;
	if (r == 0 && relays && options->max_size)
		r = nd_reject(err, -EINVAL,
			      "--max-size cannot measure a trace that goes to a collector");
	if (r == 0 && relays)
		r = nd_sender_probe(plan, collector, err);
	nd_plan_free(plan);
	return r;
}

struct recording {
	const struct nd_record_options *options;
	struct nd_record_output output;
	struct nd_peer_text collector;
	bool failed;
};

static int summarize(const struct recording *recording, const struct nd_outcome *outcome,
		     const struct nd_error *failure, struct nd_error *err)
{
	const struct nd_record_options *options = recording->options;
	struct nd_error damage;

	/* An abandoned trace may be on a disk that does not answer. */
	if (outcome->began &&
	    (!failure || (failure->code != -EINTR && !nd_flight_is_on(&options->flight))) &&
	    nd_record_summarize(options, &recording->output, recording->collector.text, outcome,
				&damage) < 0)
		return failure ? nd_reject(err, failure->code, "%s, and %s", failure->text,
					   damage.text)
			       : nd_reject(err, damage.code, "%s", damage.text);
	if (failure)
		return (*err = *failure).code;
	if (outcome->failed)
		return nd_reject(err, -EIO, "the consumer reported errors");
	return outcome->limit == ND_LIMIT_DISK
		       ? nd_reject(err, -ENOSPC, "it was ended early, as its disk is nearly full")
		       : 0;
}

static void conclude(const struct nd_outcome *outcome, const struct nd_error *failure,
		     void *context)
{
	struct recording *recording = context;
	const struct nd_record_output *output = &recording->output;
	struct nd_error err;

	if (outcome->limit == ND_LIMIT_SIZE)
		nd_log_info("the recording has reached its --max-size");
	recording->failed = summarize(recording, outcome, failure, &err) < 0;
	if (recording->failed && outcome->began)
		nd_log_error("the trace in %s is incomplete: %s", output->path, err.text);
	else if (recording->failed)
		nd_log_error("%s", err.text);
	if (*recording->collector.text)
		nd_record_output_remove_empty_folders(output);
	nd_record_output_release_if_unused(output);
}

int nd_command_record(int argc, char **argv)
{
	ND_CLEANUP(nd_record_options_deinit) struct nd_record_options options;
	struct nd_ring_room room = nd_ring_room_measure();
	struct recording recording = {.options = &options};
	struct nd_error err;
	int status = nd_record_options_parse(&options, argc, argv);

	if (status != ND_GO_ON)
		return status;
	if (check_configuration(&options, &recording.collector, &err) < 0 ||
	    nd_targets_check(&options, &err) < 0 ||
	    (options.has_user_space && nd_rings_choose(&options.rings, &room, &err) < 0) ||
	    nd_record_output_claim(&recording.output, options.output, &err) < 0)
		return nd_exit_with(ND_EXIT_USAGE, &err);
	status = nd_supervise(&options, recording.output.path, room.cpus, conclude, &recording);
	return recording.failed && status == 0 ? ND_EXIT_FAILED : status;
}
