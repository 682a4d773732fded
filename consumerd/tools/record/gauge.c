/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/gauge.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/json.h"
#include "consumerd/tools/status/sample.h"

#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* It looks before a recording at the top rate could have reached a limit. */
#define TOP_RATE (2 * ND_GIB)
#define MIN_INTERVAL (10 * ND_MILLISECOND)
#define MAX_INTERVAL ND_SECOND

struct usage {
	uint64_t bytes;
	uint64_t room; /* above the margin, on the fullest of its disks */
};

/* What is in the rings has to fit too, and others need the disk. */
static uint64_t room_on(const char *path, uint64_t rate)
{
	struct statvfs disk;

	if (statvfs(path, &disk) < 0 || disk.f_blocks == 0)
		return UINT64_MAX;

	const uint64_t size = disk.f_blocks * disk.f_frsize, free = disk.f_bavail * disk.f_frsize;
	const uint64_t margin = MIN(MAX(64 * ND_MIB, rate), size / 8);
	return free - MIN(free, margin);
}

/* Links lead to the files on `disks`. A file may be sparse, or have blocks reserved past its end.
 */
static struct usage measure(const struct nd_gauge *gauge)
{
	FTS *walk = fts_open((char *[]){(char *)gauge->folder, NULL}, FTS_LOGICAL, NULL);
	struct usage usage = {.room = UINT64_MAX};
	dev_t last_disk = 0;

	for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
		const struct stat *status = entry->fts_statp;

		if (entry->fts_info != FTS_F && entry->fts_info != FTS_D)
			continue;
		if (entry->fts_info == FTS_F)
			usage.bytes += MIN(status->st_size, status->st_blocks * DEV_BSIZE);
		if (status->st_dev != last_disk)
			usage.room = MIN(usage.room, room_on(entry->fts_path, gauge->rate));
		last_disk = status->st_dev;
	}
	if (walk)
		fts_close(walk);
	return usage;
}

/* At the right edge, and with the cursor put back, as the command may be writing there too. */
static void draw(struct nd_gauge *gauge, const char *text)
{
	const int width = MAX((int)strlen(text), gauge->shown_width);

	if (width > 0 && tcgetpgrp(STDERR_FILENO) == getpgrp())
		dprintf(STDERR_FILENO, "\0337\033[999C\033[%dD%*s\0338", width, width, text);
	gauge->shown_width = (int)strlen(text);
}

static void say_losses(const struct nd_gauge *gauge, char *text, size_t size)
{
	ND_CLEANUP(nd_json_putp) json_object *sample = NULL;
	struct nd_error ignored; /* the summary tells */
	uint64_t events = 0, packets = 0;
	json_object *node;

	if (!gauge->control || nd_sample_take(&sample, gauge->control, &ignored) < 0)
		return;
	nd_sample_for_each(node, sample, "nodes") {
		events += nd_sample_number(node, "lost_events") +
			  nd_sample_number(node, "decoded_events");
		packets += nd_sample_number(node, "lost_packets") -
			   nd_sample_number(node, "decoded_packets");
	}
	snprintf(text, size, ", %" PRIu64 "%s lost", events, packets ? "+" : "");
}

static void show(struct nd_gauge *gauge, uint64_t now)
{
	char losses[40] = "", text[128];

	if (now - MAX(gauge->shown_at, gauge->started_at) < MAX_INTERVAL ||
	    tcgetpgrp(STDERR_FILENO) != getpgrp() || strcmp(getenv("TERM") ?: "dumb", "dumb") == 0)
		return;
	gauge->shown_at = now;
	say_losses(gauge, losses, sizeof(losses));
	snprintf(text, sizeof(text), "[%" PRIu64 " s, %s, %s/s%s]",
		 (now - gauge->started_at) / ND_SECOND, nd_size_format(gauge->bytes).text,
		 nd_size_format(gauge->rate).text, losses);
	draw(gauge, text);
}

/* Over a second, as packets come in lumps. */
static void note_size(struct nd_gauge *gauge, uint64_t bytes, uint64_t now)
{
	const uint64_t growth = bytes - MIN(bytes, gauge->period_bytes);
	const uint64_t elapsed = now - MAX(gauge->period_start, gauge->started_at);

	gauge->bytes = bytes;
	gauge->rate = MAX(gauge->rate, growth);
	if (elapsed < ND_SECOND)
		return;
	gauge->rate = (uint64_t)((double)growth * ND_SECOND / (double)elapsed);
	gauge->period_start = now;
	gauge->period_bytes = bytes;
}

enum nd_limit nd_gauge_look(struct nd_gauge *gauge, uint64_t now)
{
	const struct nd_record_options *options = gauge->options;
	const uint64_t end = options->duration ? gauge->started_at + options->duration : ND_NEVER;
	const uint64_t most = options->max_size ?: UINT64_MAX;

	if (now >= end)
		return ND_LIMIT_DURATION;
	gauge->next_look = MIN(now + MAX_INTERVAL, end);
	if (nd_flight_is_on(&options->flight)) /* its quota bounds it */
		return ND_NO_LIMIT;

	const struct usage usage = measure(gauge);
	note_size(gauge, usage.bytes, now);
	if (usage.bytes >= most || usage.room == 0)
		return usage.bytes >= most ? ND_LIMIT_SIZE : ND_LIMIT_DISK;

	const uint64_t left = MIN(MIN(usage.room, most - usage.bytes), TOP_RATE);
	gauge->next_look = MIN(now + MAX(left * MAX_INTERVAL / TOP_RATE, MIN_INTERVAL), end);
	show(gauge, now);
	return ND_NO_LIMIT;
}

void nd_gauge_hide(struct nd_gauge *gauge)
{
	draw(gauge, "");
}
