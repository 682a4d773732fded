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
	TICKS_PER_AUDIT = 30, /* for what the file watch misses */
	KERNEL_UEVENTS = 1,
};

static struct nd_ftrace *source_of(struct nd_auditor *auditor)
{
	return ND_CONTAINER_OF(auditor, struct nd_ftrace, auditor);
}

static uint64_t now(const struct nd_ftrace *source)
{
	return nd_ftrace_now(&source->instance.rings);
}

static void mark_gap(struct nd_ftrace *source, bool is_open)
{
	source->auditor.gap_is_open = is_open;
	for (size_t i = 0; i < source->member_count; i++)
		nd_ftrace_node_mark_gap(&source->members[i].node, &source->auditor.gap, is_open);
}

static void open_gap(struct nd_ftrace *source, uint64_t begin, const char *file)
{
	struct nd_auditor *auditor = &source->auditor;

	auditor->gap = (struct nd_ftrace_gap){.begin = begin, .end = now(source)};
	mark_gap(source, true);
	if (nd_now() < auditor->quiet_until)
		return;
	auditor->quiet_until = nd_now() + LOG_PAUSE;
	nd_log_error(
		"ftrace: events may be missing, uncounted: %s in the instance %s has changed, or "
		"somebody else has used it; putting the instance back",
		file, tracefs_instance_get_name(source->instance.handle));
}

static void close_gap_if_over(struct nd_ftrace *source, const struct nd_ftrace_findings *left)
{
	struct nd_auditor *auditor = &source->auditor;
	const bool has_reader = nd_file_watch_has_reader(&auditor->file_watch);
	const bool is_stuck = left->harm >= ND_HARM_STOPS || has_reader;

	if (is_stuck && !auditor->stuck_logged)
		nd_log_error("ftrace: the gap goes on, as %s%s",
			     has_reader ? "somebody else reads the rings" : left->file,
			     has_reader ? "" : " is not yet as it was");
	else if (!is_stuck && auditor->stuck_logged)
		nd_log_info("ftrace: recording all events again");
	auditor->stuck_logged = is_stuck;
	if (is_stuck)
		return;
	auditor->gap.end = now(source);
	mark_gap(source, false);
}

/* Returns the findings that remain. Outside writes made while we restore fall within the gap. */
static struct nd_ftrace_findings restore(struct nd_ftrace *source, struct nd_ftrace_findings *found)
{
	struct nd_ftrace_findings left = {0};

	nd_ftrace_restore(&source->instance, source->tracing);
	nd_file_watch_take(&source->auditor.file_watch, found);
	nd_ftrace_audit(&source->instance, source->tracing, &left);
	return left;
}

static void audit(struct nd_ftrace *source, struct nd_ftrace_findings *found)
{
	struct nd_auditor *auditor = &source->auditor;
	const uint64_t time = now(source);
	/* A change that the periodic check detects must date from after the previous check. */
	const bool is_recent = found->harm > ND_HARM_NONE && auditor->file_watch.fd >= 0;
	const uint64_t begin = is_recent ? auditor->looked_at : auditor->audited_at;
	struct nd_ftrace_findings left = {0};

	nd_ftrace_audit(&source->instance, source->tracing, found);
	if (found->harm >= ND_HARM_STOPS && source->tracing && !auditor->gap_is_open)
		open_gap(source, begin, found->file);
	if (found->harm > ND_HARM_NONE)
		left = restore(source, found);
	auditor->gap.emptied |= found->harm == ND_HARM_EMPTIES;
	if (auditor->gap_is_open)
		close_gap_if_over(source, &left);
	if (left.harm < ND_HARM_STOPS)
		auditor->audited_at = time;
	auditor->ticks_to_audit = left.harm < ND_HARM_STOPS ? TICKS_PER_AUDIT : 0;
}

static void describe_new_modules(struct nd_ftrace *source)
{
	struct nd_error err;
	ND_CLEANUP(nd_freep)
	char *lines = nd_ftrace_descriptions_add_new(&source->descriptions,
						     &source->instance.events, &err);

	if (!lines || (source->chunk && nd_byte_source_add(source->chunk->description, lines,
							   strlen(lines), &err) < 0))
		nd_log_warning_once("ftrace: new modules will have no symbols: %s", err.text);
	if (nd_file_watch_add_events(&source->auditor.file_watch, &source->instance, &err) < 0)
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
	struct nd_auditor *auditor = &source->auditor;
	struct nd_ftrace_findings found = {0};
	struct nd_error err;

	pthread_mutex_lock(&source->lock);

	const uint64_t time = now(source);
	const bool has_module = nd_ftrace_descriptions_lack_module(&source->descriptions);
	nd_file_watch_take(&auditor->file_watch, &found);
	if (has_module &&
	    nd_ftrace_events_add_new(&source->instance.events, source->setup.settings, &err) < 0)
		nd_log_warning_once("ftrace: new modules' events are not recorded: %s", err.text);
	if (!nd_ftrace_looks_untouched(&source->instance, source->tracing))
		nd_ftrace_findings_add(&found, ND_HARM_DIFFERS, "");
	if (found.harm > ND_HARM_NONE || auditor->gap_is_open || auditor->ticks_to_audit == 0)
		audit(source, &found);
	auditor->looked_at = time;
	if (has_module || has_new_events(&source->instance.events))
		describe_new_modules(source);
	pthread_mutex_unlock(&source->lock);
}

void nd_auditor_audit(struct nd_ftrace *source)
{
	source->auditor.ticks_to_audit = 0;
	look(source);
}

static void watch_files(struct nd_timer *timer)
{
	struct nd_auditor *auditor = ND_CONTAINER_OF(timer, struct nd_auditor, rewatch);
	struct nd_error ignored; /* each tick reads it too */

	nd_loop_watch(source_of(auditor)->loop, &auditor->file_changed, auditor->file_watch.fd,
		      EPOLLIN, &ignored);
}

static void file_changed(struct nd_watch *watch, uint32_t events)
{
	struct nd_auditor *auditor = ND_CONTAINER_OF(watch, struct nd_auditor, file_changed);
	struct nd_ftrace *source = source_of(auditor);

	nd_loop_cancel_watch(source->loop, watch);
	look(source);
	nd_loop_set_timer(source->loop, &auditor->rewatch, PAUSE);
}

/* A module may be gone again by the next tick. */
static void uevent_came(struct nd_watch *watch, uint32_t events)
{
	struct nd_auditor *auditor = ND_CONTAINER_OF(watch, struct nd_auditor, uevent_came);
	char start[32] = "";

	recv(auditor->uevents, start, sizeof(start) - 1, MSG_DONTWAIT);
	if (strstr(start, "@/module/"))
		nd_auditor_audit(source_of(auditor));
}

static void tick(struct nd_timer *timer)
{
	struct nd_auditor *auditor = ND_CONTAINER_OF(timer, struct nd_auditor, tick);
	struct nd_ftrace *source = source_of(auditor);

	auditor->ticks_to_audit -= auditor->ticks_to_audit > 0;
	look(source);
	nd_loop_set_tick(source->loop, timer, TICK);
}

static void listen_for_modules(struct nd_ftrace *source)
{
	const struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENTS};
	struct nd_auditor *auditor = &source->auditor;
	struct nd_error ignored; /* each tick looks for them too */

	auditor->uevents = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
	if (auditor->uevents >= 0 &&
	    bind(auditor->uevents, (const struct sockaddr *)&address, sizeof(address)) == 0)
		nd_loop_watch(source->loop, &auditor->uevent_came, auditor->uevents, EPOLLIN,
			      &ignored);
}

void nd_auditor_start(struct nd_ftrace *source)
{
	struct nd_auditor *auditor = &source->auditor;
	struct nd_error err;

	auditor->file_changed.ready = file_changed;
	auditor->uevent_came.ready = uevent_came;
	auditor->tick.expire = tick;
	auditor->rewatch.expire = watch_files;
	auditor->looked_at = auditor->audited_at = now(source);
	if (nd_file_watch_init(&auditor->file_watch, &source->instance, &err) < 0)
		nd_log_warning("ftrace: brief outside changes may go unnoticed: %s", err.text);
	watch_files(&auditor->rewatch);
	listen_for_modules(source);
	nd_loop_set_tick(source->loop, &auditor->tick, TICK);
}

void nd_auditor_stop(struct nd_ftrace *source)
{
	struct nd_auditor *auditor = &source->auditor;

	if (!auditor->tick.set)
		return;
	nd_auditor_audit(source);
	nd_loop_cancel_watch(source->loop, &auditor->file_changed);
	nd_loop_cancel_watch(source->loop, &auditor->uevent_came);
	nd_loop_cancel_timer(source->loop, &auditor->tick);
	nd_loop_cancel_timer(source->loop, &auditor->rewatch);
}

void nd_auditor_deinit(struct nd_auditor *auditor)
{
	nd_file_watch_deinit(&auditor->file_watch);
	nd_closep(&auditor->uevents);
}
