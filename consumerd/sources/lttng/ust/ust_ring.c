/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/data_channel.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "consumerd/engine/placement/memory.h"
#include "consumerd/sources/lttng/ust/guard.h"
#include "consumerd/sources/lttng/ust/ring_state.h"
#include "consumerd/sources/lttng/ust/stand_in.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <lttng/ust-ctl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	MAX_DEPTH = 64
};

static int faulted(struct nd_error *err)
{
	return nd_reject(err, -EFAULT, "a program truncated it or wrote over its control data");
}

static enum nd_hold hold_faulted(struct nd_error *err)
{
	faulted(err);
	return ND_HOLD_FAILED;
}

/* Reading the mapping. All of this runs under ND_GUARDED. */

static uint64_t read_produced(const struct nd_ust_ring *ust)
{
	return *word_at(ust, ND_UST_PRODUCED);
}

int nd_ust_ring_read_positions(struct nd_ust_ring *ust, struct nd_ring_positions *positions,
			       struct nd_error *err)
{
	uint64_t size = ust->layout.packet_size, capacity = size * ust->layout.packet_count;

	positions->consumed =
		ust->ring.overwrites ? *word_at(ust, ND_UST_CONSUMED) : ust->slot->consumed;
	positions->produced = read_produced(ust);
	if (positions->produced - positions->consumed <= capacity)
		return 0;

	/* Writers push the consumed position just after they reserve. */
	if (!ust->ring.overwrites || positions->produced < positions->consumed)
		return faulted(err);
	positions->consumed = ND_ROUND_UP(positions->produced - capacity, size);
	return 0;
}

static enum nd_hold describe(const struct nd_ust_ring *ust, uint8_t *data, struct nd_packet *packet,
			     struct nd_error *err)
{
	struct nd_packet_header header;

	memcpy(&header, data, sizeof(header));
	if (!is_our_header(ust, &header, packet->position) ||
	    header.content_bits < ust->ring.header_size * 8 ||
	    !nd_packet_header_read(&header, ust->layout.packet_size, packet)) {
		nd_reject(err, -EBADMSG, "a program wrote over its header");
		return ND_HOLD_DAMAGED;
	}
	if (ust->ring.added_discards > 0 && packet->position >= ust->slot->marked_until) {
		ust->slot->marked_until = packet->position + 1;
		packet->facts.discarded += ust->ring.added_discards;
		memcpy(data + offsetof(struct nd_packet_header, discarded),
		       &packet->facts.discarded, sizeof(header.discarded));
	}
	packet->data = data;
	return ND_HOLD_TAKEN;
}

static enum nd_hold describe_buffer(const struct nd_ust_ring *ust, uint64_t number,
				    struct nd_packet *packet, struct nd_error *err)
{
	uint8_t *data = buffer_at(ust, number);

	return data ? describe(ust, data, packet, err) : hold_faulted(err);
}

static enum nd_hold swap_out(struct nd_ust_ring *ust, struct nd_packet *packet,
			     struct nd_error *err)
{
	unsigned long position = packet->position;

	if (!nd_ust_layout_intact(&ust->layout, ust->library_mapping))
		return hold_faulted(err);
	if (lttng_ust_ctl_get_subbuf(ust->stream, &position) < 0)
		return ND_HOLD_OVERWRITTEN;

	enum nd_hold hold =
		describe_buffer(ust, *word_at(ust, ND_UST_READER_ID) & UINT32_MAX, packet, err);
	ust->has_swapped_out = hold == ND_HOLD_TAKEN;
	if (hold == ND_HOLD_DAMAGED)
		lttng_ust_ctl_put_subbuf(ust->stream);
	return hold;
}

static enum nd_hold hold_packet(struct nd_ust_ring *ust, struct nd_packet *packet,
				struct nd_error *err)
{
	int64_t delivered = counter_for(ust, ust->layout.cold, packet->position);
	int64_t whole = (int64_t)ust->layout.packet_size;
	struct nd_unfinished unfinished;

	if ((delivered >= 0 && delivered < whole) ||
	    (ust->slot->repaired && nd_ust_ring_is_unfinished(ust, packet->position, &unfinished)))
		return ND_HOLD_UNFINISHED;
	if (delivered != whole)
		return ust->ring.overwrites && delivered > whole ? ND_HOLD_OVERWRITTEN
								 : hold_faulted(err);
	if (ust->ring.overwrites)
		return swap_out(ust, packet, err);
	return describe_buffer(ust, buffer_number_of(ust, packet->position), packet, err);
}

/* An owner who finishes a packet that has been consumed aborts its program. So one that the reader
 * has given up on stays in the ring until then, with those behind it. */
static uint64_t end_of_delivered(const struct nd_ust_ring *ust, uint64_t limit)
{
	uint64_t end = ust->ring.overwrites ? *word_at(ust, ND_UST_CONSUMED) : ust->slot->consumed;

	end = MAX(end, oldest_in_ring(ust));
	while (end < limit && is_delivered(ust, end))
		end += ust->layout.packet_size;
	return MIN(end, limit);
}

int nd_ust_ring_consume(struct nd_ust_ring *ust, uint64_t position)
{
	_Atomic uint64_t *consumed = word_at(ust, ND_UST_CONSUMED);

	if (ust->layout.version.has_owners)
		position = end_of_delivered(ust, position);
	if (!ust->ring.overwrites) {
		ust->slot->consumed = position;
		*consumed = position;
		return 0;
	}
	for (uint64_t seen = *consumed; seen < position;)
		if (atomic_compare_exchange_strong(consumed, &seen, position))
			break;
	return 0;
}

static int release_packet(struct nd_ust_ring *ust, const struct nd_packet *packet, bool consume,
			  struct nd_error *err)
{
	if (ust->ring.overwrites && !packet->copy) {
		if (!nd_ust_layout_intact(&ust->layout, ust->library_mapping))
			return faulted(err);
		lttng_ust_ctl_put_subbuf(ust->stream);
		ust->has_swapped_out = false;
	}
	if (consume)
		nd_ust_ring_consume(ust, packet->position + ust->layout.packet_size);
	return nd_ust_ring_reclaim_consumed(ust) < 0 ? faulted(err) : 0;
}

/* From 2.15 a ring opens its first packet late, and dates it back to its own creation. So that one
 * counts as open from the start, as it is in earlier series. */
static int flush_ring(struct nd_ust_ring *ust, bool even_if_empty, struct nd_error *err)
{
	even_if_empty |= read_produced(ust) == 0;
	if (!nd_ust_layout_intact(&ust->layout, ust->library_mapping) ||
	    lttng_ust_ctl_flush_buffer(ust->stream, !even_if_empty) < 0)
		return faulted(err);
	return 0;
}

static int ask_time(struct nd_ust_ring *ust, uint64_t *time, struct nd_error *err)
{
	if (!nd_ust_layout_intact(&ust->layout, ust->library_mapping) ||
	    lttng_ust_ctl_get_current_timestamp(ust->stream, time) < 0)
		return faulted(err);
	return 0;
}

static uint64_t sum_loss_counters(const struct nd_ust_ring *ust)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < ND_UST_LOSS_COUNTER_COUNT; i++)
		sum += *word_at(ust, ust->layout.version.loss_counters + i * sizeof(uint64_t));
	return sum;
}

/* The ring's operations */

static int sample(struct nd_ring *ring, struct nd_ring_positions *positions, struct nd_error *err)
{
	return ND_GUARDED(nd_ust_ring_read_positions(ust_of(ring), positions, err), faulted(err));
}

static int flush(struct nd_ring *ring, bool even_if_empty, struct nd_error *err)
{
	return ND_GUARDED(flush_ring(ust_of(ring), even_if_empty, err), faulted(err));
}

static enum nd_hold hold(struct nd_ring *ring, struct nd_packet *packet, struct nd_error *err)
{
	return ND_GUARDED(hold_packet(ust_of(ring), packet, err), hold_faulted(err));
}

static int release(struct nd_ring *ring, const struct nd_packet *packet, bool consume,
		   struct nd_error *err)
{
	return ND_GUARDED(release_packet(ust_of(ring), packet, consume, err), faulted(err));
}

static int skip(struct nd_ring *ring, uint64_t position, struct nd_error *err)
{
	return ND_GUARDED(nd_ust_ring_consume(ust_of(ring), position), faulted(err));
}

static int read_clock(struct nd_ring *ring, struct nd_ring_clock *now, struct nd_error *err)
{
	now->stream_class = ust_of(ring)->constant.stream_class;
	return ND_GUARDED(ask_time(ust_of(ring), &now->time, err), faulted(err));
}

static uint64_t discarded(struct nd_ring *ring)
{
	return ND_GUARDED(sum_loss_counters(ust_of(ring)), 0);
}

static bool hides_loss(struct nd_ring *ring, uint64_t told)
{
	return discarded(ring) > told;
}

/* A writer reserves before it stores a byte. That proves nothing after a repair, as a writer
 * presumed dead reserved laps ago, nor in overwrite mode, where sub-buffers change places. */
static bool is_untouched(struct nd_ring *ring, uint64_t position)
{
	uint64_t produced = ND_GUARDED(read_produced(ust_of(ring)), UINT64_MAX);

	return !ring->overwrites && !ust_of(ring)->slot->repaired &&
	       position >= ust_of(ring)->slot->reclaimed_until &&
	       produced - position <= ring->packet_size * ring->packet_count;
}

/* The bytes are hints, not a count. */
static void acknowledge(struct nd_ring *ring)
{
	char hints[4096];
	unsigned reads = 16; /* a pipeful, as a program could keep it filled */

	while (TEMP_FAILURE_RETRY(read(ring->wait_fd, hints, sizeof(hints))) == sizeof(hints) &&
	       --reads > 0)
		continue;
}

/* We keep the pipe's write end for the library's flushes and timer. */
static void expect_end(struct nd_ring *ring)
{
	lttng_ust_ctl_stream_close_wakeup_fd(ust_of(ring)->stream);
}

static void free_ring(struct nd_ring *ring)
{
	struct nd_ust_ring *ust = ust_of(ring);

	if (ust->mapping)
		munmap(ust->mapping, ust->layout.file_size);
	if (ust->library_mapping)
		nd_ust_layout_detach(&ust->layout, ust->library_mapping);
	if (ust->stream)
		lttng_ust_ctl_destroy_stream(ust->stream);
	nd_slot_free(ust->slot);
	free(ust);
}

/* The library's mapping is not aligned for huge pages. We use one of our own, and empty the
 * library's so that the ring is not counted twice as resident. */
static int map(struct nd_ust_ring *ust, int file, bool is_sparse, struct nd_error *err)
{
	madvise(ust->library_mapping + ust->layout.data, ust->layout.descriptors - ust->layout.data,
		MADV_DONTNEED);
	ust->mapping = nd_memory_map_file(file, ust->layout.file_size);
	if (!ust->mapping)
		return nd_fail(err, -errno, "mapping a ring");
	ust->ring.address = (uintptr_t)ust->mapping;
	if (!is_sparse)
		madvise(ust->mapping, ust->layout.file_size, MADV_POPULATE_READ);

	ust->ring.wait_fd = lttng_ust_ctl_stream_get_wait_fd(ust->stream);
	if (fcntl(ust->ring.wait_fd, F_SETFL, O_NONBLOCK) < 0)
		return nd_fail(err, -errno, "preparing a ring's pipe");
	return 0;
}

static struct nd_ust_ring *new_ring(const struct nd_channel_settings *settings, unsigned cpu)
{
	static const struct nd_ring_ops ops = {
		.sample = sample,
		.flush = flush,
		.hold = hold,
		.release = release,
		.skip = skip,
		.hides_loss = hides_loss,
		.read_clock = read_clock,
		.free = free_ring,
		.discarded = discarded,
		.is_untouched = is_untouched,
		.acknowledge = acknowledge,
		.expect_end = expect_end,
		.reclaim = nd_ust_ring_reclaim,
		.count_reclaimed = nd_ust_ring_count_reclaimed,
		.has_been_idle = nd_ust_ring_has_been_idle,
	};
	struct nd_ust_ring *ust = malloc(sizeof(*ust));

	if (!ust)
		return NULL;
	*ust = (struct nd_ust_ring){
		.ring = {.ops = &ops,
			 .repair_ops = &nd_ust_mending_ops,
			 .overwrites = settings->overwrite,
			 .header_size = nd_packet_header_size(!settings->per_channel),
			 .packet_size = settings->packet_size,
			 .depth = settings->overwrite ? 1 : MIN(settings->packet_count, MAX_DEPTH),
			 .packet_count = settings->packet_count,
			 .high_watermark = MAX(MIN(settings->packet_count / 2, UINT_MAX), 1),
			 .survives_crash = settings->has_shm_path,
			 .woken_by_timer = settings->read_period > 0,
			 .shared_positions = true},
		.constant = {.magic = ND_PACKET_MAGIC,
			     .stream_class = settings->stream_class,
			     .instance = cpu,
			     .cpu = cpu},
	};
	memcpy(ust->constant.trace_uuid, settings->trace_uuid, ND_UUID_SIZE);

	return ust;
}

static int open_stream(struct nd_ust_ring *ust, struct lttng_ust_ctl_consumer_channel *handle,
		       struct nd_error *err)
{
	const unsigned cpu = ust->constant.cpu;

	ust->stream = lttng_ust_ctl_create_stream(handle, (int)cpu);
	return ust->stream ? 0
			   : nd_reject(err, -EIO, "liblttng-ust-ctl gives no ring for CPU %u", cpu);
}

static uint8_t *pristine_of(struct nd_ust_ring_slot *slot)
{
	return (uint8_t *)&slot->dead[slot->layout.packet_count];
}

static void use_slot(struct nd_ust_ring *ust, struct nd_ust_ring_slot *slot)
{
	ust->ring.slot = ust->slot = slot;
	ust->layout = slot->layout;
	ust->layout.pristine = pristine_of(slot);
	if (ust->layout.version.has_owners)
		ust->ring.owner_ops = &nd_ust_owner_ops;
}

static int keep(struct nd_ust_ring *ust, const struct nd_channel *channel, int file,
		struct nd_error *err)
{
	const struct nd_channel_settings *settings = &channel->settings;
	ND_CLEANUP(nd_ust_layout_deinit) struct nd_ust_layout layout = {0};

	if (nd_ust_layout_init(&layout, file, settings->packet_size, settings->packet_count,
			       settings->overwrite, err) < 0)
		return err->code;

	const size_t size = nd_ust_layout_pristine_size(&layout);
	struct nd_ust_ring_slot *slot =
		nd_slot_new(nd_slot_as_parent(channel->slot),
			    sizeof(*slot) + layout.packet_count * sizeof(*slot->dead) + size);
	if (!slot)
		return nd_fail(err, -ENOMEM, "making a ring");
	slot->layout = layout;
	slot->reclaim_end = settings->reclaims_consumed ? UINT64_MAX : 0;
	memcpy(pristine_of(slot), layout.pristine, size);
	nd_slot_keep_fds(
		slot,
		&(struct nd_passed_fds){
			.count = 2, .fds = {file, lttng_ust_ctl_stream_get_wait_fd(ust->stream)}});
	nd_slot_publish(slot, ND_SLOT_RING);
	use_slot(ust, slot);

	uint8_t *data = lttng_ust_ctl_get_mmap_base(ust->stream);
	if (!data)
		return faulted(err);
	ust->library_mapping = data - ust->layout.data;
	return 0;
}

int nd_ust_ring_new(struct nd_ring **ring, struct lttng_ust_ctl_consumer_channel *handle,
		    const struct nd_channel *channel, unsigned cpu, int file, struct nd_error *err)
{
	struct nd_ust_ring *ust = new_ring(&channel->settings, cpu);

	if (!ust)
		return nd_fail(err, -ENOMEM, "making a ring");
	if (open_stream(ust, handle, err) < 0 || keep(ust, channel, file, err) < 0 ||
	    map(ust, file, channel->settings.on_demand, err) < 0) {
		free_ring(&ust->ring);
		return err->code;
	}
	*ring = &ust->ring;
	return 0;
}

/* The library finds a CPU's mapping by what the ring says, and opens only one that has no reader.
 */
static int disguise(const struct nd_ust_ring *ust, int stand_in, struct nd_error *err)
{
	if (nd_file_append(stand_in, &(uint64_t){0}, ust->layout.pristine,
			   ust->layout.version.control_block_used, "stand-in", err) < 0)
		return err->code;
	return nd_file_append(stand_in, &(uint64_t){ust->layout.version.readers}, &(uint64_t){0},
			      sizeof(uint64_t), "stand-in", err);
}

static int replace_stand_in(struct nd_ust_ring *ust, int stand_in, struct nd_error *err)
{
	ND_CLEANUP(nd_passed_fds_close) struct nd_passed_fds real = nd_slot_take_fds(ust->slot);
	uint8_t *data = lttng_ust_ctl_get_mmap_base(ust->stream);

	if (real.count < 2 || !data)
		return nd_reject(err, -EBADF, "the keeper does not have its rings");
	if (nd_ust_replace_pipe(real.fds[1], lttng_ust_ctl_stream_get_wait_fd(ust->stream),
				lttng_ust_ctl_stream_get_wakeup_fd(ust->stream), err) < 0)
		return err->code;
	if (dup3(real.fds[0], stand_in, O_CLOEXEC) < 0 ||
	    mmap(data - ust->layout.data, ust->layout.file_size, PROT_READ | PROT_WRITE,
		 MAP_SHARED | MAP_FIXED, stand_in, 0) == MAP_FAILED)
		return nd_fail(err, -errno, "mapping a ring");
	ust->library_mapping = data - ust->layout.data;
	return 0;
}

/* The last engine may have died between the slot and the ring. */
static int go_on(struct nd_ust_ring *ust)
{
	if (uses_ids(ust))
		nd_ust_ring_put_back(ust);
	return ust->ring.overwrites ? 0 : nd_ust_ring_consume(ust, ust->slot->consumed);
}

int nd_ust_ring_adopt(struct nd_ring **ring, struct lttng_ust_ctl_consumer_channel *handle,
		      const struct nd_channel *channel, void *slot, unsigned cpu, int file,
		      struct nd_error *err)
{
	struct nd_ust_ring *ust = new_ring(&channel->settings, cpu);

	if (!ust)
		return nd_fail(err, -ENOMEM, "making a ring");
	*ring = &ust->ring;
	use_slot(ust, slot);
	if (disguise(ust, file, err) < 0 || open_stream(ust, handle, err) < 0 ||
	    replace_stand_in(ust, file, err) < 0 ||
	    map(ust, file, channel->settings.on_demand || ust->slot->reclaimed_until > 0, err) < 0)
		return err->code;
	ND_GUARDED(go_on(ust), 0); /* the reader will come across a fault too */
	return 0;
}

int nd_ust_ring_send(struct nd_ring *ring, int socket, struct nd_error *err)
{
	if (lttng_ust_ctl_send_stream_to_sessiond(socket, ust_of(ring)->stream) < 0)
		return nd_fail(err, -EPIPE, "sending a ring");
	return 0;
}
