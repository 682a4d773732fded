/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/record/loss_tracker.h"

#include "common/clock.h"
#include "common/text.h"
#include "consumerd/formats/dat/page.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct stats {
	uint64_t overwritten;
	uint64_t refused; /* as when interrupts fill the whole ring inside one event */
	uint64_t events, bytes, time;
};

/* A clock of nanoseconds is shown in seconds, with six decimals. */
static uint64_t time_after(const char *text, const char *key)
{
	const char *found = strstr(text, key);
	char *end = NULL;
	uint64_t whole = found ? strtoull(found + strlen(key), &end, 10) : 0;

	return end && *end == '.'
		       ? whole * ND_SECOND + (strtoull(end + 1, NULL, 10) + 1) * ND_MICROSECOND
		       : whole;
}

static struct stats read_stats(struct nd_ftrace_loss_tracker *losses)
{
	char text[512] = "";

	if (pread(losses->stats, text, sizeof(text) - 1, 0) < 0)
		*text = '\0';

	const struct stats stats = {
		.overwritten = nd_number_after(text, "\noverrun:"),
		.refused = nd_number_after(text, "\ncommit overrun:") +
			   nd_number_after(text, "\ndropped events:"),
		.events = nd_number_after(text, "entries:"),
		.bytes = nd_number_after(text, "\nbytes:"),
		.time = time_after(text, "\nnow ts:"),
	};
	uint64_t total = stats.overwritten + stats.refused;
	if (*text && total < losses->counted) /* somebody has emptied the ring */
		losses->counted = losses->marked = losses->unmarked = 0;
	if (total > losses->counted) {
		nd_stream_count_loss(losses->stream, losses->obstacle,
				     (struct nd_loss_count){.events = total - losses->counted});
		losses->counted = total;
	}
	return stats;
}

uint64_t nd_ftrace_loss_tracker_update(struct nd_ftrace_loss_tracker *losses)
{
	return read_stats(losses).bytes;
}

bool nd_ftrace_loss_tracker_finds_events(struct nd_ftrace_loss_tracker *losses)
{
	return read_stats(losses).events > 0;
}

uint64_t nd_ftrace_loss_tracker_now(struct nd_ftrace_loss_tracker *losses)
{
	return read_stats(losses).time;
}

/* The ring may have been overwritten again since the read. That loss then goes to a mark that has
 * no count of its own, and is taken off the next, so that the sum stays exact. */
void nd_ftrace_loss_tracker_count(struct nd_ftrace_loss_tracker *losses, const uint8_t *pages,
				  size_t count, size_t page_size, uint64_t *lost)
{
	uint64_t known = 0, unknown_marks = 0;

	for (size_t i = 0; i < count; i++) {
		lost[i] = nd_page_loss((const struct nd_page *)(pages + i * page_size), page_size);
		unknown_marks += lost[i] == UINT64_MAX;
		known += lost[i] == UINT64_MAX ? 0 : lost[i];
	}
	if (known == 0 && unknown_marks == 0)
		return;

	uint64_t left = MAX(read_stats(losses).overwritten, losses->marked) - losses->marked;
	uint64_t unexplained = left - MIN(left, known);
	for (size_t i = 0; i < count; i++) {
		if (lost[i] == 0)
			continue;
		if (lost[i] == UINT64_MAX) {
			lost[i] = unexplained / MAX(unknown_marks, 1);
			unknown_marks--;
			unexplained -= lost[i];
		}
		lost[i] = MIN(lost[i], left);
		left -= lost[i];
		losses->marked += lost[i];
		lost[i] = lost[i] ?: UINT64_MAX;
	}
}

void nd_ftrace_loss_tracker_settle(struct nd_ftrace_loss_tracker *losses, uint64_t begin)
{
	uint64_t refused = read_stats(losses).refused;

	if (refused <= losses->unmarked)
		return;
	nd_stream_record_loss(losses->stream,
			      &(struct nd_loss){.cause = ND_CAUSE_RING_FULL,
						.begin = begin,
						.end = UINT64_MAX,
						.count = {.events = refused - losses->unmarked}});
	losses->unmarked = refused;
}
