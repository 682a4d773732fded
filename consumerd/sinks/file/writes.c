/* SPDX-License-Identifier: GPL-2.0-only */
/* A file sink's packet writes. It has one in flight, of whole packets, at the end of its file. ext4
 * and XFS give a file its new size only when a direct write has ended, so a reader, or a kill,
 * finds neither a hole nor part of a packet. The packets that arrive meanwhile share the next
 * write. */
#include "common/units.h"
#include "consumerd/sinks/file/state.h"

#include <errno.h>

/* Limits a write, so that a backlog frees its buffers in steps of this size. */
#define MAX_WRITE (8 * ND_MIB)

static void start_write(struct nd_file_sink *sink);

static void store(struct nd_file_sink *sink, struct nd_packet *packet)
{
	struct nd_disk_queue_counters *counters = nd_disk_queue_counters(sink->place.disk_queue);

	if (sink->file.series->indexed && packet->after == 0)
		sink->entries[sink->entry_count++] =
			nd_index_entry(&packet->facts, packet->before + packet->size,
				       sink->stored - packet->before);
	sink->partial = packet->after > 0 ? packet->before + packet->size : 0;
	if (!sink->durability) /* its delays are unrelated to the sender's rings */
		nd_journal_add_packet(sink->journal, packet, nd_loop_now(sink->loop));
	sink->stored += packet->size;
	sink->bytes_this_tick += packet->size;
	sink->idle = false;
	if (packet->after == 0)
		sink->ending = (struct nd_ending){packet->facts.end < sink->last_dropped,
						  packet->facts.end};
	counters->stored_bytes += packet->size;
	counters->error = 0;
	if (sink->place.grew)
		sink->place.grew(sink->first_series);

	nd_file_sink_note(sink, ND_FILE_STORED_PACKET);

	sink->next_position = packet->position + 1;
	nd_file_sink_save(sink); /* before its source lets go of it */
	sink->writing_count--;
	cds_list_del(&packet->link);
	nd_packet_stored(packet);
}

static void take_packets_back(struct nd_file_sink *sink)
{
	struct nd_packet *packet;

	cds_list_for_each_entry(packet, &sink->writing, link)
		packet->pinned = false;
	cds_list_splice(&sink->writing, &sink->waiting);
	CDS_INIT_LIST_HEAD(&sink->writing);
	sink->writing_count = 0;
	sink->started = sink->stored;
}

static void undo_write(struct nd_file_sink *sink)
{
	take_packets_back(sink);
	sink->partly_written = 0;
	sink->file_ops_owed |= ND_FILE_OP_TRIM;
}

static void note_failed_write(struct nd_file_sink *sink, int code)
{
	unsigned count = sink->writing_count;
	struct nd_error err;

	undo_write(sink);
	if (code == -EINVAL && sink->file.direct) {
		sink->file_ops_owed |= ND_FILE_OP_UNDIRECT;
	} else if (code == -EFAULT) { /* the ring's file was truncated: these bytes are gone */
		while (count-- > 0)
			nd_file_sink_drop(sink, nd_first_packet(&sink->waiting),
					  ND_CAUSE_DAMAGED_RING);
	} else {
		nd_fail(&err, code, "writing a packet");
		nd_disk_queue_counters(sink->place.disk_queue)->failed_writes++;
		nd_file_sink_cannot_store(sink, &err);
	}
}

/* After a short write, writing the rest either finishes the job or tells why it stopped. */
static void note_written(struct nd_file_sink *sink, size_t size)
{
	struct nd_packet *packet;

	sink->partly_written += size;
	while ((packet = nd_first_packet(&sink->writing)) && packet->size <= sink->partly_written) {
		sink->partly_written -= packet->size;
		store(sink, packet);
	}
	take_packets_back(sink);
	if (sink->partly_written > 0)
		start_write(sink);
}

/* True if the packets were parked during the write, and the tracer may since have overwritten their
 * sub-buffers. Repeating every such write would double the load on a disk that is already slow, so
 * a write from untouched sub-buffers counts. Packets are parked oldest first, so checking the first
 * is enough. */
static bool bytes_may_have_changed(struct nd_file_sink *sink)
{
	const struct nd_packet *first = nd_first_packet(&sink->writing);

	return nd_packet_is_parked(first) && !sink->writes_from_reserve &&
	       !nd_packet_is_untouched(first);
}

static void write_ended(struct nd_write *write)
{
	struct nd_file_sink *sink = ND_CONTAINER_OF(write, struct nd_file_sink, write);

	if (bytes_may_have_changed(sink))
		undo_write(sink);
	else if (write->result > 0)
		note_written(sink, (size_t)write->result);
	else
		note_failed_write(sink, (int)write->result ?: -EIO);
	nd_file_sink_advance(sink);
}

bool nd_file_sink_needs_new_file(const struct nd_file_sink *sink, const struct nd_packet *packet)
{
	return sink->started > 0 && packet->before == 0 &&
	       (packet->restarts ||
		(sink->policy.size_limit > 0 &&
		 sink->started + packet->size + packet->after > sink->policy.size_limit));
}

static bool overflows_region(const struct nd_file_sink *sink, const struct nd_packet *packet)
{
	uint64_t size = sink->file.series->region.size;

	return size > 0 && sink->started + packet->size > size;
}

/* The next waiting packet, if it can be written to the open file now. */
static struct nd_packet *writable_packet(struct nd_file_sink *sink)
{
	struct nd_packet *packet = nd_first_packet(&sink->waiting);

	if (!packet || nd_file_sink_needs_new_file(sink, packet) ||
	    overflows_region(sink, packet) ||
	    sink->entry_count + sink->writing_count >= ND_INDEX_CAPACITY ||
	    nd_packet_awaits_copy(packet))
		return NULL;
	return packet;
}

/* A parked packet can lie in many runs. False if the write has no room for them all. */
static bool add_parts(struct nd_file_sink *sink, const struct nd_packet *packet, size_t offset)
{
	for (size_t size; offset < packet->size; offset += size) {
		if (sink->write.part_count == ND_FILE_WRITE_PARTS)
			return false;

		const uint8_t *run = nd_packet_run(packet, offset, &size);
		sink->parts[sink->write.part_count++] = (struct iovec){(void *)run, size};
	}
	return true;
}

/* While the sink is behind, a packet that is still in its ring would likely be parked under the
 * write, and then be written twice. */
static bool join_write(struct nd_file_sink *sink, const struct nd_packet *packet)
{
	int part_count = sink->write.part_count;

	if (nd_packet_is_parked(packet) == sink->writes_from_reserve &&
	    sink->started - sink->stored + packet->size <= MAX_WRITE && add_parts(sink, packet, 0))
		return true;
	sink->write.part_count = part_count;
	return false;
}

static void start_write(struct nd_file_sink *sink)
{
	struct nd_packet *packet = nd_first_packet(&sink->waiting);

	sink->write = (struct nd_write){
		.fd = sink->file.data,
		.parts = sink->parts,
		.offset = sink->file.series->region.offset + sink->stored + sink->partly_written,
		.parallel = sink->file.direct && sink->file.parallel,
		.ended = write_ended,
	};
	sink->writes_from_reserve = nd_packet_is_parked(packet);
	add_parts(sink, packet, sink->partly_written);
	do {
		cds_list_del(&packet->link);
		cds_list_add_tail(&packet->link, &sink->writing);
		packet->pinned = sink->sink.needs_stable_bytes;
		sink->writing_count++;
		sink->started += packet->size;
		sink->write.lazy_reap = packet->low_occupancy && !sink->writes_from_reserve &&
					sink->policy.size_limit == 0 && !sink->durability;
	} while ((packet = writable_packet(sink)) && join_write(sink, packet));

	sink->extent = MAX(sink->extent, sink->started);
	atomic_store_explicit(&sink->slot->writing_until, sink->started, memory_order_relaxed);
	nd_disk_queue_write(sink->place.disk_queue, &sink->write);
}

void nd_file_sink_start_writes(struct nd_file_sink *sink)
{
	struct nd_packet *packet = nd_first_packet(&sink->waiting);
	struct nd_error err;

	if (packet && sink->writing_count == 0 && sink->file.data >= 0 && !sink->file_ops_owed &&
	    !sink->move.series && nd_file_sink_may_try(sink)) {
		if (writable_packet(sink)) {
			start_write(sink);
		} else if (overflows_region(sink, packet)) {
			nd_reject(&err, -EFBIG, "its region of the file is full");
			nd_file_sink_cannot_store(sink, &err);
		}
	}
	if (sink->sink.flush_requested || nd_first_packet(&sink->waiting))
		sink->write.lazy_reap = false;
}
