/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/report.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/units.h"
#include "consumerd/decode/decoder.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/survey/recording.h"

#include <sys/sendfile.h>

/* These limits keep a report quick. */
#define MAX_SAMPLES 12
#define MAX_SAMPLES_PER_CHANNEL 4
#define MAX_SAMPLED_BYTES (32 * ND_MIB)
#define MAX_METADATA_SIZE (64 * ND_MIB)
#define TIMEOUT (10 * ND_SECOND) /* for all the samples together */

/* `size` may be more than the file has. */
static bool copy(const char *path, uint64_t offset, uint64_t size, int to)
{
	struct nd_error ignored;
	ND_CLEANUP(nd_input_closep) FILE *from = nd_input_open(path, NULL, &ignored);

	return from && sendfile(to, fileno(from), &(off_t){(off_t)offset}, size) > 0;
}

/* 0 if it cannot be told. */
static double mean_event_size(const struct nd_report_onset *onset, uint64_t deadline)
{
	const struct nd_report_file *file = onset->sample.file;
	uint64_t now = nd_now();
	struct nd_decoding result;

	if (now >= deadline)
		return 0;

	const struct nd_decode_request request = {
		.count = 1, .largest_packet = onset->sample.size, .timeout = deadline - now};
	ND_CLEANUP(nd_freep) char *metadata = nd_path_join(file->folder->path, ND_METADATA_FILE);
	ND_CLEANUP(nd_decoder_deinit) struct nd_decoder decoder;
	if (nd_decoder_init(&decoder, ND_DECODER_SPAWNS, P_tmpdir, &result.error) < 0 ||
	    !copy(metadata, 0, MAX_METADATA_SIZE, decoder.metadata) ||
	    !copy(file->path, onset->sample.offset, onset->sample.size, decoder.packets) ||
	    nd_decode(&decoder, &request, &result) < 0 || result.events[0] == 0)
		return 0;
	return (double)onset->sample.event_bytes / (double)result.events[0];
}

static struct nd_report_stream *worst_unmeasured(struct nd_report_channel *channel)
{
	struct nd_report_stream *worst = NULL;

	for (ND_EACH(stream, &channel->streams))
		if (stream->event_size == 0 && stream->onset.sample.file &&
		    stream->lost.events > (worst ? worst->lost.events : 0))
			worst = stream;
	return worst;
}

static void share_sizes(struct nd_report_channel *channel)
{
	double largest = 0;

	for (ND_EACH(stream, &channel->streams))
		largest = MAX(largest, stream->event_size);
	for (ND_EACH(stream, &channel->streams))
		if (stream->event_size == 0)
			stream->event_size = largest;
}

void nd_report_measure_events(struct nd_report *report)
{
	uint64_t samples_left = MAX_SAMPLES, bytes_left = MAX_SAMPLED_BYTES;
	uint64_t deadline = nd_now() + TIMEOUT;

	/* In rounds, so that each channel has one sample before any has two. */
	for (int round = 0; round < MAX_SAMPLES_PER_CHANNEL; round++)
		for (ND_EACH(channel, &report->channels)) {
			struct nd_report_stream *stream = worst_unmeasured(channel);

			if (!stream || samples_left == 0 || stream->onset.sample.size > bytes_left)
				continue;
			samples_left--;
			bytes_left -= stream->onset.sample.size;
			stream->event_size = channel->metadata->ftrace
						     ? nd_recording_event_size(&stream->onset)
						     : mean_event_size(&stream->onset, deadline);
			if (stream->event_size == 0)
				stream->onset.sample.file = NULL;
		}
	for (ND_EACH(channel, &report->channels))
		share_sizes(channel);
}
