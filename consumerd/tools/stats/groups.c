/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/stats/stats.h"

#include "consumerd/tools/cat/format.h"

#include <json-c/linkhash.h>
#include <search.h>

static bool put_text(const struct nd_stats *stats, struct nd_cat_output *out, const char *text)
{
	(stats->question->json ? nd_put_json_string : nd_put_name)(out, text);
	return true;
}

static bool put_event(const struct nd_stats *stats, struct nd_cat_output *out,
		      const struct nd_event *event)
{
	return put_text(stats, out, event->name);
}

static bool put_channel(const struct nd_stats *stats, struct nd_cat_output *out,
			const struct nd_event *event)
{
	return put_text(stats, out, event->channel);
}

static bool put_host(const struct nd_stats *stats, struct nd_cat_output *out,
		     const struct nd_event *event)
{
	return put_text(stats, out, event->host);
}

static bool put_cpu(const struct nd_stats *stats, struct nd_cat_output *out,
		    const struct nd_event *event)
{
	if (event->cpu != ND_UNKNOWN_CPU)
		nd_put_unsigned(out, event->cpu);
	return event->cpu != ND_UNKNOWN_CPU;
}

static bool put_field(const struct nd_stats *stats, struct nd_cat_output *out,
		      const struct nd_field *field)
{
	if (field)
		(stats->question->json ? nd_put_json_field : nd_put_field)(out, field);
	return field;
}

static bool put_thread(const struct nd_stats *stats, struct nd_cat_output *out,
		       const struct nd_event *event)
{
	const bool json = stats->question->json;
	struct nd_event_thread thread;

	if (!nd_event_thread(event, &thread))
		return false;
	nd_put(out, json ? "{\"tid\":" : "");
	nd_put_unsigned(out, thread.tid);
	if (thread.name) {
		nd_put(out, json ? ",\"name\":" : " ");
		put_field(stats, out, thread.name);
	}
	nd_put(out, json ? "}" : "");
	return true;
}

/* By function, wherever in it the call was made. In text, a newline is between two. */
static bool put_stack(const struct nd_stats *stats, struct nd_cat_output *out,
		      const struct nd_event *event)
{
	const bool json = stats->question->json;
	const struct nd_field *stack =
		nd_event_find(event, ND_STACK_FIELD) ?: nd_event_find(event, "callstack_user");

	if (!stack || stack->type != ND_FIELD_LIST)
		return false;
	nd_put(out, json ? "[" : "");
	for (const struct nd_field *call = stack + 1; call->type != ND_FIELD_LIST_END;
	     call = nd_field_next(call)) {
		if (call > stack + 1)
			nd_put(out, json ? "," : "\n");
		if (call->label)
			put_text(stats, out, call->label);
		else
			put_field(
				stats, out,
				&(struct nd_field){.type = ND_FIELD_HEX, .integer = call->integer});
	}
	nd_put(out, json ? "]" : "");
	return true;
}

static const struct aspect {
	const char *name;
	bool (*put)(const struct nd_stats *, struct nd_cat_output *, const struct nd_event *);
	bool needs_fields;
} aspects[] = {
	{"event", put_event, false}, {"thread", put_thread, true},    {"stack", put_stack, true},
	{"cpu", put_cpu, false},     {"channel", put_channel, false}, {"host", put_host, false},
};

static const struct aspect *aspect_of(const char *by)
{
	for (size_t i = 0; i < ND_ARRAY_SIZE(aspects); i++)
		if (strcmp(by, aspects[i].name) == 0)
			return &aspects[i];
	return NULL;
}

bool nd_stats_is_field(const char *by)
{
	return !aspect_of(by);
}

bool nd_stats_needs_fields(const struct nd_question *question)
{
	for (ND_EACH(by, &question->by))
		if (!aspect_of(*by) || aspect_of(*by)->needs_fields)
			return true;
	return question->sum || question->from.event;
}

const char *nd_stats_key(struct nd_stats *stats, const struct nd_event *event, const char *known,
			 bool *has_all)
{
	struct nd_cat_output *out = &stats->scratch;

	*has_all = true;
	for (ND_EACH(by, &stats->question->by)) {
		const struct aspect *aspect = aspect_of(*by);
		const size_t length = known ? strcspn(known, "\t") : 0;

		nd_put_long(out, known, length);
		known = known ? known + length + 1 : NULL;
		if (length == 0)
			*has_all &= aspect ? aspect->put(stats, out, event)
					   : put_field(stats, out, nd_event_find(event, *by));
		nd_put(out, "\t");
	}
	return nd_cat_output_take(out);
}

struct nd_group *nd_stats_group(struct nd_stats *stats, const char *key)
{
	void *known;

	if (lh_table_lookup_ex(stats->groups, key, &known))
		return known;

	struct nd_group *group = nd_allocated(calloc(1, sizeof(*group) + strlen(key) + 1));
	stpcpy(group->key, key);
	if (stats->question->from.event)
		group->durations = nd_allocated(calloc(1, sizeof(*group->durations)));
	if (lh_table_insert(stats->groups, group->key, group) < 0)
		nd_allocated(NULL);
	return group;
}

static void free_group(struct lh_entry *entry)
{
	struct nd_group *group = lh_entry_v(entry);

	if (group->durations)
		nd_distribution_deinit(group->durations);
	free(group->durations);
	free(group);
}

void nd_stats_init(struct nd_stats *stats, const struct nd_question *question)
{
	*stats = (struct nd_stats){.question = question,
				   .only_counts_names = question->by.count == 1 &&
							strcmp(*question->by.items, "event") == 0 &&
							!question->sum,
				   .totals.first = UINT64_MAX,
				   .groups = nd_allocated(lh_kchar_table_new(64, free_group)),
				   .scratch.fd = -1};
}

void nd_stats_deinit(struct nd_stats *stats)
{
	lh_table_free(stats->groups);
	for (size_t i = 0; i < ND_ARRAY_SIZE(stats->known_names); i++)
		free(stats->known_names[i].name);
	tdestroy(stats->begun, free);
	nd_distribution_deinit(&stats->durations);
}

void nd_stats_add_totals(struct nd_stats *stats, const struct nd_stats_totals *more)
{
	struct nd_stats_totals *totals = &stats->totals;

	totals->events += more->events;
	totals->first = MIN(totals->first, more->first);
	totals->last = MAX(totals->last, more->last);
	totals->left_out += more->left_out;
	totals->gaps += more->gaps;
	totals->lost_events += more->lost_events;
	totals->lost_packets += more->lost_packets;
}

static void note_gap(struct nd_stats *stats, const struct nd_event *gap)
{
	stats->totals.gaps++;
	stats->gap_end = MAX(stats->gap_end, gap->end);
	if (gap->lost != ND_UNKNOWN_COUNT)
		*(gap->kind == ND_EVENT_LOST_EVENTS ? &stats->totals.lost_events
						    : &stats->totals.lost_packets) += gap->lost;
}

static struct nd_group *find_group(struct nd_stats *stats, const struct nd_event *event)
{
	struct nd_known_name *known =
		&stats->known_names[(uintptr_t)event->name % ND_ARRAY_SIZE(stats->known_names)];
	bool has_all;

	if (known->name && strcmp(known->name, event->name) == 0)
		return known->group;

	const char *key = nd_stats_key(stats, event, NULL, &has_all);
	struct nd_group *group = key && has_all ? nd_stats_group(stats, key) : NULL;
	if (stats->only_counts_names) {
		free(known->name);
		*known = (struct nd_known_name){nd_allocated(strdup(event->name)), group};
	}
	return group;
}

static void count_event(struct nd_stats *stats, const struct nd_event *event)
{
	const char *sum = stats->question->sum;
	long double number = 0;
	struct nd_group *group = !sum || nd_field_number(nd_event_find(event, sum), &number)
					 ? find_group(stats, event)
					 : NULL;

	if (!group) {
		stats->totals.left_out++;
		return;
	}
	group->count++;
	group->sum += number;
	stats->totals.events++;
}

void nd_stats_read(struct nd_stats *stats, struct nd_reading *reading,
		   const volatile sig_atomic_t *stop)
{
	const struct nd_where *where = reading->selection->where;
	const struct nd_event *event;

	for (enum nd_step step;
	     !*stop && (step = nd_reading_step(reading, &event)) != ND_STEP_END;) {
		if (step != ND_STEP_EVENT)
			continue;
		if (event->kind != ND_EVENT_RECORDED) {
			note_gap(stats, event);
			continue;
		}
		stats->totals.first = MIN(stats->totals.first, event->time);
		stats->totals.last = MAX(stats->totals.last, event->time);
		if (stats->question->from.event)
			nd_stats_pair(stats, event, where);
		else if (!where || nd_where_holds(where, event))
			count_event(stats, event);
	}
}
