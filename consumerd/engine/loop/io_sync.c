/* SPDX-License-Identifier: GPL-2.0-only */
/* The back end for machines that deny io_uring: each write is a job on its disk queue. */
#include "common/clock.h"
#include "consumerd/engine/loop/disk_queue.h"
#include "consumerd/engine/loop/io.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

struct sync_io {
	struct nd_io io;
	bool readable;
};

static void sync_write(struct nd_io *io, struct nd_write *write)
{
	nd_disk_queue_write_on_worker(write);
}

static void sync_wait(struct nd_io *io, int fd, uint64_t deadline)
{
	struct sync_io *sync = ND_CONTAINER_OF(io, struct sync_io, io);
	struct timespec timeout = nd_time_until(deadline);
	struct pollfd watched = {.fd = fd, .events = POLLIN};

	sync->readable = ppoll(&watched, 1, deadline == ND_NEVER ? NULL : &timeout, NULL) > 0;
}

static bool sync_reap(struct nd_io *io)
{
	return ND_CONTAINER_OF(io, struct sync_io, io)->readable;
}

static void sync_free(struct nd_io *io)
{
	free(ND_CONTAINER_OF(io, struct sync_io, io));
}

int nd_io_sync_new(struct nd_io **io, struct nd_error *err)
{
	static const struct nd_io_ops ops = {
		.write = sync_write,
		.wait = sync_wait,
		.reap = sync_reap,
		.free = sync_free,
	};
	struct sync_io *sync = calloc(1, sizeof(*sync));

	if (!sync)
		return nd_fail(err, -ENOMEM, "making an I/O back end");
	sync->io.ops = &ops;
	*io = &sync->io;
	return 0;
}
