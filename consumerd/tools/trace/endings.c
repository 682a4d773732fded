/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/reading.h"

#include "common/clock.h"
#include "consumerd/tools/trace/survey/endings.h"

#include <inttypes.h>
#include <stdio.h>

struct findings {
	const struct nd_selection *selection;
	const char *why; /* of the earliest cut; NULL if there is none */
	uint64_t since;
	bool has_cut_stream; /* selected or not */
	bool has_empty_stream;
	ND_LIST(struct nd_cut) pauses;
};

static void collect(void *context, const struct nd_cut *cut)
{
	struct findings *found = context;

	found->has_cut_stream |= cut->until == ND_OPEN_END;
	if (!nd_selection_has_channel(found->selection, cut->channel) ||
	    !nd_selection_has_cpu(found->selection, cut->cpu))
		return;
	if (cut->until != ND_OPEN_END) {
		*nd_list_add(&found->pauses) = *cut;
		return;
	}
	found->has_empty_stream |= cut->since == 0;
	if (!found->why || (cut->since > 0 && (found->since == 0 || cut->since < found->since))) {
		found->why = cut->why;
		found->since = cut->since;
	}
}

struct time_text {
	char text[32];
};

/* As the text format has it, so that it can be given to --end. */
static struct time_text say_time(const struct nd_timescale *scale, uint64_t ticks)
{
	uint64_t time = nd_timescale_apply(scale, ticks);
	struct time_text said;

	if (scale->multiplier == 0)
		snprintf(said.text, sizeof(said.text), "%" PRIu64, time);
	else
		snprintf(said.text, sizeof(said.text), "%" PRIu64 ".%09" PRIu64, time / ND_SECOND,
			 time % ND_SECOND);
	return said;
}

static int by_beginning(const void *first, const void *second)
{
	const struct nd_cut *a = first, *b = second;

	return ND_COMPARE(a->since, b->since);
}

/* Each CPU has its own record of a pause. */
static void note_pauses(struct nd_reading *reading, const char *folder,
			const struct nd_timescale *scale, struct findings *found)
{
	nd_list_sort(&found->pauses, by_beginning);
	for (size_t i = 0; i < found->pauses.count;) {
		struct nd_cut pause = found->pauses.items[i++];

		for (; i < found->pauses.count && found->pauses.items[i].since <= pause.until; i++)
			pause.until = MAX(pause.until, found->pauses.items[i].until);
		nd_reading_add_note(reading, "%s: events between %s and %s are missing: %s", folder,
				    say_time(scale, pause.since).text,
				    say_time(scale, pause.until).text, pause.why);
	}
}

bool nd_note_ending(struct nd_reading *reading, const char *folder,
		    const struct nd_timescale *scale, uint64_t stored_until)
{
	struct findings found = {.selection = reading->selection};
	enum nd_ended ended = nd_folder_ended(folder, collect, &found);
	uint64_t since = found.since ?: stored_until;

	note_pauses(reading, folder, scale, &found);
	free(found.pauses.items);
	if (ended == ND_ENDED_CUT && !found.has_cut_stream)
		found.why = "its recording was never finished";
	if (found.why)
		nd_reading_add_note(
			reading,
			"%s: the trace is cut, so events from %s on may be missing, uncounted%s: %s",
			folder, since ? say_time(scale, since).text : "its start",
			found.since && found.has_empty_stream
				? " (and earlier ones, of streams that stored nothing)"
				: "",
			found.why);
	if (ended == ND_ENDED_NOT_YET)
		nd_reading_add_note(
			reading,
			"%s: it is still being written, so its latest events are not here yet",
			folder);
	reading->has_writer |= ended == ND_ENDED_NOT_YET;
	return ended == ND_ENDED_NOT_YET;
}
