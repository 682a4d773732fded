/* SPDX-License-Identifier: GPL-2.0-only */
/* How a loop writes and waits: through io_uring, or with plain system calls on worker threads.
 * Either way a write ends in nd_disk_queue_write_ended, on the loop's thread. */
#pragma once

#include "common/cpuset.h"
#include "common/error.h"

#include <stdint.h>

struct nd_write;

struct nd_io {
	const struct nd_io_ops *ops;
};

struct nd_io_ops {
	void (*write)(struct nd_io *io, struct nd_write *write);

	/* Submits what was queued, then sleeps until something ends, `fd` is readable or it is
	 * `deadline`. `fd` is the same on every call. */
	void (*wait)(struct nd_io *io, int fd, uint64_t deadline);

	/* Reports the writes that have ended. True if `fd` is readable. */
	bool (*reap)(struct nd_io *io);

	/* Optional. Confines the kernel threads that work for this back end. */
	void (*pin)(struct nd_io *io, const struct nd_cpuset *cpus);

	void (*free)(struct nd_io *io);
};

/* Call these on the thread that will use the result. */
int nd_io_uring_new(struct nd_io **io, struct nd_error *err);
int nd_io_sync_new(struct nd_io **io, struct nd_error *err);
