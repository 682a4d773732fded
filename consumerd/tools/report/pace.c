/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/pace.h"

static void slide_window(struct nd_pace *pace, const struct nd_report_packet *packet)
{
	uint64_t slice = MAX(pace->slice, packet->end / (ND_BURST_WINDOW / ND_PACE_SLICES));

	for (uint64_t i = 1; i <= MIN(slice - pace->slice, ND_PACE_SLICES); i++) {
		uint64_t *expired = &pace->slices[(pace->slice + i) % ND_PACE_SLICES];

		pace->in_window -= *expired;
		*expired = 0;
	}
	pace->slice = slice;
	pace->slices[slice % ND_PACE_SLICES] += packet->content;
	pace->in_window += packet->content;
	pace->burst = MAX(pace->burst, pace->in_window);
}

void nd_pace_note(struct nd_pace *pace, const struct nd_report_file *file,
		  const struct nd_report_packet *packet)
{
	slide_window(pace, packet);
	if (packet->event_bytes == 0)
		return;
	pace->onset.sample.file = file;
	pace->onset.sample.offset = packet->offset;
	pace->onset.sample.size = packet->size;
	pace->onset.sample.event_bytes = packet->event_bytes;

	size_t slot = pace->count++ % ND_PACE_PACKETS;
	pace->recent[slot].content = packet->content;
	/* The first packet is opened with its channel, maybe long before the first event. */
	pace->recent[slot].duration = packet->sequence > 0 ? packet->end - packet->begin : 0;
}

struct nd_report_onset nd_pace_onset(const struct nd_pace *pace)
{
	struct nd_report_onset onset = pace->onset;
	double bytes = 0, duration = 0;

	for (size_t i = 0; i < MIN(pace->count, ND_PACE_PACKETS); i++) {
		/* The last packet stayed open for as long as the ring was full. */
		bool is_last = i == (pace->count - 1) % ND_PACE_PACKETS;

		onset.packet_bytes = MAX(onset.packet_bytes, pace->recent[i].content);
		if (!is_last && pace->recent[i].duration > 0) {
			bytes += (double)pace->recent[i].content;
			duration += (double)pace->recent[i].duration;
		}
	}
	onset.bytes_per_second = duration > 0 ? bytes / duration * ND_SECOND : 0;
	return onset;
}
