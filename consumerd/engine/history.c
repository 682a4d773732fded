/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/history.h"

#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <stdlib.h>

int nd_histories_init(struct nd_histories *node, struct nd_reserve *reserve, unsigned sharers,
		      uint64_t span, uint64_t after, struct nd_error *err)
{
	uint64_t room =
		(reserve->file.claimed ? reserve->size
				       : MIN(reserve->size, ND_RESERVE_DEFAULT_SIZE_FOR_ALL)) /
		sharers;

	*node = (struct nd_histories){
		.reserve = reserve,
		.entries = calloc(MAX(reserve->file.page_count, 1), sizeof(*node->entries)),
		.span = span,
		.after = after,
		.sharers = sharers,
		.room = room,
		.budget = room / 64 * 55,
		.ceiling = room / 16 * 15,
		.protected_at = ND_NEVER,
		.all = CDS_LIST_HEAD_INIT(node->all),
	};
	return node->entries ? 0 : nd_fail(err, -ENOMEM, "making room for history");
}

void nd_histories_deinit(struct nd_histories *node)
{
	free(node->entries);
	*node = (struct nd_histories){0};
}

void nd_history_open(struct nd_history *history, struct nd_histories *node)
{
	*history = (struct nd_history){
		.node = node,
		.entries = CDS_LIST_HEAD_INIT(history->entries),
		.notes = CDS_LIST_HEAD_INIT(history->notes),
	};
	cds_list_add_tail(&history->link, &node->all);
	node->count++;
}

struct nd_history_entry *nd_history_next(struct nd_history *history,
					 const struct nd_history_entry *entry)
{
	struct cds_list_head *next = entry ? entry->link.next : history->entries.next;

	return next == &history->entries ? NULL
					 : cds_list_entry(next, struct nd_history_entry, link);
}

static void forget_notes(struct nd_history *history, struct cds_list_head *notes)
{
	struct nd_history_note *note, *next;

	cds_list_for_each_entry_safe(note, next, notes, link) {
		if (!note->is_incident && note->loss.end != UINT64_MAX)
			history->forgotten_until = MAX(history->forgotten_until, note->loss.end);
		free(note);
	}
	CDS_INIT_LIST_HEAD(notes);
}

static void forget(struct nd_history *history, struct nd_history_entry *oldest)
{
	struct nd_histories *node = history->node;

	history->forgotten_until = MAX(history->forgotten_until, oldest->facts.end);
	forget_notes(history, &oldest->notes);
	cds_list_del(&oldest->link);
	node->used -= history->bytes;
	nd_reserve_give_back(node->reserve, nd_history_chain(history, oldest), &history->bytes);
	node->used += history->bytes;
}

/* Evicts the oldest packet, if it is unprotected and came more than the span before `time`. */
static bool forget_oldest(struct nd_history *history, uint64_t time)
{
	struct nd_history_entry *oldest = nd_history_next(history, NULL);
	const struct nd_histories *node = history->node;

	if (!oldest || oldest == history->pinned ||
	    oldest->kept_at + node->span >= MIN(time, node->protected_at))
		return false;
	forget(history, oldest);
	return true;
}

/* When the newest packet was kept. The events of the next may be that old. */
static uint64_t latest_time(struct nd_history *history)
{
	return cds_list_empty(&history->entries)
		       ? 0
		       : cds_list_entry(history->entries.prev, struct nd_history_entry, link)
				 ->kept_at;
}

/* Evicts a packet of `history` to make room for `growing`. If a snapshot cannot have all of its
 * window, the time after the trigger takes room from the time before it, until they are equally
 * long. That is skipped while the reserve is over its allowance: it would evict everything, and
 * still find no room. */
static bool evict_one(struct nd_history *history, struct nd_history *growing)
{
	struct nd_history_entry *oldest = nd_history_next(history, NULL);
	const struct nd_reserve *reserve = history->node->reserve;
	const uint64_t fired = history->node->protected_at, reached = latest_time(growing);

	if (forget_oldest(history, ND_NEVER))
		return true;
	if (!oldest || oldest == history->pinned || oldest->kept_at >= fired ||
	    reserve->used > reserve->allowed ||
	    reached - MIN(reached, fired) >= MIN(history->node->after, fired - oldest->kept_at))
		return false;
	forget(history, oldest);
	return true;
}

/* Counts the `size` bytes that `growing` is about to add. A busy stream is usually the largest. */
static struct nd_history *find_largest(struct nd_history *growing, size_t size)
{
	struct nd_histories *node = growing->node;
	struct nd_history *history, *largest = growing;

	if (growing->bytes > 0 && growing->bytes + size >= node->largest)
		return growing;
	cds_list_for_each_entry(history, &node->all, link)
		if (history->bytes > largest->bytes)
			largest = history;
	node->largest = largest->bytes;
	return largest;
}

/* Scales a limit down while memory is short, in proportion to the reserve's allowance. */
static uint64_t scaled(const struct nd_histories *node, uint64_t bytes)
{
	uint64_t allowed = node->reserve->allowed / node->sharers, size = node->room;

	return allowed < size ? (uint64_t)((double)bytes * (double)allowed / (double)size) : bytes;
}

/* Above the ceiling, a stream that has less than an equal share still gets what the reserve will
 * give: its next packet may hold the event that fired. */
static nd_chain allocate(struct nd_history *history, size_t size)
{
	struct nd_histories *node = history->node;
	uint64_t budget = scaled(node, node->budget), ceiling = scaled(node, node->ceiling);
	nd_chain chain;

	while (node->used + size > budget && forget_oldest(find_largest(history, size), ND_NEVER))
		continue;
	while (node->used + size > ceiling && history->bytes + size > ceiling / node->count)
		if (!evict_one(history, history))
			return ND_NO_CHAIN;

	uint64_t taken = 0; /* these limits stand in for the reserve's shares */
	chain = nd_reserve_take(node->reserve, size, &taken);
	history->bytes += taken;
	node->used += taken;
	return chain;
}

bool nd_history_keep(struct nd_history *history, const struct nd_packet *packet, uint64_t now)
{
	struct nd_histories *node = history->node;
	nd_chain chain;

	while (!packet->empty && forget_oldest(history, latest_time(history)))
		continue;

	/* Packets that wait for a slow sink may have taken the room. */
	while ((chain = allocate(history, packet->size)) == ND_NO_CHAIN) {
		if (evict_one(find_largest(history, packet->size), history))
			continue;
		nd_history_note_loss(history, &(struct nd_loss){.cause = ND_CAUSE_RESERVE_FULL,
								.begin = packet->facts.begin,
								.end = packet->facts.end,
								.count = {.packets = 1}});
		return false;
	}
	nd_reserve_fill(node->reserve, chain, packet->data, packet->size, nd_cold_copy);

	struct nd_history_entry *entry = &node->entries[chain];
	*entry = (struct nd_history_entry){.notes = CDS_LIST_HEAD_INIT(entry->notes),
					   .facts = packet->facts,
					   .kept_at = now,
					   .size = packet->size};
	cds_list_splice(&history->notes, &entry->notes);
	CDS_INIT_LIST_HEAD(&history->notes);
	cds_list_add_tail(&entry->link, &history->entries);
	history->empty_run = packet->empty ? history->empty_run + 1 : 0;
	node->largest = MAX(node->largest, history->bytes);
	return true;
}

static bool add_note(struct nd_history *history, struct nd_history_note note)
{
	struct nd_history_note *copy = malloc(sizeof(*copy));

	if (!copy) {
		nd_log_warning_once("a snapshot's journal will miss an entry: out of memory");
		return false;
	}
	*copy = note;
	cds_list_add_tail(&copy->link, &history->notes);
	return true;
}

void nd_history_note_loss(struct nd_history *history, const struct nd_loss *loss)
{
	struct nd_history_note *note;

	cds_list_for_each_entry(note, &history->notes, link) {
		if (note->is_incident || note->loss.cause != loss->cause)
			continue;
		note->loss.begin = MIN(note->loss.begin, loss->begin);
		note->loss.end = MAX(note->loss.end, loss->end);
		note->loss.count.events += loss->count.events;
		note->loss.count.packets += loss->count.packets;
		return;
	}
	if (!add_note(history, (struct nd_history_note){.loss = *loss}))
		history->forgotten_until = MAX(history->forgotten_until, MIN(loss->end, nd_now()));
}

void nd_history_note_incident(struct nd_history *history, const struct nd_incident *incident)
{
	add_note(history, (struct nd_history_note){.is_incident = true, .incident = *incident});
}

void nd_history_clear(struct nd_history *history)
{
	for (struct nd_history_entry *oldest; (oldest = nd_history_next(history, NULL));)
		forget(history, oldest);
	forget_notes(history, &history->notes);
	history->empty_run = 0;
}

void nd_history_close(struct nd_history *history)
{
	if (!history->node)
		return;
	nd_history_clear(history);
	cds_list_del(&history->link);
	history->node->count--;
	history->node = NULL;
}
