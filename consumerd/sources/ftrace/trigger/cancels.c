/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/trigger/histogram.h"

#include "common/macros.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static bool matches(const char *pattern, const char *text)
{
	return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* Whether the names differ only in a word, as sys_enter_read and sys_exit_read do. */
static bool is_entry_and_exit(const char *from, const char *to)
{
	static const char *const words[][2] = {
		{"enter", "exit"}, {"entry", "exit"}, {"begin", "end"},
		{"start", "end"},  {"start", "done"}, {"start", "finish"},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(words); i++) {
		const char *word = strstr(from, words[i][0]);
		char exit[256];

		if (!word)
			continue;
		snprintf(exit, sizeof(exit), "%.*s%s%s", (int)(word - from), from, words[i][1],
			 word + strlen(words[i][0]));
		if (strcmp(exit, to) == 0)
			return true;
	}
	return false;
}

/* Whether each `from` event begins anew for its key, even one that fails the filter. That is not so
 * where a filter picks one step out of a task's many, as from one system call to another. */
static bool begins_anew(const struct nd_trigger_end *from, const struct nd_trigger_end *to)
{
	if (strcmp(from->event, to->event) == 0)
		return strcmp(from->key, to->key) != 0;
	if (strcmp(from->key, "common_pid") != 0)
		return true;
	/* Without a filter of its own, the exit has closed the pair already. */
	return *to->filter && strcmp(from->system, "raw_syscalls") != 0 &&
	       is_entry_and_exit(from->event, to->event);
}

void nd_cancels_init(struct nd_cancels *cancels, const struct nd_trigger_settings *trigger)
{
	/* A task that was woken before it fell asleep just goes on running. Its next switch in
	 * then follows a preemption, whose state has none of the bits that stand for sleep. */
	static const struct nd_trigger_end preemption = {"sched", "sched_switch", "prev_pid",
							 "!(prev_state & 255)"};
	static const struct nd_trigger_end reused_pid = {"task", "task_newtask", "pid", ""};
	const struct nd_trigger_end *from = &trigger->from, *to = &trigger->to;

	cancels->count = 0;
	if (matches("sched_wak@(ing|eup)", from->event) && strcmp(from->key, "pid") == 0 &&
	    strcmp(to->event, "sched_switch") == 0 && strcmp(to->key, "next_pid") == 0)
		cancels->events[cancels->count++] = preemption;
	if (matches("?(*_)pid", from->key) && strcmp(from->event, reused_pid.event) != 0 &&
	    strcmp(from->key, "child_pid") != 0)
		cancels->events[cancels->count++] = reused_pid;
	if (*from->filter && begins_anew(from, to)) {
		struct nd_trigger_end *rest = &cancels->events[cancels->count];

		*rest = *from;
		if (snprintf(rest->filter, sizeof(rest->filter), "!(%s)", from->filter) <
		    (int)sizeof(rest->filter))
			cancels->count++;
	}
}
