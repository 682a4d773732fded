/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/clock.h"
#include "consumerd/sinks/file/state.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT "numadrain-checkpoint 1\n"

_Static_assert(sizeof(struct nd_checkpoint) <= 512, "a checkpoint is written atomically");

int nd_checkpoint_read(int fd, struct nd_checkpoint *checkpoint, struct nd_error *err)
{
	ssize_t size = pread(fd, checkpoint, sizeof(*checkpoint), 0);

	if (size < 0)
		return nd_fail(err, -errno, "reading its checkpoint");
	/* After a crash, the first checkpoint can have its length but only zeros. */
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

static int confirm(struct nd_file_ops *ops, const struct nd_trace_file *file)
{
	struct nd_durability *durability = ops->durability;
	struct stat journal;
	char name[NAME_MAX + 32];

	if (ops->journal->fd >= 0 && fstat(ops->journal->fd, &journal) == 0 &&
	    journal.st_nlink == 0)
		return nd_reject(&ops->error, -ESTALE, "its journal has been removed");
	if (file->series->numbered)
		snprintf(name, sizeof(name), "%s_%" PRIu64, file->series->name, file->number);
	else
		snprintf(name, sizeof(name), "%s", file->series->name);
	return durability->confirm ? durability->confirm(durability, name, file->data, &ops->error)
				   : 0;
}

int nd_file_ops_sync(struct nd_file_ops *ops, struct nd_trace_file *file)
{
	const int fds[] = {file->data, file->index,
			   ops->wanted & ND_FILE_OP_JOURNAL ? ops->journal->fd : -1};
	struct nd_durability *durability = ops->durability;
	struct nd_checkpoint *checkpoint = &durability->checkpoint;
	bool opens = ops->wanted & ND_FILE_OP_OPEN;

	if (durability->discards_file) {
		nd_file_series_remove_file(file->series, file->number);
		return nd_reject(&ops->error, -ECANCELED, "it holds nothing");
	}
	if (ops->failed & ~(unsigned)ND_FILE_OP_GROW)
		return ops->error.code;
	for (size_t i = 0; i < ND_ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0 && fdatasync(fds[i]) < 0)
			return nd_fail(&ops->error, -errno, "making it durable");

	checkpoint->number = opens ? ops->next_number : file->number;
	checkpoint->stored = opens ? 0 : ops->stored - durability->partial;
	checkpoint->index_size = opens ? 0 : file->index_size;
	checkpoint->journal_size = ops->journal->size;
	return confirm(ops, file) ?: nd_checkpoint_write(durability->fd, checkpoint, &ops->error);
}

/* Takes back a packet whose last part never came. The sender repeats all of it to the next sink. */
void nd_file_sink_forget_partial(struct nd_file_sink *sink)
{
	if (sink->partial == 0 || nd_file_sink_has_packets(sink) ||
	    (sink->phase == ND_FILE_OPEN && !sink->durability->broken))
		return;
	sink->stored -= sink->partial;
	sink->started = sink->stored;
	sink->evicted = MIN(sink->evicted, sink->stored);
	sink->partial = 0;
}

void nd_file_sink_add_loss(struct nd_sink *sink, const struct nd_loss *loss)
{
	nd_journal_add_loss(nd_file_sink_of(sink)->journal, loss);
}

void nd_file_sink_add_incident(struct nd_sink *sink, const struct nd_incident *incident)
{
	nd_journal_add_incident(nd_file_sink_of(sink)->journal, incident);
}

bool nd_file_sink_is_broken(const struct nd_file_sink *sink)
{
	return sink->durability && sink->durability->broken;
}

bool nd_file_sink_owes_sync(const struct nd_file_sink *sink)
{
	const struct nd_durability *durability = sink->durability;

	return durability && !durability->broken &&
	       (durability->stored.records > durability->durable_records ||
		durability->wants_check);
}

static void time_to_sync(struct nd_timer *timer)
{
	nd_file_sink_advance(ND_CONTAINER_OF(timer, struct nd_file_sink, next_sync));
}

static bool sync_is_due(struct nd_file_sink *sink, unsigned ops)
{
	/* No file is created that the checkpoint does not name. An empty one names the first. */
	if (ops & ND_FILE_OP_OPEN)
		return sink->durability->stored.records > 0 || sink->moves > 0;
	/* Metadata has no file until it has a packet. */
	if (!nd_file_sink_owes_sync(sink) ||
	    (sink->file.data < 0 && nd_file_sink_owes_ending(sink)))
		return false;

	const struct nd_durability *durability = sink->durability;
	uint64_t waited = nd_loop_now(sink->loop) - durability->synced_at;
	bool is_awaited = durability->awaited_records > durability->durable_records &&
			  durability->stored.records >= durability->awaited_records;
	if (waited >= ND_SYNC_PERIOD || is_awaited || sink->sink.flush_requested ||
	    (ops & ND_FILE_OP_CLOSE))
		return true;
	sink->next_sync.expire = time_to_sync;
	nd_loop_set_timer(sink->loop, &sink->next_sync, ND_SYNC_PERIOD - waited);
	return false;
}

unsigned nd_file_sink_add_sync(struct nd_file_sink *sink, unsigned ops)
{
	struct nd_durability *durability = sink->durability;

	if (!durability)
		return ops;
	if (durability->broken) {
		/* One empty file of metadata makes readers refuse all the traces around it. */
		durability->discards_file = (ops & ND_FILE_OP_CLOSE) &&
					    !nd_file_sink_owes_ending(sink) && sink->stored == 0;
		return (ops & ~(unsigned)ND_FILE_OP_OPEN) |
		       (durability->discards_file ? ND_FILE_OP_SYNC : 0);
	}
	/* The journal is only synced along with a write to it. */
	if (!sync_is_due(sink, ops))
		return ops & ~(unsigned)ND_FILE_OP_JOURNAL;

	durability->synced_at = nd_loop_now(sink->loop);
	durability->checkpoint.receipt = durability->stored;
	durability->checkpoint.moves = sink->moves;
	durability->partial = sink->partial;
	durability->wants_check = false;
	if (sink->entry_count > 0)
		ops |= ND_FILE_OP_INDEX;
	if (nd_file_sink_owes_journal(sink))
		ops |= ND_FILE_OP_JOURNAL;
	return ops | ND_FILE_OP_SYNC;
}

void nd_file_sink_note_sync(struct nd_file_sink *sink)
{
	sink->durability->durable_records = sink->durability->checkpoint.receipt.records;
	nd_stream_wake(sink->sink.stream);
}

void nd_file_sink_break(struct nd_file_sink *sink, const struct nd_error *err)
{
	if (!sink->durability || sink->durability->broken)
		return;
	sink->durability->broken = true;
	sink->durability->error = *err;
	nd_stream_wake(sink->sink.stream);
}
