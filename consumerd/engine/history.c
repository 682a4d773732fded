/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/history.h"

#include "common/clock.h"
#include "common/log.h"
#include "consumerd/engine/inherited.h"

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

void nd_history_open(struct nd_history *history, struct nd_histories *node, uint64_t owner)
{
	*history = (struct nd_history){
		.node = node,
		.owner = owner,
		.entries = CDS_LIST_HEAD_INIT(history->entries),
		.notes = CDS_LIST_HEAD_INIT(history->notes),
		.inherited = CDS_LIST_HEAD_INIT(history->inherited),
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

static void forget_inherited(struct nd_history *history)
{
	for (struct nd_packet *packet;
	     (packet = ND_FIRST(&history->inherited, struct nd_packet, link));) {
		history->forgotten_until = MAX(history->forgotten_until, packet->facts.end);
		cds_list_del(&packet->link);
		nd_inherited_release(packet);
	}
}

static void forget(struct nd_history *history, struct nd_history_entry *oldest)
{
	struct nd_histories *node = history->node;

	history->forgotten_until = MAX(history->forgotten_until, oldest->facts.end);
	forget_notes(history, &oldest->notes);
	forget_inherited(history);
	if (history->owner)
		nd_packet_record(node->reserve, nd_history_chain(history, oldest))->owner = 0;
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

/* A record has room for one loss, so it gives the last one's cause to all. */
static void write_record(struct nd_history *history, struct nd_history_entry *entry,
			 uint64_t position)
{
	struct nd_packet_record *record =
		nd_packet_record(history->node->reserve, nd_history_chain(history, entry));
	const struct nd_history_note *note;

	*record = (struct nd_packet_record){.position = position,
					    .size = entry->size,
					    .facts = entry->facts,
					    .kept_at = entry->kept_at,
					    .loss_begin = UINT64_MAX};
	cds_list_for_each_entry(note, &entry->notes, link) {
		if (note->is_incident)
			continue;
		record->cause = note->loss.cause;
		record->loss_begin = MIN(record->loss_begin, note->loss.begin);
		record->loss_end = MAX(record->loss_end, note->loss.end);
		record->lost_events += note->loss.count.events;
		record->lost_packets += (uint32_t)note->loss.count.packets;
	}
	record->owner = history->owner;
}

static struct nd_history_entry *new_entry(struct nd_history *history, nd_chain chain,
					  const struct nd_packet *packet, uint64_t kept_at)
{
	struct nd_history_entry *entry = &history->node->entries[chain];

	*entry = (struct nd_history_entry){.notes = CDS_LIST_HEAD_INIT(entry->notes),
					   .facts = packet->facts,
					   .kept_at = kept_at,
					   .size = packet->size};
	history->node->largest = MAX(history->node->largest, history->bytes);
	return entry;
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

	struct nd_history_entry *entry = new_entry(history, chain, packet, now);
	cds_list_splice(&history->notes, &entry->notes);
	CDS_INIT_LIST_HEAD(&history->notes);
	cds_list_add_tail(&entry->link, &history->entries);
	history->empty_run = packet->empty ? history->empty_run + 1 : 0;
	if (history->owner)
		write_record(history, entry, packet->position);
	return true;
}

static bool add_note(struct cds_list_head *notes, struct nd_history_note note)
{
	struct nd_history_note *copy = malloc(sizeof(*copy));

	if (!copy) {
		nd_log_warning_once("a snapshot's journal will miss an entry: out of memory");
		return false;
	}
	*copy = note;
	cds_list_add_tail(&copy->link, notes);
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
	if (!add_note(&history->notes, (struct nd_history_note){.loss = *loss}))
		history->forgotten_until = MAX(history->forgotten_until, MIN(loss->end, nd_now()));
}

void nd_history_note_incident(struct nd_history *history, const struct nd_incident *incident)
{
	add_note(&history->notes,
		 (struct nd_history_note){.is_incident = true, .incident = *incident});
}

static void copy_inherited(struct nd_history *history, nd_chain chain,
			   const struct nd_packet *packet)
{
	const struct nd_packet_record *record = nd_inherited_record(packet);
	struct nd_history_entry *entry = new_entry(history, chain, packet, record->kept_at);

	for (size_t done = 0, size, room; done < packet->size; done += size) {
		const uint8_t *from = nd_packet_run(packet, done, &size);
		uint8_t *to = nd_reserve_run(history->node->reserve, chain, done, &room);

		size = MIN(size, room);
		nd_cold_copy(to, from, size);
	}
	if (record->loss_begin < UINT64_MAX)
		add_note(&entry->notes, (struct nd_history_note){.loss = {record->cause,
									  record->loss_begin,
									  record->loss_end,
									  {record->lost_events,
									   record->lost_packets}}});
	cds_list_add(&entry->link, &history->entries);
	write_record(history, entry, packet->position);
}

/* A kill between the copy and the release leaves a packet twice, so the second is passed over. */
bool nd_history_move_inherited(struct nd_history *history, uint64_t bytes)
{
	struct nd_histories *node = history->node;

	for (uint64_t moved = 0; node && !cds_list_empty(&history->inherited);) {
		struct nd_packet *packet =
			cds_list_entry(history->inherited.prev, struct nd_packet, link);
		const struct nd_history_entry *oldest = nd_history_next(history, NULL);
		uint64_t taken = 0;

		if (moved >= bytes)
			return true;
		if (!oldest || memcmp(&oldest->facts, &packet->facts, sizeof(packet->facts)) != 0) {
			nd_chain chain =
				node->used + packet->size > scaled(node, node->budget)
					? ND_NO_CHAIN
					: nd_reserve_take(node->reserve, packet->size, &taken);

			if (chain == ND_NO_CHAIN) {
				forget_inherited(history);
				break;
			}
			history->bytes += taken;
			node->used += taken;
			copy_inherited(history, chain, packet);
		}
		moved += packet->size;
		cds_list_del(&packet->link);
		nd_inherited_release(packet);
	}
	return false;
}

void nd_history_clear(struct nd_history *history)
{
	forget_inherited(history);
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

void nd_history_leave(struct nd_history *history)
{
	struct nd_history_entry *entry;

	if (!history->node)
		return;
	nd_history_move_inherited(history, UINT64_MAX);
	cds_list_for_each_entry(entry, &history->entries, link)
		forget_notes(history, &entry->notes);
	CDS_INIT_LIST_HEAD(&history->entries);
	nd_history_close(history);
}
