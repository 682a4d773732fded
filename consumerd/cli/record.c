/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain record: traces one command, with daemons of its own. record/supervise.h has the course
 * of a recording. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "consumerd/cli/commands.h"
#include "consumerd/cli/record/output.h"
#include "consumerd/cli/record/supervise.h"
#include "consumerd/cli/usage.h"
#include "consumerd/engine/plan.h"
#include "consumerd/sinks/relay/relay.h"
#include "consumerd/sources/ftrace/machine.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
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
	int r = *relay->to.host ? nd_relay_check(relay, (char[ND_HOST_NAME_SIZE]){""}, err) : 0;
	if (r == 0 && *options->ftrace.events)
		r = nd_ftrace_check(plan, &options->ftrace, &options->flight, err);
	if (*relay->to.host)
		*collector = nd_peer_name_format(&relay->to);
	nd_plan_free(plan);
	return r;
}

static uint64_t count_lost(const struct nd_outcome *outcome)
{
	return outcome->lost_events + outcome->recorder.lost_events;
}

/* The trace is not here to be measured. */
static void print_relayed(const struct nd_output *output, const char *collector,
			  const struct nd_outcome *outcome)
{
	uint64_t lost = count_lost(outcome);

	nd_log_info("trace for the collector at %s, as %s", collector, basename(output->path));
	nd_log_info("recorded for %.2f s, %s%" PRIu64 " event%s lost",
		    (double)outcome->nanoseconds / ND_SECOND,
		    outcome->consumer_failed ? "at least " : "", lost, lost == 1 ? "" : "s");
}

static void print_totals(const struct nd_output *output, const struct nd_output_contents *contents,
			 const struct nd_outcome *outcome)
{
	double seconds = (double)outcome->nanoseconds / ND_SECOND;
	uint64_t bytes = contents->bytes + outcome->recorder.bytes, lost = count_lost(outcome);
	char losses[64] = "losses unknown";

	/* The tracer's count says nothing of a failed write. */
	if (lost || !outcome->consumer_failed)
		snprintf(losses, sizeof(losses), "%s%" PRIu64 " event%s lost",
			 outcome->consumer_failed ? "at least " : "", lost, lost == 1 ? "" : "s");
	if (contents->streams || outcome->recorder.bytes)
		nd_log_info("trace in %s", output->path);
	nd_log_info("recorded %s in %.2f s (%s/s), %s", nd_size_format(bytes).text, seconds,
		    nd_size_format((uint64_t)((double)bytes / seconds)).text, losses);
}

static void print_advice(const struct nd_record_options *options,
			 const struct nd_output_contents *contents,
			 const struct nd_outcome *outcome)
{
	const char *kind = *options->ftrace.events ? "user-space event" : "event";

	if (outcome->recorder.lost_events)
		nd_log_warning("kernel events did not fit each CPU's buffer of %s; raise --buffer",
			       nd_size_format(options->ftrace.buffer).text);
	else if (*options->ftrace.events && !outcome->recorder.bytes)
		nd_log_warning(
			"no kernel event was recorded: none happened, or none passed its filter");

	if (options->pattern_count == 0)
		return;
	if (outcome->lost_events)
		nd_log_warning("events did not fit each CPU's %" PRIu64
			       " sub-buffers of %s; raise --subbuf-size or --num-subbuf",
			       options->rings.subbuf_count,
			       nd_size_format(options->rings.subbuf_size).text);
	else if (!contents->streams)
		nd_log_warning("no %s was recorded: '%s' ran no program that uses LTTng-UST", kind,
			       options->command[0]);
	else if (!contents->has_events)
		nd_log_warning("no %s was recorded: none matched; patterns look like 'provider:*'",
			       kind);
}

/* The recorder has told of each snapshot. */
static void print_snapshots(const struct nd_output *output, const char *collector,
			    const struct nd_flight_status *flight)
{
	uint64_t count = flight->written + flight->incomplete;

	if (flight->firings == 0)
		nd_log_info("nothing fired, so there is no snapshot");
	if (count > 0)
		nd_log_info("%" PRIu64 " snapshot%s %s%s", count, count == 1 ? "" : "s",
			    *collector ? "for the collector at " : "in ",
			    *collector ? collector : output->path);
	if (flight->held_off > 0)
		nd_log_info("%" PRIu64 " more firing%s came within the hold-off", flight->held_off,
			    flight->held_off == 1 ? "" : "s");
}

static int summarize(const struct nd_record_options *options, const struct nd_output *output,
		     const char *collector, const struct nd_outcome *outcome, struct nd_error *err)
{
	struct nd_output_contents contents;

	if (outcome->command_ran && nd_flight_is_on(&options->flight)) {
		print_snapshots(output, collector, &outcome->recorder.flight);
	} else if (outcome->command_ran && *collector) {
		print_relayed(output, collector, outcome);
	} else if (outcome->command_ran) {
		if (nd_output_measure(output, &contents, err) < 0)
			return err->code;
		if (!outcome->consumer_failed)
			print_advice(options, &contents, outcome);
		print_totals(output, &contents, outcome);
	}
	return outcome->consumer_failed ? nd_reject(err, -EIO, "the consumer reported errors") : 0;
}

static int record(const struct nd_record_options *options, const struct nd_output *output,
		  const char *collector, unsigned cpus)
{
	struct nd_outcome outcome;
	struct nd_error err;
	bool failed = nd_supervise(options, output->path, cpus, &outcome, &err) < 0 ||
		      summarize(options, output, collector, &outcome, &err) < 0;

	if (failed && outcome.command_ran)
		nd_log_error("the trace in %s is incomplete: %s", output->path, err.text);
	else if (failed)
		nd_log_error("%s", err.text);
	if (*collector)
		nd_output_remove_empty_folders(output);
	nd_output_release_if_unused(output);
	return failed && outcome.status == 0 ? ND_EXIT_FAILED : outcome.status;
}

int nd_command_record(int argc, char **argv)
{
	ND_CLEANUP(nd_record_options_deinit) struct nd_record_options options;
	struct nd_ring_room room = nd_ring_room_measure();
	struct nd_output output = {0};
	struct nd_peer_text collector = {""};
	struct nd_error err;

	if (nd_record_options_parse(&options, argc, argv, &err) < 0)
		return nd_usage_fail("record", &err);
	if (options.help) {
		nd_record_print_help();
		return ND_EXIT_DONE;
	}
	if (check_configuration(&options, &collector, &err) < 0 ||
	    (options.pattern_count > 0 && nd_rings_choose(&options.rings, &room, &err) < 0) ||
	    nd_output_claim(&output, options.output, &err) < 0) {
		nd_log_error("%s", err.text);
		return ND_EXIT_USAGE;
	}
	return record(&options, &output, collector.text, room.cpus);
}
