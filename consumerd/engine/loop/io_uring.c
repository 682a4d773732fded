/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/engine/loop/disk_queue.h"
#include "consumerd/engine/loop/io.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <string.h>
#include <sys/utsname.h>

#define MAX_LAZY_REAP_DELAY (10 * ND_MILLISECOND)

/* A worker can let go of a write after its completion, and the kernel then keeps the file open
 * until this thread next enters the ring. An idle thread does so twice: soon, and for a slow
 * worker. */
#define FIRST_SWEEP (40 * ND_MILLISECOND)
#define LAST_SWEEP (2 * ND_SECOND)

enum {
	QUEUE_ENTRIES = 256,
	/* Enough that a few frozen disks cannot take every io-wq worker. */
	MAX_KERNEL_WORKERS = 8 * ND_DISK_QUEUE_MAX_WRITES,
};

struct uring_io {
	struct nd_io io;
	struct io_uring ring;
	bool hashes_all_writes;
	bool polling, readable;
	uint64_t reaped_at, sweep_delay; /* the second is 0 if no sweep is due */
	struct cds_list_head unqueued;	 /* writes that wait for a submission entry */
	struct cds_list_head queued;	 /* the others, until they end */

	/* The kernel's workers take some writes one at a time from 64 queues, chosen by a hash of
	 * the inode. A frozen disk would hold up other disks' files there, so only one disk queue
	 * at a time has such writes in the ring. */
	const struct nd_disk_queue *hashed_disk_queue;
	unsigned hashed_writes;
};

static struct uring_io *uring_of(struct nd_io *io)
{
	return ND_CONTAINER_OF(io, struct uring_io, io);
}

static bool is_hashed(const struct uring_io *uring, const struct nd_write *write)
{
	return !write->parallel || uring->hashes_all_writes;
}

static void uring_write(struct nd_io *io, struct nd_write *write)
{
	struct uring_io *uring = uring_of(io);

	if (is_hashed(uring, write)) {
		if (uring->hashed_writes > 0 && uring->hashed_disk_queue != write->disk_queue) {
			nd_disk_queue_write_on_worker(write);
			return;
		}
		uring->hashed_disk_queue = write->disk_queue;
		uring->hashed_writes++;
	}
	cds_list_add_tail(&write->job.link, &uring->unqueued);
}

static void queue_writes(struct uring_io *uring)
{
	struct nd_write *write, *next;

	cds_list_for_each_entry_safe(write, next, &uring->unqueued, job.link) {
		struct io_uring_sqe *entry = io_uring_get_sqe(&uring->ring);

		if (!entry)
			return;
		io_uring_prep_writev(entry, write->fd, write->parts, (unsigned)write->part_count,
				     write->offset);
		/* Tried on this thread, a write could put it to sleep, as on a frozen disk. */
		io_uring_sqe_set_flags(entry, IOSQE_ASYNC);
		io_uring_sqe_set_data(entry, write);
		cds_list_del(&write->job.link);
		cds_list_add(&write->job.link, &uring->queued);
	}
}

static void queue_poll(struct uring_io *uring, int fd)
{
	struct io_uring_sqe *entry = uring->polling ? NULL : io_uring_get_sqe(&uring->ring);

	if (entry) {
		io_uring_prep_poll_add(entry, fd, POLLIN);
		io_uring_sqe_set_data(entry, NULL);
		uring->polling = true;
	}
}

static void wait_in_ring(struct uring_io *uring, int fd, uint64_t deadline)
{
	struct io_uring_cqe *first;

	queue_poll(uring, fd);

	bool all_queued = uring->polling && cds_list_empty(&uring->unqueued);
	struct timespec left = nd_time_until(all_queued ? deadline : 0);
	struct __kernel_timespec timeout = {.tv_sec = left.tv_sec, .tv_nsec = left.tv_nsec};

	/* Whatever the kernel did not accept stays in the queue for the next call. */
	io_uring_submit_and_wait_timeout(&uring->ring, &first, 1,
					 all_queued && deadline == ND_NEVER ? NULL : &timeout,
					 NULL);
}

static void sweep_if_due(struct uring_io *uring)
{
	if (uring->sweep_delay == 0 || nd_now() < uring->reaped_at + uring->sweep_delay)
		return;
	io_uring_get_events(&uring->ring);
	uring->sweep_delay = uring->sweep_delay == FIRST_SWEEP ? LAST_SWEEP : 0;
}

/* Completions do not wake a thread that sleeps outside the ring, so a steady stream costs one
 * wake-up per packet instead of two. */
static void wait_beside_ring(struct uring_io *uring, int fd, uint64_t deadline)
{
	struct pollfd watched = {.fd = fd, .events = POLLIN};
	const bool is_writing = !cds_list_empty(&uring->queued);

	if (is_writing) {
		io_uring_submit(&uring->ring);
		deadline = io_uring_cq_ready(&uring->ring) > 0
				   ? 0
				   : MIN(deadline, nd_now() + MAX_LAZY_REAP_DELAY);
	} else if (uring->sweep_delay > 0) {
		deadline = MIN(deadline, uring->reaped_at + uring->sweep_delay);
	}

	struct timespec timeout = nd_time_until(deadline);
	uring->readable = ppoll(&watched, 1, deadline == ND_NEVER ? NULL : &timeout, NULL) > 0;
	if (is_writing)
		io_uring_get_events(&uring->ring);
	else
		sweep_if_due(uring);
}

static bool has_only_lazy_writes(struct uring_io *uring)
{
	struct nd_write *write;

	cds_list_for_each_entry(write, &uring->queued, job.link)
		if (!write->lazy_reap)
			return false;
	return cds_list_empty(&uring->unqueued);
}

static void uring_wait(struct nd_io *io, int fd, uint64_t deadline)
{
	struct uring_io *uring = uring_of(io);

	uring->readable = false;
	queue_writes(uring);
	if (has_only_lazy_writes(uring))
		wait_beside_ring(uring, fd, deadline);
	else
		wait_in_ring(uring, fd, deadline);
}

/* The kernel cancels a write for which it cannot start an io-wq worker, as under a limit on tasks.
 * A disk queue always has a worker of its own, which then makes the write. */
static void end_write(struct nd_write *write, int result)
{
	write->result = result;
	if (result == -ECANCELED)
		nd_disk_queue_write_on_worker(write);
	else
		nd_disk_queue_write_ended(write);
}

static bool uring_reap(struct nd_io *io)
{
	struct uring_io *uring = uring_of(io);
	struct io_uring_cqe *completion;
	unsigned head, count = 0;

	io_uring_for_each_cqe(&uring->ring, head, completion)
	{
		struct nd_write *write = io_uring_cqe_get_data(completion);

		if (write) {
			cds_list_del(&write->job.link);
			uring->hashed_writes -= is_hashed(uring, write);
			uring->reaped_at = nd_now();
			uring->sweep_delay = FIRST_SWEEP;
			end_write(write, completion->res);
		} else {
			uring->polling = false;
			uring->readable = true;
		}
		count++;
	}
	io_uring_cq_advance(&uring->ring, count);
	return uring->readable;
}

/* io-wq workers get the whole cpuset unless told otherwise. */
static void uring_pin(struct nd_io *io, const struct nd_cpuset *cpus)
{
	int r = io_uring_register_iowq_aff(&uring_of(io)->ring, sizeof(cpus->mask), cpus->mask);

	if (r < 0)
		nd_log_warning_once("io_uring's workers may leave their node: pinning them: %s",
				    strerror(-r));
}

static void uring_free(struct nd_io *io)
{
	io_uring_queue_exit(&uring_of(io)->ring);
	free(uring_of(io));
}

/* From Linux 6.12, direct writes to ext4 and XFS are sure to stay out of io-wq's hashed queues. */
static bool hashes_all_writes(void)
{
	struct utsname system;

	uname(&system);
	return strverscmp(system.release, "6.12") < 0;
}

static int set_up_ring(struct io_uring *ring, struct nd_error *err)
{
	/* From Linux 6.1, completions are left until this thread asks for them. */
	int r = io_uring_queue_init(QUEUE_ENTRIES, ring,
				    IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);

	if (r == -EINVAL)
		r = io_uring_queue_init(QUEUE_ENTRIES, ring, 0);
	if (r < 0)
		return nd_fail(err, r, "setting up io_uring");

	/* A seccomp filter may allow io_uring_setup and deny io_uring_enter. */
	r = io_uring_get_events(ring);
	if (r == 0 && !(ring->features & IORING_FEAT_NATIVE_WORKERS))
		r = -EOPNOTSUPP; /* before Linux 5.12 */
	if (r < 0) {
		io_uring_queue_exit(ring);
		return nd_fail(err, r, "entering io_uring");
	}
	return 0;
}

int nd_io_uring_new(struct nd_io **io, struct nd_error *err)
{
	static const struct nd_io_ops ops = {
		.write = uring_write,
		.wait = uring_wait,
		.reap = uring_reap,
		.pin = uring_pin,
		.free = uring_free,
	};
	ND_CLEANUP(nd_freep) struct uring_io *uring = calloc(1, sizeof(*uring));

	if (!uring)
		return nd_fail(err, -ENOMEM, "setting up io_uring");
	if (set_up_ring(&uring->ring, err) < 0)
		return err->code;

	io_uring_register_iowq_max_workers(&uring->ring, (unsigned[]){MAX_KERNEL_WORKERS, 0});
	uring->io.ops = &ops;
	uring->hashes_all_writes = hashes_all_writes();
	CDS_INIT_LIST_HEAD(&uring->queued);
	CDS_INIT_LIST_HEAD(&uring->unqueued);
	*io = &ND_TAKE(uring)->io;
	return 0;
}
