/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/event_size.h"

#include "common/child.h"
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/temporary.h"
#include "common/units.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/survey/recording.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>

/* These keep a report quick. */
#define MAX_SAMPLES 12
#define MAX_SAMPLES_PER_CHANNEL 4
#define MAX_SAMPLED_BYTES (32 * ND_MIB)
#define TIMEOUT (10 * ND_SECOND) /* for all the samples together */

static bool copy_packet(const struct nd_report_onset *onset, int folder)
{
	struct nd_error ignored;
	ND_CLEANUP(nd_input_closep)
	FILE *from = nd_input_open(onset->sample.file->path, NULL, &ignored);
	ND_CLEANUP(nd_closep)
	int to = openat(folder, "packet", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	off_t offset = (off_t)onset->sample.offset;

	return from && to >= 0 &&
	       sendfile(to, fileno(from), &offset, onset->sample.size) ==
		       (ssize_t)onset->sample.size;
}

static bool link_metadata(const struct nd_report_onset *onset, int folder)
{
	ND_CLEANUP(nd_freep)
	char *path = nd_path_join(onset->sample.file->folder->path, "metadata");
	ND_CLEANUP(nd_freep) char *absolute = realpath(path, NULL);

	return absolute && symlinkat(absolute, folder, "metadata") == 0;
}

static _Noreturn void become_counter(char *trace, uint64_t size, int output, int lifeline)
{
	nd_child_confine(lifeline, TIMEOUT, size);
	if (dup2(output, STDOUT_FILENO) >= 0 && freopen("/dev/null", "w", stderr))
		execlp("babeltrace2", "babeltrace2", trace, "--component=sink.utils.counter",
		       "--params=step=+0", NULL);
	_exit(EXIT_FAILURE);
}

static uint64_t count_events(char *trace, uint64_t size, uint64_t deadline)
{
	ND_CLEANUP(nd_input_closep) FILE *output = tmpfile();
	struct nd_error ignored;
	struct nd_child child;
	char line[256];

	if (!output || nd_child_fork(&child, &ignored) < 0)
		return 0;
	if (child.pid == 0)
		become_counter(trace, size, fileno(output), child.lifeline);
	if (nd_child_wait(&child, deadline) != 0)
		return 0;
	rewind(output);
	while (fgets(line, sizeof(line), output))
		if (strstr(line, " Event message"))
			return strtoull(line, NULL, 10);
	return 0;
}

/* 0 if it cannot be told. */
static double mean_event_size(const struct nd_report_onset *onset, uint64_t deadline)
{
	ND_CLEANUP(nd_temporary_remove) struct nd_temporary trace = {0};
	struct nd_error ignored;

	if (nd_now() >= deadline ||
	    nd_temporary_make(&trace, nd_temporary_place(P_tmpdir), &ignored) < 0 ||
	    !copy_packet(onset, trace.folder) || !link_metadata(onset, trace.folder))
		return 0;

	uint64_t events = count_events(trace.path, onset->sample.size, deadline);
	return events > 0 ? (double)onset->sample.event_bytes / (double)events : 0;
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
