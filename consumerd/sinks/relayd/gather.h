/* SPDX-License-Identifier: GPL-2.0-only */
/* Collects the buffers for one sendmsg. */
#pragma once

#include "common/macros.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

struct nd_relayd_gather {
	struct iovec parts[64];
	size_t count, size;
	size_t skip; /* leading bytes that an earlier send took */
};

static inline bool nd_relayd_gather_is_full(const struct nd_relayd_gather *gather)
{
	return gather->count == ND_ARRAY_SIZE(gather->parts);
}

/* Does nothing once it is full. */
static inline void nd_relayd_gather_add(struct nd_relayd_gather *gather, const uint8_t *bytes,
					size_t size)
{
	size_t skipped = MIN(gather->skip, size);

	gather->skip -= skipped;
	if (skipped == size || nd_relayd_gather_is_full(gather))
		return;
	gather->parts[gather->count++] = (struct iovec){(void *)(bytes + skipped), size - skipped};
	gather->size += size - skipped;
}

/* Never waits. Returns the bytes taken, or a negative errno. */
static inline ssize_t nd_relayd_gather_send(struct nd_relayd_gather *gather, int socket)
{
	struct msghdr header = {.msg_iov = gather->parts, .msg_iovlen = gather->count};
	ssize_t sent = sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL);

	return sent < 0 ? -errno : sent;
}
