/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/recorder.h"

#include "common/cleanup.h"
#include "common/clock.h"

#include <errno.h>
#include <lttng/lttng.h>
#include <stdio.h>

#define CHANNEL "channel0"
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

static int create_session(const struct nd_record_options *options, const char *folder)
{
	struct lttng_session_descriptor *descriptor =
		nd_flight_is_on(&options->flight)
			? lttng_session_descriptor_snapshot_create(ND_RECORD_SESSION)
			: lttng_session_descriptor_local_create(ND_RECORD_SESSION, folder);

	if (!descriptor)
		return -LTTNG_ERR_INVALID;
	enum lttng_error_code code = lttng_create_session_ext(descriptor);
	lttng_session_descriptor_destroy(descriptor);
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

static int enable_events(struct lttng_handle *handle, const struct nd_record_options *options)
{
	for (size_t i = 0; i < options->patterns.count; i++) {
		struct lttng_event event = {.type = LTTNG_EVENT_TRACEPOINT,
					    .loglevel_type = LTTNG_EVENT_LOGLEVEL_ALL,
					    .loglevel = -1};

		snprintf(event.name, sizeof(event.name), "%s", options->patterns.items[i]);
		int r = lttng_enable_event(handle, &event, CHANNEL);
		if (r < 0 && r != -LTTNG_ERR_UST_EVENT_ENABLED) /* given twice */
			return r;
	}
	return 0;
}

int nd_session_start(const struct nd_record_options *options, const char *folder,
		     struct nd_error *err)
{
	struct lttng_domain domain = user_space();
	ND_CLEANUP(handle_destroyp)
	struct lttng_handle *handle = lttng_create_handle(ND_RECORD_SESSION, &domain);

	if (!handle)
		return nd_fail(err, -ENOMEM, "creating the session");
	if (check(create_session(options, folder), "creating the session", err) < 0 ||
	    check(enable_channel(handle, options), "creating the channel", err) < 0 ||
	    check(add_contexts(handle, options->contexts), "adding contexts", err) < 0 ||
	    check(enable_events(handle, options), "enabling events", err) < 0)
		return err->code;
	return check(lttng_start_tracing(ND_RECORD_SESSION), "starting the session", err);
}

/* lttng_stop_tracing would look only every 200 ms. */
static int stop_and_drain(void)
{
	const struct timespec interval = nd_timespec(POLL_INTERVAL);
	int r = lttng_stop_tracing_no_wait(ND_RECORD_SESSION);

	while (r >= 0 && (r = lttng_data_pending(ND_RECORD_SESSION)) > 0)
		nanosleep(&interval, NULL);
	return r;
}

static int count_lost_events(uint64_t *lost)
{
	struct lttng_domain domain = user_space();
	ND_CLEANUP(handle_destroyp)
	struct lttng_handle *handle = lttng_create_handle(ND_RECORD_SESSION, &domain);
	ND_CLEANUP(nd_freep) struct lttng_channel *channels = NULL;
	int count = handle ? lttng_list_channels(handle, &channels) : -LTTNG_ERR_NOMEM;

	if (count == -LTTNG_ERR_UNK) /* all that LTTng 2.16 says of it */
		return -LTTNG_ERR_NO_USTCONSUMERD;
	if (count <= 0)
		return count ?: -LTTNG_ERR_UST_CHAN_NOT_FOUND;
	return lttng_channel_get_discarded_event_count(channels, lost);
}

static int destroy_session(void)
{
	struct lttng_destruction_handle *handle = NULL;
	enum lttng_error_code code = lttng_destroy_session_ext(ND_RECORD_SESSION, &handle);

	if (code != LTTNG_OK)
		return -(int)code;
	if (lttng_destruction_handle_wait_for_completion(handle, -1) !=
		    LTTNG_DESTRUCTION_HANDLE_STATUS_COMPLETED ||
	    lttng_destruction_handle_get_result(handle, &code) !=
		    LTTNG_DESTRUCTION_HANDLE_STATUS_OK)
		code = LTTNG_ERR_NO_SESSIOND;
	lttng_destruction_handle_destroy(handle);
	return code == LTTNG_OK ? 0 : -(int)code;
}

int nd_session_finish(uint64_t *lost_events, struct nd_error *err)
{
	if (check(stop_and_drain(), "stopping the session", err) < 0 ||
	    check(count_lost_events(lost_events), "counting lost events", err) < 0)
		return err->code;
	return check(destroy_session(), "closing the trace", err);
}
