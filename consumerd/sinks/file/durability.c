/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/clock.h"
#include "consumerd/sinks/file/state.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define FORMAT "numadrain-checkpoint 1\n"

/* Each sync costs a few flushes of the disk, and each millisecond between two costs the sender a
 * millisecond's packets in memory. */
#define SYNC_PERIOD (40 * ND_MILLISECOND)

_Static_assert(sizeof(struct nd_checkpoint) <= 512, "a checkpoint is written atomically");

int nd_checkpoint_read(int fd, struct nd_checkpoint *checkpoint, struct nd_error *err)
{
	ssize_t size = pread(fd, checkpoint, sizeof(*checkpoint), 0);

	if (size < 0)
		return nd_fail(err, -errno, "reading its checkpoint");
	/* A crash can leave the first one's length without its bytes. */
	if (size == 0 || !*checkpoint->format)
		*checkpoint = (struct nd_checkpoint){.format = FORMAT};
	else if (size != sizeof(*checkpoint) ||
		 memcmp(checkpoint->format, FORMAT, sizeof(FORMAT)) != 0)
		return nd_reject(err, -EBADMSG, "its checkpoint is damaged, or of a later version");
	else if (fdatasync(fd) < 0) /* whoever wrote it may have been killed before that */
		return nd_fail(err, -errno, "making its checkpoint durable");
	return 0;
}

int nd_checkpoint_write(int fd, const struct nd_checkpoint *checkpoint, struct nd_error *err)
{
	if (nd_file_append(fd, &(uint64_t){0}, checkpoint, sizeof(*checkpoint), "checkpoint", err) <
	    0)
		return err->code;
	return fdatasync(fd) < 0 ? nd_fail(err, -errno, "making its checkpoint durable") : 0;
}

void nd_file_sink_add_loss(struct nd_sink *sink, const struct nd_loss *loss)
{
	nd_journal_add_loss(&nd_file_sink_of(sink)->journal, loss);
}

void nd_file_sink_add_incident(struct nd_sink *sink, const struct nd_incident *incident)
{
	nd_journal_add_incident(&nd_file_sink_of(sink)->journal, incident);
}

bool nd_file_sink_owes_sync(const struct nd_file_sink *sink)
{
	const struct nd_durability *durability = sink->durability;

	return durability && !durability->broken &&
	       durability->stored.records > durability->durable_records;
}

static void time_to_sync(struct nd_timer *timer)
{
	nd_file_sink_advance(ND_CONTAINER_OF(timer, struct nd_file_sink, next_sync));
}

static bool sync_is_due(struct nd_file_sink *sink, unsigned chores)
{
	/* No file is created that the checkpoint does not name. An empty one names the first. */
	if (chores & ND_CHORE_OPEN)
		return sink->durability->stored.records > 0 || sink->moves > 0;
	if (!nd_file_sink_owes_sync(sink) || sink->file.data < 0)
		return false;

	uint64_t waited = nd_loop_now(sink->loop) - sink->durability->synced_at;
	if (waited >= SYNC_PERIOD || sink->sink.hurried || (chores & ND_CHORE_CLOSE))
		return true;
	sink->next_sync.expire = time_to_sync;
	nd_loop_set_timer(sink->loop, &sink->next_sync, SYNC_PERIOD - waited);
	return false;
}

unsigned nd_file_sink_add_sync(struct nd_file_sink *sink, unsigned chores)
{
	struct nd_durability *durability = sink->durability;

	if (!durability)
		return chores;
	if (durability->broken)
		return chores & ~(unsigned)ND_CHORE_OPEN;
	/* The journal is only synced along with a write to it. */
	if (!sync_is_due(sink, chores))
		return chores & ~(unsigned)ND_CHORE_JOURNAL;

	durability->synced_at = nd_loop_now(sink->loop);
	durability->checkpoint.receipt = durability->stored;
	durability->checkpoint.moves = sink->moves;
	if (sink->entry_count > 0)
		chores |= ND_CHORE_INDEX;
	if (sink->journal_wanted && nd_journal_has_news(&sink->journal))
		chores |= ND_CHORE_JOURNAL;
	return chores | ND_CHORE_SYNC;
}

void nd_file_sink_note_sync(struct nd_file_sink *sink)
{
	sink->durability->durable_records = sink->durability->checkpoint.receipt.records;
	nd_stream_wake(sink->sink.stream);
}

void nd_file_sink_break_promise(struct nd_file_sink *sink, const struct nd_error *err)
{
	if (!sink->durability || sink->durability->broken)
		return;
	sink->durability->broken = true;
	sink->durability->error = *err;
	nd_stream_wake(sink->sink.stream);
}
