/* SPDX-License-Identifier: GPL-2.0-only */
/* A file sink's packet writes. */
#include "common/units.h"
#include "consumerd/sinks/file/state.h"

#include <errno.h>

#define MAX_JOINED_WRITE ND_MIB

/* Of one stream, so that its backlog cannot fill the lane ahead of other streams' packets. */
#define MAX_PARKED_BYTES_IN_FLIGHT (8 * ND_MIB)
enum {
	MAX_PARKED_IN_FLIGHT = 32
};

static struct nd_file_sink *sink_of(const struct nd_packet *packet)
{
	return ND_CONTAINER_OF(packet->sink, struct nd_file_sink, sink);
}

/* The ring had its bytes back while they were being written. */
static bool was_left_behind(const struct nd_packet *packet)
{
	return nd_packet_is_parked(packet) && !packet->from_reserve;
}

static void take_writes_back(struct nd_file_sink *sink)
{
	struct nd_packet *packet;

	cds_list_for_each_entry(packet, &sink->writing, link)
		packet->pinned = false;
	cds_list_splice(&sink->writing, &sink->waiting);
	CDS_INIT_LIST_HEAD(&sink->writing);
	sink->writing_count = sink->parked_writing_count = 0;
	sink->started = sink->stored;
}

/* The writes behind the one that must be made again are made again too. */
static void recover(struct nd_file_sink *sink, struct nd_packet *leader)
{
	int code = (int)leader->write.result ?: -EIO;
	unsigned joined = leader->joined;
	struct nd_error err;

	take_writes_back(sink);
	if (was_left_behind(leader))
		return;

	sink->chores_owed |= ND_CHORE_TRIM;
	if (code == -EINVAL && sink->file.direct) {
		sink->chores_owed |= ND_CHORE_UNDIRECT;
	} else if (code == -EFAULT) { /* the ring's file was truncated: these bytes are gone */
		while (joined-- > 0)
			nd_file_sink_drop(sink, nd_first_packet(&sink->waiting),
					  ND_CAUSE_DAMAGED_RING);
	} else {
		nd_fail(&err, code, "writing a packet");
		nd_lane_counters(sink->place.lane)->failed_writes++;
		nd_file_sink_cannot_store(sink, &err);
	}
}

static void store(struct nd_file_sink *sink, struct nd_packet *packet)
{
	struct nd_lane_counters *counters = nd_lane_counters(sink->place.lane);

	if (sink->file.series->indexed)
		sink->entries[sink->entry_count++] =
			nd_index_entry(&packet->facts, packet->size, sink->stored);
	if (!sink->durability) /* its delays say nothing of the sender's rings */
		nd_journal_add_packet(&sink->journal, packet, nd_loop_now(sink->loop));
	sink->stored += packet->size;
	sink->bytes_this_tick += packet->size;
	sink->idle = false;
	counters->stored_bytes += packet->size;
	counters->error = 0;

	if (sink->failing)
		nd_file_series_log(sink->file.series, LOG_INFO, "writing again");
	sink->failing = false;
	sink->sink.fault = ND_CAUSE_RING_FULL;

	sink->writing_count--;
	sink->parked_writing_count -= packet->from_reserve;
	cds_list_del(&packet->link);
	nd_packet_stored(packet);
}

static bool all_writes_ended(struct nd_file_sink *sink)
{
	struct nd_packet *packet;

	cds_list_for_each_entry(packet, &sink->writing, link)
		if (packet->joined > 0 && !packet->write_ended)
			return false;
	return true;
}

/* In order: a packet counts as stored only once all before it are. Packets are parked oldest first,
 * so a leader speaks for those joined to it. */
static void collect_writes(struct nd_file_sink *sink)
{
	struct nd_packet *leader;

	while ((leader = nd_first_packet(&sink->writing)) && leader->write_ended) {
		if (leader->written < leader->to_write) {
			if (all_writes_ended(sink))
				recover(sink, leader);
			return;
		}
		for (unsigned left = leader->joined; left > 0; left--)
			store(sink, nd_first_packet(&sink->writing));
	}
}

static struct iovec part_at(const struct nd_packet *leader, size_t offset)
{
	size_t size = leader->to_write - offset;
	const uint8_t *bytes =
		leader->from_reserve ? nd_packet_run(leader, offset, &size) : leader->data + offset;

	return (struct iovec){(void *)bytes, size};
}

/* A parked packet can lie in more runs than a write has parts. And after a short write, writing the
 * rest either finishes the job or tells why it stopped. */
static void write_rest(struct nd_packet *leader)
{
	struct nd_write *write = &leader->write;
	size_t offset = leader->written;

	write->part_count = 0;
	while (offset < leader->to_write && write->part_count < ND_WRITE_MAX_PARTS) {
		write->parts[write->part_count] = part_at(leader, offset);
		offset += write->parts[write->part_count++].iov_len;
	}
	write->parallel = sink_of(leader)->file.direct && sink_of(leader)->file.parallel;
	nd_lane_write(sink_of(leader)->place.lane, write);
}

/* Making every write again that a short stall left behind would double the load on a disk just when
 * it is slow, and so bring on the next stall. */
static bool write_counts(const struct nd_packet *leader, size_t size)
{
	return !was_left_behind(leader) ||
	       (leader->written + size == leader->to_write && nd_packet_is_untouched(leader));
}

static void write_ended(struct nd_write *write)
{
	struct nd_packet *leader = ND_CONTAINER_OF(write, struct nd_packet, write);
	struct nd_file_sink *sink = sink_of(leader);

	if (write->result > 0 && write_counts(leader, (size_t)write->result)) {
		leader->written += (size_t)write->result;
		write->offset += (uint64_t)write->result;
		if (leader->written < leader->to_write) {
			write_rest(leader);
			return;
		}
	}
	leader->write_ended = true;
	collect_writes(sink);
	nd_file_sink_advance(sink);
}

bool nd_file_sink_needs_new_file(const struct nd_file_sink *sink, const struct nd_packet *packet)
{
	return sink->started > 0 &&
	       (packet->restarts ||
		(sink->size_limit > 0 && sink->started + packet->size > sink->size_limit));
}

/* While the sink is behind, a packet that is still in its ring would likely be parked under its
 * write, and then be written twice. */
static bool is_its_turn(struct nd_file_sink *sink, const struct nd_packet *packet)
{
	const struct nd_packet *oldest = nd_first_packet(&sink->writing);

	if (!oldest)
		return true;
	if (oldest->write_ended || was_left_behind(oldest))
		return false;
	if (!nd_packet_is_parked(packet))
		return sink->parked_writing_count == 0;
	return sink->parked_writing_count < MAX_PARKED_IN_FLIGHT &&
	       (sink->writing_count < 2 ||
		sink->started - sink->stored < MAX_PARKED_BYTES_IN_FLIGHT);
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
	    overflows_region(sink, packet) || !is_its_turn(sink, packet) ||
	    sink->entry_count + sink->writing_count >= ND_INDEX_CAPACITY)
		return NULL;
	return packet;
}

static void add_to_write(struct nd_file_sink *sink, struct nd_packet *leader,
			 struct nd_packet *packet)
{
	cds_list_del(&packet->link);
	cds_list_add_tail(&packet->link, &sink->writing);
	packet->from_reserve = nd_packet_is_parked(packet);
	packet->pinned = sink->sink.needs_stable_bytes;
	packet->joined = 0;
	packet->to_write = packet->written = 0;
	packet->write_ended = false;

	sink->writing_count++;
	sink->parked_writing_count += packet->from_reserve;
	sink->started += packet->size;
	leader->joined++;
	leader->to_write += packet->size;
	leader->write.unhurried = packet->roomy && !packet->from_reserve && !sink->sink.hurried &&
				  sink->size_limit == 0;
}

/* Small packets that lie back to back in their ring share a write. */
static bool can_join(const struct nd_packet *leader, const struct nd_packet *packet)
{
	return leader->data && packet->data == leader->data + leader->to_write &&
	       leader->to_write + packet->size <= MAX_JOINED_WRITE;
}

static void start_write(struct nd_file_sink *sink, struct nd_packet *leader)
{
	struct nd_packet *packet = leader;

	leader->write =
		(struct nd_write){.fd = sink->file.data,
				  .offset = sink->file.series->region.offset + sink->started,
				  .ended = write_ended};
	do
		add_to_write(sink, leader, packet);
	while ((packet = writable_packet(sink)) && can_join(leader, packet));

	sink->extent = MAX(sink->extent, sink->started);
	write_rest(leader);
}

void nd_file_sink_start_writes(struct nd_file_sink *sink)
{
	struct nd_packet *packet;
	struct nd_error err;

	if (sink->file.data < 0 || sink->chores_owed || sink->move.series ||
	    !nd_file_sink_may_try(sink))
		return;
	while ((packet = writable_packet(sink)))
		start_write(sink, packet);

	packet = nd_first_packet(&sink->waiting);
	if (packet && sink->writing_count == 0 && overflows_region(sink, packet)) {
		nd_reject(&err, -EFBIG, "its region of the file is full");
		nd_file_sink_cannot_store(sink, &err);
	}
}
