/* SPDX-License-Identifier: GPL-2.0-only */
/* --between: each TO event is paired with the last FROM event that had the same key. */
#include "consumerd/tools/stats/stats.h"

#include "common/cleanup.h"
#include "consumerd/tools/cat/format.h"

#include <search.h>

/* The texts follow it. */
struct begun {
	const char *host, *key;
	const char *group; /* as far as the FROM event tells; may be NULL */
	uint64_t time;
};

static int by_key(const void *first, const void *second)
{
	const struct begun *a = first, *b = second;

	return strcmp(a->key, b->key) ?: strcmp(a->host, b->host);
}

/* As JSON, in which a number reads the same whatever its base. */
static const char *key_of(struct nd_stats *stats, const struct nd_pair_end *end,
			  const struct nd_event *event)
{
	const struct nd_field *field = end->field ? nd_event_find(event, end->field) : NULL;
	struct nd_event_thread thread;

	if (field) {
		struct nd_field plain = *field;

		plain.labelled = false;
		nd_put_json_field(&stats->scratch, field->labelled ? &plain : field);
	} else if (!end->field && nd_event_thread(event, &thread)) {
		nd_put_unsigned(&stats->scratch, thread.tid);
	} else {
		stats->totals.left_out++;
		return NULL;
	}
	return nd_cat_output_take(&stats->scratch);
}

static struct begun *take(struct nd_stats *stats, const char *host, const char *key)
{
	struct begun **found =
		tfind(&(struct begun){.host = host, .key = key}, &stats->begun, by_key);
	struct begun *begun = found ? *found : NULL;

	if (begun)
		tdelete(begun, &stats->begun, by_key);
	return begun;
}

static void count_pair(struct nd_stats *stats, const struct begun *begun,
		       const struct nd_event *end)
{
	bool has_all;
	const char *key = nd_stats_key(stats, end, begun->group, &has_all);
	const uint64_t duration = end->time - MIN(end->time, begun->time);

	if (!key || !has_all) {
		stats->totals.left_out++;
		return;
	}

	struct nd_group *group = nd_stats_group(stats, key);
	group->count++;
	group->sum += duration;
	stats->totals.events++;
	nd_distribution_add(group->durations, duration, begun->time, begun->key);
	nd_distribution_add(&stats->durations, duration, begun->time, begun->key);
}

static void end_pair(struct nd_stats *stats, const struct nd_event *event)
{
	const char *key = key_of(stats, &stats->question->to, event);
	ND_CLEANUP(nd_freep) struct begun *begun = key ? take(stats, event->host, key) : NULL;

	if (!begun) {
		stats->unpaired_ends += key != NULL;
		return;
	}
	stats->unpaired_beginnings--;
	/* Its own end and the next beginning may have been lost, which would make it too long. */
	if (stats->gap_end > begun->time)
		stats->pairs_with_gaps++;
	else
		count_pair(stats, begun, event);
}

static void begin_pair(struct nd_stats *stats, const struct nd_event *event, bool counts)
{
	const char *found = key_of(stats, &stats->question->from, event);

	if (!found)
		return;
	free(take(stats, event->host, found));
	if (!counts)
		return;

	ND_CLEANUP(nd_freep) char *key = nd_allocated(strdup(found));
	const char *group = nd_stats_key(stats, event, NULL, &(bool){0});
	struct begun *begun = nd_allocated(malloc(sizeof(*begun) + strlen(event->host) +
						  strlen(key) + strlen(group ?: "") + 3));
	char *text = (char *)(begun + 1);

	begun->time = event->time;
	begun->host = text;
	begun->key = text = stpcpy(text, event->host) + 1;
	text = stpcpy(text, key) + 1;
	begun->group = group ? text : NULL;
	stpcpy(text, group ?: "");
	nd_allocated(tsearch(begun, &stats->begun, by_key));
	stats->unpaired_beginnings++;
}

void nd_stats_pair(struct nd_stats *stats, const struct nd_event *event,
		   const struct nd_where *where)
{
	if (nd_event_name_matches(stats->question->to.event, event->name))
		end_pair(stats, event);
	if (nd_event_name_matches(stats->question->from.event, event->name))
		begin_pair(stats, event, !where || nd_where_holds(where, event));
}
