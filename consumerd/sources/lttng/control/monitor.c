/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/channel.h"

#include "consumerd/sources/lttng/stream/data_stream.h"
#include "consumerd/sources/lttng/wire/wire.h"

struct survey {
	struct nd_monitor_sample sample;
	uint64_t produced;
};

static void survey_stream(struct nd_lttng_stream *stream, void *argument)
{
	struct survey *survey = argument;
	struct nd_monitor_sample *sample = &survey->sample;
	struct nd_ring_positions positions = nd_data_stream_positions(stream);
	uint64_t usage = positions.produced - positions.consumed;

	sample->lowest_usage = MIN(sample->lowest_usage, usage);
	sample->highest_usage = MAX(sample->highest_usage, usage);
	sample->stored_bytes +=
		atomic_load_explicit(&stream->base.stored_bytes, memory_order_relaxed);
	survey->produced += positions.produced;
}

/* Where it can, this leaves the drain threads asleep. */
static void survey_streams(struct nd_channel *channel, struct survey *survey)
{
	struct nd_lttng_stream *stream =
		cds_list_first_entry(&channel->streams, struct nd_lttng_stream, link);

	if (!nd_data_stream_shares_positions(stream)) {
		nd_channel_for_each_stream(channel, survey_stream, survey);
		return;
	}
	cds_list_for_each_entry(stream, &channel->streams, link)
		survey_stream(stream, survey);
}

/* Only a reservation can stall a ring, and a stream that has seen one keeps polling by itself. */
static void look_for_stalls(struct nd_channel *channel, uint64_t produced)
{
	if (channel->channels->stall_workers && produced != channel->inspected)
		nd_channel_tell_streams(channel, nd_data_stream_look_for_stall);
	channel->inspected = produced;
}

/* Returns what all its rings have produced. */
static uint64_t send_sample(struct nd_channel *channel)
{
	struct survey survey = {.sample = {.key = channel->key,
					   .session = channel->session,
					   .lowest_usage = UINT64_MAX,
					   .told_bytes = channel->slot->told_bytes}};

	survey_streams(channel, &survey);
	if (channel->channels->monitor_pipe >= 0 &&
	    nd_wire_write_sample(channel->channels->monitor_pipe, &survey.sample))
		channel->slot->told_bytes =
			MAX(survey.sample.told_bytes, survey.sample.stored_bytes);
	return survey.produced;
}

void nd_monitor_send_extra_sample(struct nd_channel *channel)
{
	if (nd_dialect->samples_differences && channel->monitor.set && channel->stream_count > 0)
		send_sample(channel);
}

static void take_sample(struct nd_timer *timer)
{
	struct nd_channel *channel = ND_CONTAINER_OF(timer, struct nd_channel, monitor);

	nd_monitor_start(channel);
	if (channel->running_count == 0)
		return;

	const uint64_t produced = send_sample(channel);
	if (!channel->settings.monitored)
		return;

	/* Events in a packet that is still open need their metadata too. */
	if (produced != channel->produced && channel->kind && channel->kind->flowed)
		channel->kind->flowed(channel);
	channel->produced = produced;
	look_for_stalls(channel, produced);
}

void nd_monitor_look_for_stalls(struct nd_channels *channels)
{
	struct nd_channel *channel;

	cds_list_for_each_entry(channel, &channels->all, link) {
		struct survey survey = {0};

		if (channel->settings.is_metadata || channel->running_count == 0)
			continue;
		survey_streams(channel, &survey);
		look_for_stalls(channel, survey.produced);
	}
}

void nd_monitor_start(struct nd_channel *channel)
{
	const struct nd_channel_settings *settings = &channel->settings;

	channel->monitor.expire = take_sample;
	if (settings->monitor_period > 0 && !settings->is_metadata &&
	    (settings->monitored || nd_dialect->samples_snapshot_channels))
		nd_loop_set_tick(channel->channels->loop, &channel->monitor,
				 settings->monitor_period);
}
