/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/report/event_size.h"

#include "common/cleanup.h"
#include "common/units.h"
#include "consumerd/report/input.h"
#include "consumerd/report/recording.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

/* These keep a report quick. */
#define MAX_SAMPLES 12
#define MAX_SAMPLES_PER_CHANNEL 4
#define MAX_SAMPLED_BYTES (32 * ND_MIB)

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

static bool run_counter(char *trace, FILE *output)
{
	char *arguments[] = {"babeltrace2", trace, "--component=sink.utils.counter",
			     "--params=step=+0", NULL};
	posix_spawn_file_actions_t actions;
	int status = -1;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	if (posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ) == 0)
		waitpid(child, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	return status == 0;
}

static uint64_t count_events(char *trace)
{
	ND_CLEANUP(nd_input_closep) FILE *output = tmpfile();
	char line[256];

	if (!output || !run_counter(trace, output))
		return 0;
	rewind(output);
	while (fgets(line, sizeof(line), output))
		if (strstr(line, " Event message"))
			return strtoull(line, NULL, 10);
	return 0;
}

/* 0 if it cannot be told. */
static double mean_event_size(const struct nd_report_onset *onset)
{
	ND_CLEANUP(nd_freep)
	char *trace = nd_path_join(getenv("TMPDIR") ?: P_tmpdir, "numadrain-XXXXXX");
	uint64_t events = 0;

	if (!mkdtemp(trace))
		return 0;

	ND_CLEANUP(nd_closep) int folder = open(trace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (copy_packet(onset, folder) && link_metadata(onset, folder))
		events = count_events(trace);
	unlinkat(folder, "packet", 0);
	unlinkat(folder, "metadata", 0);
	rmdir(trace);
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
						     : mean_event_size(&stream->onset);
			if (stream->event_size == 0)
				stream->onset.sample.file = NULL;
		}
	for (ND_EACH(channel, &report->channels))
		share_sizes(channel);
}
