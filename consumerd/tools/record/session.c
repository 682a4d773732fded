/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/session.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <lttng/lttng.h>
#include <stdio.h>
#include <string.h>

#define CHANNEL "channel0"
#define SWITCH_PERIOD ND_SECOND /* so that a slow program's events reach the files */
#define POLL_INTERVAL (5 * ND_MILLISECOND)

static void handle_destroyp(struct lttng_handle **handle)
{
	lttng_destroy_handle(*handle);
}

static struct lttng_domain user_space(void)
{
	return (struct lttng_domain){.type = LTTNG_DOMAIN_UST, .buf_type = LTTNG_BUFFER_PER_UID};
}

static int check(int result, const char *step, struct nd_error *err)
{
	if (result == -LTTNG_ERR_NO_USTCONSUMERD)
		return nd_reject(err, -ECHILD, "the consumer died");
	if (result == -LTTNG_ERR_NO_SESSIOND)
		return nd_reject(err, -ECHILD, "lttng-sessiond ended early");
	return result < 0 ? nd_reject(err, -EIO, "%s: %s", step, lttng_strerror(result)) : 0;
}

/* Takes the descriptor. Forgets the name unless the session is ours. */
static int create_session(char *name, struct lttng_session_descriptor *descriptor)
{
	const enum lttng_error_code code =
		descriptor ? lttng_create_session_ext(descriptor) : LTTNG_ERR_INVALID;

	lttng_session_descriptor_destroy(descriptor);
	if (code != LTTNG_OK)
		*name = '\0';
	return code == LTTNG_OK ? 0 : -(int)code;
}

static int enable_channel(struct lttng_handle *handle, const struct nd_record_options *options)
{
	const struct nd_rings *rings = &options->rings;
	struct lttng_channel *channel = lttng_channel_create(&handle->domain);

	if (!channel)
		return -LTTNG_ERR_NOMEM;
	snprintf(channel->name, sizeof(channel->name), CHANNEL);
	channel->enabled = true;
	channel->attr.overwrite = nd_flight_is_on(&options->flight);
	if (!channel->attr.overwrite)
		channel->attr.switch_timer_interval = SWITCH_PERIOD / ND_MICROSECOND;
	channel->attr.subbuf_size = rings->subbuf_size;
	channel->attr.num_subbuf = rings->subbuf_count;
	lttng_channel_set_monitor_timer_interval(channel, 0); /* only triggers need it */

	int r = lttng_enable_channel(handle, channel);
	lttng_channel_destroy(channel);
	return r;
}

static int add_contexts(struct lttng_handle *handle, uint64_t types)
{
	int r = 0;

	for (; types && r >= 0; types &= types - 1) {
		struct lttng_event_context context = {.ctx = __builtin_ctzll(types)};

		r = lttng_add_context(handle, &context, NULL, CHANNEL);
	}
	return r;
}

static int enable_event(struct lttng_handle *handle, const char *pattern, const char *channel,
			const char *filter)
{
	struct lttng_event event = {.type = LTTNG_EVENT_TRACEPOINT,
				    .loglevel_type = LTTNG_EVENT_LOGLEVEL_ALL,
				    .loglevel = -1};

	snprintf(event.name, sizeof(event.name), "%s", pattern);

	const int r = lttng_enable_event_with_filter(handle, &event, channel, filter);
	return r == -LTTNG_ERR_UST_EVENT_ENABLED ? 0 : r; /* given twice */
}

static const struct agent {
	enum lttng_domain_type domain;
	const char *events; /* the daemon refuses a pattern that begins with their providers */
} agents[ND_AGENT_COUNT] = {
	[ND_AGENT_PYTHON] = {LTTNG_DOMAIN_PYTHON, "*lttng_python:*"},
	[ND_AGENT_JUL] = {LTTNG_DOMAIN_JUL, "*lttng_jul:*"},
	[ND_AGENT_LOG4J] = {LTTNG_DOMAIN_LOG4J, "*lttng_log4j:*"},
};

static int enable_events(struct lttng_handle *handle, const struct nd_record_options *options)
{
	char filter[2 * LTTNG_SYMBOL_NAME_LEN];
	int r = 0;

	for (ND_EACH(pattern, &options->patterns))
		r = r < 0 ? r : enable_event(handle, *pattern, CHANNEL, NULL);
	for (enum nd_agent agent = 0; options->names_loggers && agent < ND_AGENT_COUNT; agent++)
		for (ND_EACH(logger, &options->loggers[agent])) {
			snprintf(filter, sizeof(filter), "logger_name == \"%s\"", *logger);
			r = r < 0 ? r : enable_event(handle, agents[agent].events, CHANNEL, filter);
		}
	return r;
}

/* An agent passes on only the loggers that some session enables, and each agent's channel would
 * cost rings and files. So they are enabled in a session that is never started, and the agents'
 * tracepoints are recorded like any others. */
static int wake_agents(struct nd_session *session, const struct nd_record_options *options)
{
	int r = 0;

	for (enum nd_agent agent = 0; r >= 0 && agent < ND_AGENT_COUNT; agent++) {
		struct lttng_domain domain = {.type = agents[agent].domain,
					      .buf_type = LTTNG_BUFFER_PER_UID};

		if (options->loggers[agent].count > 0 && !*session->agents_name) {
			snprintf(session->agents_name, sizeof(session->agents_name), "%s-agents",
				 session->name);
			r = create_session(session->agents_name,
					   lttng_session_descriptor_create(session->agents_name));
		}

		ND_CLEANUP(handle_destroyp)
		struct lttng_handle *handle = lttng_create_handle(session->agents_name, &domain);
		for (ND_EACH(logger, &options->loggers[agent]))
			r = r < 0 ? r : enable_event(handle, *logger, NULL, NULL);
	}
	return r;
}

static int keep_to_pids(const char *session, const struct nd_record_options *options)
{
	struct lttng_process_attr_tracker_handle *tracker = NULL;

	if (options->pids.count == 0)
		return 0;

	const enum lttng_error_code code = lttng_session_get_tracker_handle(
		session, LTTNG_DOMAIN_UST, LTTNG_PROCESS_ATTR_VIRTUAL_PROCESS_ID, &tracker);
	if (code != LTTNG_OK)
		return -(int)code;

	bool failed = lttng_process_attr_tracker_handle_set_tracking_policy(
		tracker, LTTNG_TRACKING_POLICY_INCLUDE_SET);
	for (ND_EACH(pid, &options->pids)) {
		const enum lttng_process_attr_tracker_handle_status status =
			lttng_process_attr_virtual_process_id_tracker_handle_add_pid(tracker, *pid);

		failed |= status && status != LTTNG_PROCESS_ATTR_TRACKER_HANDLE_STATUS_EXISTS;
	}
	lttng_process_attr_tracker_handle_destroy(tracker);
	return failed ? -LTTNG_ERR_UNK : 0;
}

static struct lttng_session_descriptor *
describe(struct nd_session *session, const struct nd_record_options *options, const char *folder)
{
	if (options->command)
		stpcpy(session->name, ND_RECORD_SESSION);
	else
		snprintf(session->name, sizeof(session->name), ND_RECORD_SESSION "-record-%d",
			 getpid());
	return nd_flight_is_on(&options->flight)
		       ? lttng_session_descriptor_snapshot_create(session->name)
		       : lttng_session_descriptor_local_create(session->name, folder);
}

int nd_session_start(struct nd_session *session, const struct nd_record_options *options,
		     const char *folder, struct nd_error *err)
{
	struct lttng_domain domain = user_space();

	if (check(create_session(session->name, describe(session, options, folder)),
		  "creating the session", err) < 0)
		return err->code;

	ND_CLEANUP(handle_destroyp)
	struct lttng_handle *handle = lttng_create_handle(session->name, &domain);
	if (!handle)
		return nd_fail(err, -ENOMEM, "creating the session");
	if (check(enable_channel(handle, options), "creating the channel", err) < 0 ||
	    check(add_contexts(handle, options->contexts), "adding contexts", err) < 0 ||
	    check(keep_to_pids(session->name, options), "choosing the processes", err) < 0 ||
	    check(enable_events(handle, options), "enabling events", err) < 0 ||
	    check(lttng_start_tracing(session->name), "starting the session", err) < 0)
		return err->code;
	if (check(wake_agents(session, options), "enabling the Java and Python agents", err) < 0) {
		if (options->names_loggers || err->code == -ECHILD)
			return err->code;
		nd_log_warning("%s", err->text);
	}
	return 0;
}

/* lttng_stop_tracing would look only every 200 ms. */
static int stop_and_drain(const char *session)
{
	const struct timespec interval = nd_timespec(POLL_INTERVAL);
	int r = lttng_stop_tracing_no_wait(session);

	while (r >= 0 && (r = lttng_data_pending(session)) > 0)
		nanosleep(&interval, NULL);
	return r;
}

static int count_lost_events(const char *session, uint64_t *lost)
{
	struct lttng_domain domain = user_space();
	ND_CLEANUP(handle_destroyp)
	struct lttng_handle *handle = lttng_create_handle(session, &domain);
	ND_CLEANUP(nd_freep) struct lttng_channel *channels = NULL;
	int count = handle ? lttng_list_channels(handle, &channels) : -LTTNG_ERR_NOMEM;

	if (count == -LTTNG_ERR_UNK) /* all that LTTng 2.16 says of it */
		return -LTTNG_ERR_NO_USTCONSUMERD;
	if (count <= 0)
		return count ?: -LTTNG_ERR_UST_CHAN_NOT_FOUND;
	return lttng_channel_get_discarded_event_count(channels, lost);
}

static int destroy_session(char *session)
{
	struct lttng_destruction_handle *handle = NULL;
	enum lttng_error_code code = lttng_destroy_session_ext(session, &handle);

	if (code != LTTNG_OK)
		return -(int)code;
	*session = '\0';
	if (lttng_destruction_handle_wait_for_completion(handle, -1) !=
		    LTTNG_DESTRUCTION_HANDLE_STATUS_COMPLETED ||
	    lttng_destruction_handle_get_result(handle, &code) !=
		    LTTNG_DESTRUCTION_HANDLE_STATUS_OK)
		code = LTTNG_ERR_NO_SESSIOND;
	lttng_destruction_handle_destroy(handle);
	return code == LTTNG_OK ? 0 : -(int)code;
}

int nd_session_finish(struct nd_session *session, uint64_t *lost_events, struct nd_error *err)
{
	if (check(stop_and_drain(session->name), "stopping the session", err) < 0 ||
	    check(count_lost_events(session->name, lost_events), "counting lost events", err) < 0)
		return err->code;
	return check(destroy_session(session->name), "closing the trace", err);
}

void nd_session_discard(struct nd_session *session)
{
	if (*session->agents_name)
		destroy_session(session->agents_name);
	if (*session->name)
		destroy_session(session->name);
}
