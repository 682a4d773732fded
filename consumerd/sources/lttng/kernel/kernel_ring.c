/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/kernel/kernel.h"

#include "common/cleanup.h"
#include "consumerd/sources/lttng/kernel/abi.h"
#include "consumerd/sources/lttng/stream/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

enum {
	SPLICED_DEPTH = 2,
	PAGES_PER_SPLICE = 16, /* the module's limit; pages that do not fit in the pipe are lost */
};

struct kernel_ring {
	struct nd_ring ring;
	struct nd_kernel_mapping mapping;
	uint64_t backed_up_at; /* where the writers were when they last had to wait for us */

	/* For splicing. */
	int pipe[2];
	uint8_t *copies;
	unsigned next_copy;
};

static struct kernel_ring *kernel_of(struct nd_ring *ring)
{
	return ND_CONTAINER_OF(ring, struct kernel_ring, ring);
}

static size_t copies_size(const struct kernel_ring *kernel)
{
	return SPLICED_DEPTH * kernel->ring.packet_size;
}

static short poll_now(const struct kernel_ring *kernel)
{
	struct pollfd ring = {.fd = kernel->mapping.fd, .events = POLLIN | POLLPRI};

	poll(&ring, 1, 0);
	return ring.revents;
}

static int sample(struct nd_ring *ring, struct nd_ring_positions *positions, struct nd_error *err)
{
	const struct nd_kernel_mapping *mapping = &kernel_of(ring)->mapping;
	const char *what = "give a ring's positions";

	if (nd_kernel_ask(mapping, ND_KERNEL_LATCH, NULL, what, err) < 0 ||
	    nd_kernel_ask(mapping, ND_KERNEL_LATCHED_CONSUMED, &positions->consumed, what, err) < 0)
		return err->code;
	return nd_kernel_ask(mapping, ND_KERNEL_LATCHED_PRODUCED, &positions->produced, what, err);
}

static int flush(struct nd_ring *ring, bool even_if_empty, struct nd_error *err)
{
	return nd_kernel_ask(&kernel_of(ring)->mapping,
			     even_if_empty ? ND_KERNEL_FLUSH_EMPTY : ND_KERNEL_FLUSH, NULL,
			     "flush a ring", err);
}

/* Writers that overwrite may have pushed the consumed position past the packet: consuming would
 * then skip another. */
static int put(struct kernel_ring *kernel, uint64_t position, bool consume, struct nd_error *err)
{
	struct nd_ring_positions now = {0};

	if (consume && sample(&kernel->ring, &now, err) < 0)
		return err->code;
	if (consume && (poll_now(kernel) & POLLPRI))
		kernel->backed_up_at = now.produced;
	if (nd_kernel_put(&kernel->mapping, consume && now.consumed == position
						    ? ND_KERNEL_PUT_NEXT
						    : ND_KERNEL_PUT) < 0)
		return nd_fail(err, -errno, "asking the kernel to take a packet back");
	return 0;
}

static int splice_out(struct kernel_ring *kernel, uint8_t *copy, size_t size, struct nd_error *err)
{
	const size_t step = PAGES_PER_SPLICE * (size_t)getpagesize();

	for (size_t done = 0; done < size;) {
		ssize_t moved = splice(kernel->mapping.fd, &(loff_t){(loff_t)done}, kernel->pipe[1],
				       NULL, MIN(size - done, step), SPLICE_F_MOVE);

		if (moved <= 0)
			return nd_fail(err, moved < 0 ? -errno : -ENOMEM, "splicing it");
		if (read(kernel->pipe[0], copy + done, (size_t)moved) != moved)
			return nd_fail(err, -EIO, "copying it from a pipe");
		done += (size_t)moved;
	}
	return 0;
}

static enum nd_hold describe(struct kernel_ring *kernel, struct nd_packet *packet,
			     struct nd_error *err)
{
	size_t size;

	if (nd_kernel_held_packet(&kernel->mapping, &packet->data, &size, err) < 0)
		return ND_HOLD_DAMAGED;
	if (kernel->copies) {
		uint8_t *copy = kernel->copies + kernel->next_copy * kernel->ring.packet_size;

		if (splice_out(kernel, copy, size, err) < 0)
			return ND_HOLD_DAMAGED;
		packet->data = copy;
	}
	if (!nd_packet_header_read((const void *)packet->data, size, packet)) {
		nd_reject(err, -EBADMSG, "its header is not one of lttng-modules");
		return ND_HOLD_DAMAGED;
	}
	kernel->next_copy = (kernel->next_copy + 1) % SPLICED_DEPTH;
	return ND_HOLD_TAKEN;
}

static enum nd_hold hold(struct nd_ring *ring, struct nd_packet *packet, struct nd_error *err)
{
	struct kernel_ring *kernel = kernel_of(ring);

	if (nd_kernel_get(&kernel->mapping, ND_KERNEL_GET, &packet->position) < 0) {
		/* The packet may instead have just been overwritten; the next sample will tell. */
		if (errno == EAGAIN || errno == ENODATA)
			return ND_HOLD_UNFINISHED;
		nd_fail(err, -errno, "asking the kernel for a packet");
		return ND_HOLD_FAILED;
	}

	enum nd_hold result = describe(kernel, packet, err);
	if ((kernel->copies || result != ND_HOLD_TAKEN) &&
	    put(kernel, packet->position, true, err) < 0)
		return ND_HOLD_FAILED;
	return result;
}

static int release(struct nd_ring *ring, const struct nd_packet *packet, bool consume,
		   struct nd_error *err)
{
	struct kernel_ring *kernel = kernel_of(ring);

	return kernel->copies ? 0 : put(kernel, packet->position, consume, err);
}

/* Only ever asked for all the closed packets of a stopped session: `hold` consumes any other packet
 * that is not taken. */
static int skip(struct nd_ring *ring, uint64_t position, struct nd_error *err)
{
	return nd_kernel_ask(&kernel_of(ring)->mapping, ND_KERNEL_CLEAR, NULL, "clear a ring", err);
}

/* The module does not show its loss counters, but it only discards while the ring is full. */
static bool hides_loss(struct nd_ring *ring, uint64_t told)
{
	struct nd_ring_positions now = {0};
	struct nd_error ignored;

	return sample(ring, &now, &ignored) == 0 && now.produced == kernel_of(ring)->backed_up_at;
}

static int read_clock(struct nd_ring *ring, struct nd_ring_clock *now, struct nd_error *err)
{
	const struct nd_kernel_mapping *mapping = &kernel_of(ring)->mapping;
	const char *what = "give a ring's time";

	if (nd_kernel_ask(mapping, ND_KERNEL_STREAM_CLASS, &now->stream_class, what, err) < 0)
		return err->code;
	return nd_kernel_ask(mapping, ND_KERNEL_TIME, &now->time, what, err);
}

static bool has_ended(struct nd_ring *ring)
{
	return poll_now(kernel_of(ring)) & (POLLHUP | POLLERR);
}

static void rest(struct nd_ring *ring)
{
	struct kernel_ring *kernel = kernel_of(ring);

	if (kernel->copies)
		madvise(kernel->copies, copies_size(kernel), MADV_DONTNEED);
}

static void free_ring(struct nd_ring *ring)
{
	struct kernel_ring *kernel = kernel_of(ring);

	if (kernel->copies)
		munmap(kernel->copies, copies_size(kernel));
	nd_closep(&kernel->pipe[0]);
	nd_closep(&kernel->pipe[1]);
	nd_kernel_mapping_deinit(&kernel->mapping);
	free(kernel);
}

/* The drain thread is the first to touch the copies, so they lie on its node. */
static int prepare_splicing(struct kernel_ring *kernel, struct nd_error *err)
{
	if (pipe2(kernel->pipe, O_CLOEXEC | O_NONBLOCK) < 0 ||
	    fcntl(kernel->pipe[1], F_SETPIPE_SZ, PAGES_PER_SPLICE * getpagesize()) < 0)
		return nd_fail(err, -errno, "making a pipe to splice through");

	void *copies = mmap(NULL, copies_size(kernel), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (copies == MAP_FAILED)
		return nd_fail(err, -errno, "making room for spliced packets");
	kernel->copies = copies;
	kernel->ring.depth = SPLICED_DEPTH;
	kernel->ring.high_watermark =
		1; /* the ring's size is unknown, and both copies are in use by then */
	return 0;
}

int nd_kernel_ring_new(struct nd_ring **ring, int fd, struct nd_kernel_slot *slot, bool spliced,
		       struct nd_error *err)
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
		.has_ended = has_ended,
		.rest = rest,
	};
	struct kernel_ring *kernel = malloc(sizeof(*kernel));

	if (!kernel) {
		close(fd);
		nd_slot_free(slot);
		return nd_fail(err, -ENOMEM, "making a ring");
	}
	*kernel = (struct kernel_ring){
		.ring = {.ops = &ops,
			 .slot = slot,
			 .header_size = sizeof(struct nd_packet_header),
			 .consumes_early = spliced,
			 .depth = 1,
			 .wait_fd = fd,
			 .woken_by_timer = true,
			 .ends_by_itself = true},
		.backed_up_at = UINT64_MAX,
		.pipe = {-1, -1},
	};
	int r = nd_kernel_mapping_init(&kernel->mapping, fd, slot, spliced, err);
	kernel->ring.packet_size = kernel->mapping.packet_size;
	kernel->ring.high_watermark =
		r < 0 ? 0 : MAX(kernel->mapping.size / kernel->ring.packet_size / 2, 1);
	if (r < 0 || (spliced && prepare_splicing(kernel, err) < 0)) {
		free_ring(&kernel->ring);
		return err->code;
	}
	if (slot->hold != ND_KERNEL_HOLDS_NONE) /* by an engine that has died */
		nd_kernel_put(&kernel->mapping, ND_KERNEL_PUT);
	*ring = &kernel->ring;
	return 0;
}
