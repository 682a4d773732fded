/* SPDX-License-Identifier: GPL-2.0-only */
/* The streams of lttng-modules. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"
#include "consumerd/engine/state/state.h"
#include "consumerd/sources/lttng/stream/metadata_stream.h"
#include "consumerd/sources/lttng/stream/ring.h"

/* kernel_ring.c: an lttng-modules ring. A mapped one is written out in place, one packet at a time,
 * as the module lends no more and does not tell whether its writers overwrite. A spliced one gives
 * its pages away for good, so they are copied to a buffer from which a failed write can be made
 * again. */

struct nd_kernel_slot;

/* Takes `fd` and `slot`, on failure too. */
int nd_kernel_ring_new(struct nd_ring **ring, int fd, struct nd_kernel_slot *slot, bool spliced,
		       struct nd_error *err);

/* kernel_metadata.c: the metadata of a kernel trace. The module keeps the text, and gives it out in
 * packets. */

/* Takes `fd` and `slot`, on failure too. */
int nd_kernel_metadata_new(struct nd_metadata_feed **feed, int fd, struct nd_kernel_slot *slot,
			   struct nd_error *err);

/* mapping.c: a kernel stream's descriptor, and the mapping of its ring where the channel has one.
 */

#define ND_KERNEL_HOLDS_NONE UINT32_MAX

/* The keeper holds the stream's descriptor with it. */
struct nd_kernel_slot {
	unsigned cpu;

	/* The module does not say whether a packet is held, and a wrong guess disables the channel.
	 * This changes just before each get and put, as a kill waits for a system call to end. */
	volatile uint32_t hold;
};

struct nd_kernel_mapping {
	struct nd_kernel_slot *slot;
	int fd;
	unsigned long packet_size;
	uint8_t *bytes; /* NULL for a channel that is spliced */
	unsigned long size;
};

/* Takes `fd` and `slot`. Deinit after a failure too. */
int nd_kernel_mapping_init(struct nd_kernel_mapping *mapping, int fd, struct nd_kernel_slot *slot,
			   bool spliced, struct nd_error *err);
void nd_kernel_mapping_deinit(struct nd_kernel_mapping *mapping);

/* `what` completes "asking the kernel to". */
int nd_kernel_ask(const struct nd_kernel_mapping *mapping, unsigned long request, void *argument,
		  const char *what, struct nd_error *err);

/* As ioctl, for the requests that hold a packet and give it back. */
int nd_kernel_get(const struct nd_kernel_mapping *mapping, unsigned long request,
		  const void *argument);
int nd_kernel_put(const struct nd_kernel_mapping *mapping, unsigned long request);

/* The packet that is held. `data` is only set if there is a mapping. */
int nd_kernel_held_packet(const struct nd_kernel_mapping *mapping, const uint8_t **data,
			  size_t *size, struct nd_error *err);
