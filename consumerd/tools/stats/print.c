/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/stats/stats.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/tools/cat/format.h"
#include "consumerd/tools/trace/words.h"

#include <inttypes.h>
#include <json-c/linkhash.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum {
	BAR_WIDTH = 40,
	MAX_KEY_WIDTH = 40
};

static const struct percentile {
	const char *heading, *key;
	unsigned permille;
} percentiles[] = {{"MEDIAN", "p50", 500},
		   {"90%", "p90", 900},
		   {"99%", "p99", 990},
		   {"99.9%", "p999", 999},
		   {"MAX", "max", 1000}};

struct answer {
	const struct nd_stats *stats;
	const struct nd_question *question;
	struct nd_cat_output *out;
	ND_LIST(const struct nd_group *) groups;
	uint64_t span; /* from the first event to the last */
	bool has_pairs, in_ticks, is_lower_bound;
};

static ND_PRINTF(2, 3) void say(const struct answer *answer, const char *format, ...)
{
	ND_CLEANUP(nd_freep) char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	const int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	nd_put_long(answer->out, nd_allocated(length < 0 ? NULL : text), length);
}

/* Pairs by their worst case, and events by their sum, which is 0 without --sum. */
static int by_weight(const void *first, const void *second)
{
	const struct nd_group *a = *(const struct nd_group *const *)first,
			      *b = *(const struct nd_group *const *)second;

	return (a->durations ? ND_COMPARE(b->durations->worst[0].duration, a->durations->worst[0].duration) : 0)
		       ?: ND_COMPARE(b->sum, a->sum) ?: ND_COMPARE(b->count, a->count) ?: strcmp(a->key, b->key);
}

static bool has_rates(const struct answer *answer)
{
	return answer->span > 0 && !answer->in_ticks;
}

static double rate_of(const struct answer *answer, const struct nd_group *group)
{
	return (double)group->count * ND_SECOND / (double)answer->span;
}

static struct nd_phrase say_sum(long double sum)
{
	struct nd_phrase phrase = {0};
	const bool is_whole = sum > -0x1p64L && sum < 0x1p64L && sum == (long double)(__int128)sum;

	nd_phrase_append(&phrase, is_whole ? "%.0Lf" : "%.15Lg", sum);
	return phrase;
}

/* JSON */

static void put_distribution(const struct answer *answer, const struct nd_distribution *durations)
{
	uint64_t counts[65];
	const char *comma = "";

	say(answer, "{\"min\":%" PRIu64, durations->least);
	for (size_t i = 0; i < ND_ARRAY_SIZE(percentiles); i++)
		say(answer, ",\"%s\":%" PRIu64, percentiles[i].key,
		    nd_distribution_percentile(durations, percentiles[i].permille));
	say(answer, ",\"histogram\":[");
	nd_distribution_histogram(durations, counts);
	for (unsigned i = 0; i < ND_ARRAY_SIZE(counts); i++)
		if (counts[i] > 0) {
			say(answer, "%s{\"from\":%" PRIu64 ",\"count\":%" PRIu64 "}", comma,
			    i ? UINT64_C(1) << (i - 1) : 0, counts[i]);
			comma = ",";
		}
	say(answer, "],\"worst\":[");
	for (const struct nd_case *worst = durations->worst;
	     worst < durations->worst + ND_WORST_CASES && worst->key; worst++)
		say(answer, "%s{\"duration\":%" PRIu64 ",\"time\":%" PRIu64 ",\"key\":%s}",
		    worst > durations->worst ? "," : "", worst->duration, worst->time, worst->key);
	say(answer, "]}");
}

static void put_group(const struct answer *answer, const struct nd_group *group)
{
	const char *value = group->key;

	say(answer, "{\"by\":{");
	for (ND_EACH(by, &answer->question->by)) {
		const int length = (int)strcspn(value, "\t");

		nd_put_json_string(answer->out, *by);
		say(answer, ":%.*s%s", length, value, value[length + 1] ? "," : "");
		value += length + 1;
	}
	say(answer, "},\"count\":%" PRIu64, group->count);
	if (has_rates(answer))
		say(answer, ",\"per_second\":%.6g", rate_of(answer, group));
	if (answer->question->sum || answer->has_pairs)
		say(answer, ",\"sum\":%s",
		    isfinite(group->sum) ? say_sum(group->sum).text : "null");
	if (answer->has_pairs) {
		say(answer, ",\"durations\":");
		put_distribution(answer, group->durations);
	}
	say(answer, "}");
}

static void put_json(const struct answer *answer)
{
	const struct nd_stats *stats = answer->stats;
	const struct nd_stats_totals *totals = &stats->totals;

	say(answer,
	    "{\"count\":%" PRIu64 ",\"left_out\":%" PRIu64 ",\"unit\":\"%s\",\"begin\":%" PRIu64
	    ",\"end\":%" PRIu64 ",\"lower_bound\":%s,\"gaps\":%" PRIu64 ",\"lost_events\":%" PRIu64
	    ",\"lost_packets\":%" PRIu64,
	    totals->events, totals->left_out, answer->in_ticks ? "ticks" : "ns",
	    totals->last - answer->span, totals->last, answer->is_lower_bound ? "true" : "false",
	    totals->gaps, totals->lost_events, totals->lost_packets);
	if (answer->has_pairs)
		say(answer,
		    ",\"unpaired_from\":%" PRIu64 ",\"unpaired_to\":%" PRIu64
		    ",\"pairs_in_gaps\":%" PRIu64,
		    stats->unpaired_beginnings, stats->unpaired_ends, stats->pairs_with_gaps);
	if (stats->durations.count > 0) {
		say(answer, ",\"durations\":");
		put_distribution(answer, &stats->durations);
	}
	say(answer, ",\"groups\":[");
	for (ND_EACH(group, &answer->groups)) {
		say(answer, group == answer->groups.items ? "\n" : ",\n");
		put_group(answer, *group);
	}
	say(answer, "]}\n");
}

/* Text */

static struct nd_phrase say_length(const struct answer *answer, long double length)
{
	static const char *const units[] = {"ns", "us", "ms", "s"};
	struct nd_phrase phrase = {0};
	size_t unit = 0;

	for (; !answer->in_ticks && length >= 999.5 && unit + 1 < ND_ARRAY_SIZE(units); unit++)
		length /= 1000;
	nd_phrase_append(&phrase, "%.*Lf %s",
			 unit == 0 || length >= 99.95 ? 0
			 : length >= 9.995	      ? 1
						      : 2,
			 length, answer->in_ticks ? "ticks" : units[unit]);
	return phrase;
}

static size_t shown_count(const struct answer *answer)
{
	return MIN(answer->groups.count, answer->question->top);
}

static int key_width(const struct answer *answer, size_t column)
{
	size_t width = strlen(answer->question->by.items[column]);

	for (size_t i = 0; i < shown_count(answer); i++) {
		const char *value = answer->groups.items[i]->key;

		for (size_t before = 0; before < column; before++)
			value = strchr(value, '\t') + 1;
		width = MAX(width, strcspn(value, "\t\n"));
	}
	return column + 1 < answer->question->by.count ? (int)MIN(width, MAX_KEY_WIDTH) : 0;
}

/* A stack's callers come below the row. */
static void put_key(const struct answer *answer, const char *key, const int *widths)
{
	for (const char *value = key; *value; value = strchr(value, '\t') + 1)
		say(answer, "  %-*.*s", *widths++, (int)strcspn(value, "\t\n"), value);
	for (const char *caller = key; (caller = strchr(caller, '\n'));) {
		caller++;
		say(answer, "\n%14s %.*s", "from", (int)strcspn(caller, "\t\n"), caller);
	}
	say(answer, "\n");
}

static void put_row(const struct answer *answer, const struct nd_group *group)
{
	say(answer, "%12s", nd_say_count(group->count).text);
	if (answer->has_pairs) {
		say(answer, " %8s", say_length(answer, group->sum).text);
		for (size_t i = 0; i < ND_ARRAY_SIZE(percentiles); i++)
			say(answer, " %8s",
			    say_length(answer, nd_distribution_percentile(group->durations,
									  percentiles[i].permille))
				    .text);
		return;
	}
	say(answer, " %5.1f%%",
	    100.0 * (double)group->count / (double)answer->stats->totals.events);
	if (has_rates(answer))
		say(answer, " %12.1f", rate_of(answer, group));
	if (answer->question->sum)
		say(answer, " %16s", say_sum(group->sum).text);
}

static void put_table(const struct answer *answer)
{
	const nd_words *by = &answer->question->by;
	ND_CLEANUP(nd_freep) int *widths = nd_allocated(calloc(by->count + 1, sizeof(*widths)));

	if (answer->has_pairs) {
		say(answer, "%12s %8s", "PAIRS", "TOTAL");
		for (size_t i = 0; i < ND_ARRAY_SIZE(percentiles); i++)
			say(answer, " %8s", percentiles[i].heading);
	} else {
		say(answer, "%12s %6s%s%s", "EVENTS", "SHARE",
		    has_rates(answer) ? "   PER SECOND" : "",
		    answer->question->sum ? "              SUM" : "");
	}
	for (size_t i = 0; i < by->count; i++) {
		ND_CLEANUP(nd_freep) char *name = nd_readable(by->items[i]);

		widths[i] = key_width(answer, i);
		say(answer, "  %-*s", widths[i], name);
	}
	say(answer, "\n");
	for (size_t i = 0; i < shown_count(answer); i++) {
		put_row(answer, answer->groups.items[i]);
		put_key(answer, answer->groups.items[i]->key, widths);
	}
	if (shown_count(answer) < answer->groups.count)
		say(answer, "and %s; --top shows more\n",
		    nd_say_amount(answer->groups.count - shown_count(answer), "other group").text);
	say(answer, "\n");
}

static void put_histogram(const struct answer *answer, const struct nd_distribution *durations)
{
	uint64_t counts[65], most = 1, shown = 0;

	nd_distribution_histogram(durations, counts);
	for (unsigned i = 0; i < ND_ARRAY_SIZE(counts); i++)
		most = MAX(most, counts[i]);
	say(answer, "%12s %12s\n", "AT LEAST", "PAIRS");
	for (unsigned i = 0; shown < durations->count; i++) {
		shown += counts[i];
		if (shown == 0)
			continue;
		say(answer, "%12s %12s%s", say_length(answer, i ? UINT64_C(1) << (i - 1) : 0).text,
		    nd_say_count(counts[i]).text, counts[i] ? "  " : "");
		for (uint64_t bar = howmany(counts[i] * BAR_WIDTH, most); bar > 0; bar--)
			nd_put(answer->out, "#");
		say(answer, "\n");
	}
	say(answer, "\nThe longest:\n");
	for (size_t i = 0; i < ND_WORST_CASES && durations->worst[i].key; i++) {
		say(answer, "%12s  from ", say_length(answer, durations->worst[i].duration).text);
		nd_put_time(answer->out, durations->worst[i].time, answer->in_ticks);
		say(answer, ", %s %s\n", answer->question->from.field ? "key" : "thread",
		    durations->worst[i].key);
	}
	say(answer, "\n");
}

static void put_verdict(const struct answer *answer)
{
	const struct nd_stats *stats = answer->stats;
	const struct nd_stats_totals *totals = &stats->totals;

	say(answer, "%s in %s.\n",
	    nd_say_amount(totals->events, answer->has_pairs ? "pair" : "event").text,
	    say_length(answer, answer->span).text);
	if (totals->left_out > 0)
		say(answer, "Left out for lack of what was asked for: %s.\n",
		    nd_say_amount(totals->left_out, "event").text);
	if (stats->unpaired_beginnings + stats->unpaired_ends > 0)
		say(answer, "Without a partner: %s FROM and %s TO events.\n",
		    nd_say_count(stats->unpaired_beginnings).text,
		    nd_say_count(stats->unpaired_ends).text);
	if (stats->pairs_with_gaps > 0)
		say(answer, "Left out because a gap may have joined them wrongly: %s.\n",
		    nd_say_amount(stats->pairs_with_gaps, "pair").text);
	if (totals->gaps > 0)
		say(answer, "The trace has %s, of at least %s and %s.\n",
		    nd_say_amount(totals->gaps, "gap").text,
		    nd_say_amount(totals->lost_events, "event").text,
		    nd_say_amount(totals->lost_packets, "packet").text);
	if (answer->is_lower_bound)
		say(answer, "Events are missing, so each count%s is a lower bound.\n",
		    answer->has_pairs	    ? " and maximum"
		    : answer->question->sum ? " and sum"
					    : "");
}

void nd_stats_print(const struct nd_stats *stats, const struct nd_reading *reading,
		    struct nd_cat_output *out)
{
	struct answer answer = {
		.stats = stats,
		.question = stats->question,
		.out = out,
		.span = stats->totals.last - MIN(stats->totals.first, stats->totals.last),
		.has_pairs = stats->question->from.event,
		.in_ticks = reading->has_ticks,
		.is_lower_bound =
			stats->totals.gaps > 0 || reading->incomplete || reading->notes.count > 0,
	};
	struct lh_entry *entry;

	lh_foreach(stats->groups, entry) * nd_list_add(&answer.groups) = lh_entry_v(entry);
	nd_list_sort(&answer.groups, by_weight);
	if (stats->question->json) {
		put_json(&answer);
	} else {
		if (answer.groups.count > 0)
			put_table(&answer);
		if (stats->durations.count > 0)
			put_histogram(&answer, &stats->durations);
		put_verdict(&answer);
	}
	free((void *)answer.groups.items);
}
