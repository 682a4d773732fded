/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/sources/ftrace/record/state.h"

#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>

#define TICK ND_SECOND

/* Between looks, while somebody keeps changing things. */
#define PAUSE (20 * ND_MILLISECOND)
#define LOG_PAUSE (2 * ND_SECOND)

enum {
	TICKS_PER_AUDIT = 30, /* for what the tripwire misses */
	KERNEL_UEVENTS = 1,
};

static struct nd_ftrace *source_of(struct nd_watchman *watchman)
{
	return ND_CONTAINER_OF(watchman, struct nd_ftrace, watchman);
}

static uint64_t now(const struct nd_ftrace *source)
{
	return nd_ftrace_now(&source->instance.rings);
}

static void tell_taps(struct nd_ftrace *source, bool is_open)
{
	source->watchman.gap_is_open = is_open;
	for (size_t i = 0; i < source->member_count; i++)
		nd_ftrace_node_mark_gap(&source->members[i].node, &source->watchman.gap, is_open);
}

static void open_gap(struct nd_ftrace *source, uint64_t begin, const char *file)
{
	struct nd_watchman *watchman = &source->watchman;

	watchman->gap = (struct nd_ftrace_gap){.begin = begin, .end = now(source)};
	tell_taps(source, true);
	if (nd_now() < watchman->quiet_until)
		return;
	watchman->quiet_until = nd_now() + LOG_PAUSE;
	nd_log_error(
		"ftrace: events may be missing, uncounted: %s in the instance %s has changed, or "
		"somebody else has used it; putting the instance back",
		file, tracefs_instance_get_name(source->instance.handle));
}

static void close_gap_if_over(struct nd_ftrace *source, const struct nd_ftrace_findings *left)
{
	struct nd_watchman *watchman = &source->watchman;
	const bool has_reader = nd_tripwire_has_reader(&watchman->tripwire);
	const bool is_stuck = left->harm >= ND_HARM_STOPS || has_reader;

	if (is_stuck && !watchman->said_stuck)
		nd_log_error("ftrace: the gap goes on, as %s%s",
			     has_reader ? "somebody else reads the rings" : left->file,
			     has_reader ? "" : " is not yet as it was");
	else if (!is_stuck && watchman->said_stuck)
		nd_log_info("ftrace: recording all events again");
	watchman->said_stuck = is_stuck;
	if (is_stuck)
		return;
	watchman->gap.end = now(source);
	tell_taps(source, false);
}

/* Returns what is left to find. Others' writes among ours fall within the gap. */
static struct nd_ftrace_findings restore(struct nd_ftrace *source, struct nd_ftrace_findings *found)
{
	struct nd_ftrace_findings left = {0};

	nd_ftrace_restore(&source->instance, source->tracing);
	nd_tripwire_take(&source->watchman.tripwire, found);
	nd_ftrace_audit(&source->instance, source->tracing, &left);
	return left;
}

static void audit(struct nd_ftrace *source, struct nd_ftrace_findings *found)
{
	struct nd_watchman *watchman = &source->watchman;
	const uint64_t time = now(source);
	/* What each look would have noticed has happened since the last. */
	const bool is_recent = found->harm > ND_HARM_NONE && watchman->tripwire.fd >= 0;
	const uint64_t begin = is_recent ? watchman->looked_at : watchman->audited_at;
	struct nd_ftrace_findings left = {0};

	nd_ftrace_audit(&source->instance, source->tracing, found);
	if (found->harm >= ND_HARM_STOPS && source->tracing && !watchman->gap_is_open)
		open_gap(source, begin, found->file);
	if (found->harm > ND_HARM_NONE)
		left = restore(source, found);
	watchman->gap.emptied |= found->harm == ND_HARM_EMPTIES;
	if (watchman->gap_is_open)
		close_gap_if_over(source, &left);
	if (left.harm < ND_HARM_STOPS)
		watchman->audited_at = time;
	watchman->ticks_to_audit = left.harm < ND_HARM_STOPS ? TICKS_PER_AUDIT : 0;
}

static void describe_news(struct nd_ftrace *source)
{
	struct nd_error err;
	ND_CLEANUP(nd_freep)
	char *lines = nd_ftrace_descriptions_add_news(&source->descriptions,
						      &source->instance.events, &err);

	if (!lines ||
	    (source->chunk && nd_notes_add(source->chunk->notes, lines, strlen(lines), &err) < 0))
		nd_log_warning_once("ftrace: new modules will have no symbols: %s", err.text);
	if (nd_tripwire_watch_events(&source->watchman.tripwire, &source->instance, &err) < 0)
		nd_log_warning_once("ftrace: brief outside changes may go unnoticed: %s", err.text);
}

static bool has_new_events(const struct nd_ftrace_events *events)
{
	for (size_t i = 0; i < events->count; i++)
		if (events->items[i].is_new)
			return true;
	return false;
}

static void look(struct nd_ftrace *source)
{
	struct nd_watchman *watchman = &source->watchman;
	struct nd_ftrace_findings found = {0};
	struct nd_error err;

	pthread_mutex_lock(&source->lock);

	const uint64_t time = now(source);
	const bool has_module = nd_ftrace_descriptions_lack_module(&source->descriptions);
	nd_tripwire_take(&watchman->tripwire, &found);
	if (has_module &&
	    nd_ftrace_events_add_new(&source->instance.events, source->setup.settings, &err) < 0)
		nd_log_warning_once("ftrace: new modules' events are not recorded: %s", err.text);
	if (!nd_ftrace_looks_untouched(&source->instance, source->tracing))
		nd_ftrace_findings_add(&found, ND_HARM_DIFFERS, "");
	if (found.harm > ND_HARM_NONE || watchman->gap_is_open || watchman->ticks_to_audit == 0)
		audit(source, &found);
	watchman->looked_at = time;
	if (has_module || has_new_events(&source->instance.events))
		describe_news(source);
	pthread_mutex_unlock(&source->lock);
}

void nd_watchman_audit(struct nd_ftrace *source)
{
	source->watchman.ticks_to_audit = 0;
	look(source);
}

static void listen_again(struct nd_timer *timer)
{
	struct nd_watchman *watchman = ND_CONTAINER_OF(timer, struct nd_watchman, soon);
	struct nd_error ignored; /* each tick reads it too */

	nd_loop_watch(source_of(watchman)->loop, &watchman->tripped, watchman->tripwire.fd, EPOLLIN,
		      &ignored);
}

static void tripped(struct nd_watch *watch, uint32_t events)
{
	struct nd_watchman *watchman = ND_CONTAINER_OF(watch, struct nd_watchman, tripped);
	struct nd_ftrace *source = source_of(watchman);

	nd_loop_cancel_watch(source->loop, watch);
	look(source);
	nd_loop_set_timer(source->loop, &watchman->soon, PAUSE);
}

/* A module may be gone again by the next tick. */
static void uevent_came(struct nd_watch *watch, uint32_t events)
{
	struct nd_watchman *watchman = ND_CONTAINER_OF(watch, struct nd_watchman, uevent_came);
	char start[32] = "";

	recv(watchman->uevents, start, sizeof(start) - 1, MSG_DONTWAIT);
	if (strstr(start, "@/module/"))
		nd_watchman_audit(source_of(watchman));
}

static void tick(struct nd_timer *timer)
{
	struct nd_watchman *watchman = ND_CONTAINER_OF(timer, struct nd_watchman, tick);
	struct nd_ftrace *source = source_of(watchman);

	watchman->ticks_to_audit -= watchman->ticks_to_audit > 0;
	look(source);
	nd_loop_set_tick(source->loop, timer, TICK);
}

static void listen_for_modules(struct nd_ftrace *source)
{
	const struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENTS};
	struct nd_watchman *watchman = &source->watchman;
	struct nd_error ignored; /* each tick looks for them too */

	watchman->uevents = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
	if (watchman->uevents >= 0 &&
	    bind(watchman->uevents, (const struct sockaddr *)&address, sizeof(address)) == 0)
		nd_loop_watch(source->loop, &watchman->uevent_came, watchman->uevents, EPOLLIN,
			      &ignored);
}

void nd_watchman_start(struct nd_ftrace *source)
{
	struct nd_watchman *watchman = &source->watchman;
	struct nd_error err;

	watchman->tripped.ready = tripped;
	watchman->uevent_came.ready = uevent_came;
	watchman->tick.expire = tick;
	watchman->soon.expire = listen_again;
	watchman->looked_at = watchman->audited_at = now(source);
	if (nd_tripwire_init(&watchman->tripwire, &source->instance, &err) < 0)
		nd_log_warning("ftrace: brief outside changes may go unnoticed: %s", err.text);
	listen_again(&watchman->soon);
	listen_for_modules(source);
	nd_loop_set_tick(source->loop, &watchman->tick, TICK);
}

void nd_watchman_stop(struct nd_ftrace *source)
{
	struct nd_watchman *watchman = &source->watchman;

	if (!watchman->tick.set)
		return;
	nd_watchman_audit(source);
	nd_loop_cancel_watch(source->loop, &watchman->tripped);
	nd_loop_cancel_watch(source->loop, &watchman->uevent_came);
	nd_loop_cancel_timer(source->loop, &watchman->tick);
	nd_loop_cancel_timer(source->loop, &watchman->soon);
}

void nd_watchman_deinit(struct nd_watchman *watchman)
{
	nd_tripwire_deinit(&watchman->tripwire);
	nd_closep(&watchman->uevents);
}
