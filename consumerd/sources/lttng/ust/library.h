/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls of liblttng-ust-ctl that not every series has. Only this file's source asks which one
 * the build is for. */
#pragma once

#include "common/error.h"
#include "consumerd/formats/ust/layout.h"

struct lttng_ust_ctl_consumer_channel_attr;
struct lttng_ust_ctl_consumer_stream;

enum {
	ND_UST_OUR_OWNER_ID = 1 /* with which our flushes sign a packet */
};

/* Fails if the library that was loaded is not the build's. 2.14 to 2.16 share one soname. */
int nd_ust_library_check(struct nd_error *err);

/* Of the rings that it makes. */
const struct nd_ust_version *nd_ust_library_ring_version(void);

void nd_ust_library_complete(struct lttng_ust_ctl_consumer_channel_attr *attributes,
			     bool on_demand);

/* The rest are for rings with owners, while no packet is swapped out. */

/* Finishes the packets from `from` to `to` that have no owner, or one of the dead. */
void nd_ust_library_fix_up(struct lttng_ust_ctl_consumer_stream *stream, uint64_t from, uint64_t to,
			   uint32_t *dead, size_t count);

/* Frees a consumed packet's memory. False if it had none, or writers have its slot again. */
bool nd_ust_library_reclaim(struct lttng_ust_ctl_consumer_stream *stream, uint64_t position);

/* On the trace's clock: `age` nanoseconds before now, or 0. */
uint64_t nd_ust_library_time_ago(struct lttng_ust_ctl_consumer_stream *stream, uint64_t age);
