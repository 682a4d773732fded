/* SPDX-License-Identifier: GPL-2.0-only */
/* The streams of lttng-modules. */
#pragma once

#include "consumerd/sources/lttng/stream/metadata_stream.h"
#include "consumerd/sources/lttng/stream/ring.h"

/* kernel_ring.c: an lttng-modules ring. A mapped one is written out in place, one packet at a time,
 * as the module lends no more and does not tell whether its writers overwrite. A spliced one gives
 * its pages away for good, so they are copied to a buffer from which a failed write can be made
 * again. */

/* Takes `fd`, on failure too. */
int nd_kernel_ring_new(struct nd_ring **ring, int fd, bool spliced, struct nd_error *err);

/* kernel_metadata.c: the metadata of a kernel trace. The module keeps the text, and gives it out in
 * packets. */

/* Takes `fd`, on failure too. */
int nd_kernel_metadata_new(struct nd_metadata_feed **feed, int fd, struct nd_error *err);
