/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/cat/chrome/systrace.h"

#include "common/macros.h"
#include "consumerd/tools/cat/format.h"

enum {
	MAX_FIELDS = 7
};

static const struct nd_systrace_kind {
	const char *name, *in_ftrace, *in_lttng;
	struct column {
		const char *name, *in_lttng; /* NULL if it is the same */
	} columns[MAX_FIELDS + 1];
} kinds[] = {
	{"sched_switch",
	 "sched:sched_switch",
	 "sched_switch",
	 {{"prev_comm", NULL},
	  {"prev_pid", "prev_tid"},
	  {"prev_prio", NULL},
	  {"prev_state", NULL},
	  {"next_comm", NULL},
	  {"next_pid", "next_tid"},
	  {"next_prio", NULL}}},
	{"sched_waking",
	 "sched:sched_waking",
	 "sched_waking",
	 {{"comm", NULL}, {"pid", "tid"}, {"prio", NULL}, {"target_cpu", NULL}}},
	{"sched_waking",
	 "sched:sched_wakeup_new",
	 "sched_wakeup_new",
	 {{"comm", NULL}, {"pid", "tid"}, {"prio", NULL}, {"target_cpu", NULL}}},
	{"cpu_frequency",
	 "power:cpu_frequency",
	 "power_cpu_frequency",
	 {{"state", NULL}, {"cpu_id", NULL}}},
	{"cpu_idle", "power:cpu_idle", "power_cpu_idle", {{"state", NULL}, {"cpu_id", NULL}}},
};

const struct nd_field *nd_marker_text(struct nd_systrace_role role, const struct nd_event *event)
{
	const struct nd_field *text = role.is_marker ? nd_event_find(event, "buf") : NULL;

	return text && text->type == ND_FIELD_STRING ? text : NULL;
}

/* Nothing in a name may pass for the line's own syntax. */
static void put_word(struct nd_cat_output *out, const struct nd_field *name)
{
	const char *text = name->string.bytes, *end = text + name->string.length;

	for (const char *at = text; at <= end; at++) {
		if (at < end && (*at > '[' || !strchr(" =[(#\n", *at)))
			continue;
		nd_put_escaped(out, text, at - text, ND_ESCAPES_JSON);
		nd_put(out, at < end ? "_" : "");
		text = at + 1;
	}
}

/* The bits of Linux 4.14 and later. The next above them means preempted. */
static void put_state(struct nd_cat_output *out, uint64_t state)
{
	static const char letters[] = "SDTtXZPI";
	const unsigned bit = ffs((uint8_t)state);

	if (bit == 0)
		nd_put(out, state ? "R+" : "R");
	else
		nd_put(out, (char[]){letters[bit - 1], '\0'});
	nd_put(out, " ==>");
}

static void put_head(struct nd_cat_output *out, const struct nd_event *event,
		     const struct nd_event_thread *thread, uint64_t time, const char *name)
{
	if (thread->name && thread->name->string.length > 0)
		put_word(out, thread->name);
	else
		nd_put(out, "<...>");
	nd_put(out, "-");
	nd_put_unsigned(out, thread->tid);
	nd_put_cpu(out, event->cpu);
	nd_put(out, ".... ");
	nd_put_seconds(out, time, false);
	nd_put(out, ": ");
	nd_put(out, name);
	nd_put(out, ":");
}

static bool put_kind(struct nd_cat_output *out, const struct nd_systrace_kind *kind,
		     const struct nd_event *event, const struct nd_event_thread *thread,
		     uint64_t time)
{
	const bool is_lttng = !strchr(event->name, ':');
	const struct nd_field *fields[MAX_FIELDS];
	size_t count = 0;

	for (const struct column *column = kind->columns; column->name; column++, count++) {
		fields[count] =
			nd_event_find(event, (is_lttng ? column->in_lttng : NULL) ?: column->name);
		if (!fields[count] || fields[count]->type > ND_FIELD_STRING)
			return false;
	}
	put_head(out, event, thread, time, kind->name);
	for (size_t i = 0; i < count; i++) {
		const char *name = kind->columns[i].name;

		nd_put(out, " ");
		nd_put(out, name);
		nd_put(out, "=");
		/* The viewer shows all CPUs' idle tasks under one name. A number follows each name.
		 */
		if (strstr(name, "comm") && i + 1 < count && fields[i + 1]->integer == 0)
			nd_put(out, "idle");
		else if (fields[i]->type == ND_FIELD_STRING)
			put_word(out, fields[i]);
		else if (strcmp(name, "prev_state") == 0)
			put_state(out, fields[i]->integer);
		else /* LTTng counts priorities from the first that is not real-time */
			nd_put_signed(out, (int64_t)(fields[i]->integer +
						     (is_lttng && strstr(name, "prio") ? 100 : 0)));
	}
	nd_put(out, "\\n");
	return true;
}

/* Such as B|PID|NAME, E and C|PID|NAME|VALUE. */
static bool is_atrace(const struct nd_field *text)
{
	const char *bytes = text->string.bytes;
	const size_t length = text->string.length;

	return length > 0 && !memchr(bytes, '\n', length) &&
	       (length == 1 ? *bytes == 'E' : bytes[1] == '|' && strchr("BECSF", *bytes));
}

struct nd_systrace_role nd_systrace_role_of(const char *event_name)
{
	for (size_t i = 0; i < ND_ARRAY_SIZE(kinds); i++)
		if (strcmp(event_name, kinds[i].in_ftrace) == 0 ||
		    strcmp(event_name, kinds[i].in_lttng) == 0)
			return (struct nd_systrace_role){.kind = &kinds[i]};
	return (struct nd_systrace_role){.is_marker = strcmp(event_name, "ftrace:print") == 0};
}

bool nd_put_systrace_line(struct nd_cat_output *out, struct nd_systrace_role role,
			  const struct nd_event *event, const struct nd_event_thread *thread,
			  uint64_t time)
{
	const struct nd_field *marker = nd_marker_text(role, event);

	if (event->cpu == ND_UNKNOWN_CPU)
		return false;
	if (marker && is_atrace(marker)) {
		put_head(out, event, thread, time, "tracing_mark_write");
		nd_put(out, " ");
		nd_put_escaped(out, marker->string.bytes, marker->string.length, ND_ESCAPES_JSON);
		nd_put(out, "\\n");
		return true;
	}
	return role.kind && put_kind(out, role.kind, event, thread, time);
}
