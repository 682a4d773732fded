/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/journal.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define MAX_WAITING_INCIDENTS 4096
#define SLOW (20 * ND_MILLISECOND)

/* A batch keeps a slot for each kind of entry, so that a new entry can always be added or
 * merged. */
enum {
	KINDS = ND_CAUSE_COUNT + 1
};

static struct nd_journal_entry *last_like(struct nd_journal_batch *batch,
					  const struct nd_journal_entry *entry)
{
	for (size_t i = batch->count; i-- > 0;)
		if (batch->entries[i].is_delay == entry->is_delay &&
		    batch->entries[i].loss.cause == entry->loss.cause)
			return &batch->entries[i];
	return NULL;
}

static void add(struct nd_journal_batch *batch, const struct nd_journal_entry *entry,
		bool continues)
{
	struct nd_journal_entry *last = last_like(batch, entry);

	if (!last || (!continues && entry->loss.begin > last->loss.end &&
		      batch->count < ND_JOURNAL_BATCH - KINDS)) {
		batch->entries[batch->count++] = *entry;
		return;
	}
	last->loss.begin = MIN(last->loss.begin, entry->loss.begin);
	last->loss.end = MAX(last->loss.end, entry->loss.end);
	last->loss.count.events += entry->loss.count.events;
	last->loss.count.packets += entry->loss.count.packets;
	last->loss.decoded.events += entry->loss.decoded.events;
	last->loss.decoded.packets += entry->loss.decoded.packets;
	last->longest = MAX(last->longest, entry->longest);
	last->peak_backlog = MAX(last->peak_backlog, entry->peak_backlog);
}

void nd_journal_add_loss(struct nd_journal *journal, const struct nd_loss *loss)
{
	journal->worth_keeping = true;
	add(&journal->fresh, &(struct nd_journal_entry){.loss = *loss}, false);
}

/* An incident is left out if there is no room for it. Its loss, if any, is recorded separately. */
static void add_incident(struct nd_journal *journal, struct nd_journal_batch *batch,
			 const struct nd_incident *incident)
{
	size_t size = (batch->incident_count + 1) * sizeof(*incident);
	struct nd_incident *grown = batch->incident_count < MAX_WAITING_INCIDENTS
					    ? realloc(batch->incidents, size)
					    : NULL;

	if (!grown) {
		journal->misses_incidents = true;
		return;
	}
	batch->incidents = grown;
	grown[batch->incident_count++] = *incident;
}

void nd_journal_add_incident(struct nd_journal *journal, const struct nd_incident *incident)
{
	journal->worth_keeping = true;
	add_incident(journal, &journal->fresh, incident);
}

void nd_journal_deinit(struct nd_journal *journal)
{
	free(journal->fresh.incidents);
	free(journal->outgoing.incidents);
}

void nd_journal_add_packet(struct nd_journal *journal, const struct nd_packet *packet, uint64_t now)
{
	const struct nd_journal_entry delay = {
		.is_delay = true,
		.loss = {.begin = packet->facts.begin, .end = packet->facts.end},
		.longest = now - packet->taken_at,
		.peak_backlog = packet->backlog,
	};
	/* A sink that needs stable bytes has every packet parked, late or not. */
	bool displaced = nd_packet_is_parked(packet) && !packet->sink->needs_stable_bytes;
	bool continues = journal->delayed;

	journal->delayed = displaced || delay.longest > SLOW;
	if (!journal->delayed)
		return;
	/* Until there is a loss or a need for the reserve, only the latest delay may matter. */
	if (!journal->worth_keeping && !continues)
		journal->fresh.count = 0;
	journal->worth_keeping |= nd_packet_is_parked(packet);
	add(&journal->fresh, &delay, continues);
}

bool nd_journal_has_news(const struct nd_journal *journal)
{
	return journal->outgoing.count > 0 || journal->outgoing.incident_count > 0 ||
	       journal->fresh.incident_count > 0 ||
	       (journal->worth_keeping && journal->fresh.count > 0);
}

void nd_journal_prepare_batch(struct nd_journal *journal)
{
	for (size_t i = 0; i < journal->fresh.count; i++)
		add(&journal->outgoing, &journal->fresh.entries[i], false);
	for (size_t i = 0; i < journal->fresh.incident_count; i++)
		add_incident(journal, &journal->outgoing, &journal->fresh.incidents[i]);
	journal->fresh.count = journal->fresh.incident_count = 0;
}

void nd_journal_forget_batch(struct nd_journal *journal)
{
	journal->outgoing.count = journal->outgoing.incident_count = 0;
}

char *nd_journal_print_batch(const struct nd_journal *journal, bool with_heading)
{
	ND_CLEANUP(nd_freep) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	if (with_heading)
		nd_journal_print_heading(&journal->heading, out);
	for (size_t i = 0; i < journal->outgoing.count; i++)
		nd_journal_print_entry(&journal->outgoing.entries[i], out);
	for (size_t i = 0; i < journal->outgoing.incident_count; i++)
		nd_journal_print_incident(&journal->outgoing.incidents[i], out);
	return nd_file_close_text(out, &text) ? ND_TAKE(text) : NULL;
}

void nd_journal_close(struct nd_journal *journal, struct nd_file_series *series, bool failed)
{
	if (journal->fd >= 0 && journal->size == 0)
		nd_file_series_remove_journal(series);
	else if (journal->fd >= 0 && failed)
		(void)!ftruncate(journal->fd, (off_t)journal->size);
	nd_closep(&journal->fd);
}

int nd_journal_write(struct nd_journal *journal, struct nd_file_series *series,
		     struct nd_error *err)
{
	if (journal->size_limit > 0 && journal->size > journal->size_limit)
		nd_closep(&journal->fd);
	if (journal->fd < 0) {
		journal->size = 0;
		journal->fd = nd_file_series_create_journal(series, err);
	}
	if (journal->fd < 0)
		return err->code;

	ND_CLEANUP(nd_freep) char *text = nd_journal_print_batch(journal, journal->size == 0);
	if (!text)
		return nd_fail(err, -ENOMEM, "writing its journal");
	return nd_file_append(journal->fd, &journal->size, text, strlen(text), "journal", err);
}
