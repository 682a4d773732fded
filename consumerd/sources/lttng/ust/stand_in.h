/* SPDX-License-Identifier: GPL-2.0-only */
/* The library's handles for rings that an earlier engine made.
 *
 * liblttng-ust-ctl's only way into a ring is to create it. But a handle holds nothing of a ring
 * except its mapping and its descriptors. So the library creates a *stand-in* channel of the same
 * shape, and each real ring is then mapped over its stand-in. All CPUs' stand-ins share one file,
 * so they take the memory of one ring, but up to 2.14 the library spends as long on them as on a
 * new channel. Before a hand-over they are therefore made in advance.
 *
 * Threads: any but a drain's. */
#pragma once

#include "consumerd/sources/lttng/wire/protocol.h"

#include <urcu/list.h>

struct lttng_ust_ctl_consumer_channel;

/* All that the library knows of a channel. It has no padding. */
struct nd_ust_shape {
	uint64_t packet_size, packet_count, read_period;
	int64_t blocking_timeout_us;
	uint32_t stream_class;
	uint16_t overwrite, per_channel;
	uint8_t trace_uuid[ND_UUID_SIZE];
};

struct nd_ust_shape nd_ust_shape_of(const struct nd_channel_settings *settings);

unsigned nd_ust_ring_count(bool per_channel);

/* Has the library make a channel in these empty files, one for each ring. */
int nd_ust_create_channel(struct lttng_ust_ctl_consumer_channel **channel,
			  const struct nd_ust_shape *shape, bool on_demand, const int *fds,
			  struct nd_error *err);

/* Gives a stand-in, and its descriptors by CPU in memory from malloc. */
int nd_ust_stand_in_take(struct lttng_ust_ctl_consumer_channel **channel,
			 const struct nd_ust_shape *shape, int **fds, struct nd_error *err);

/* Puts a pipe's read end, and a new write end, in the place of the library's own. */
int nd_ust_replace_pipe(int pipe, int read_end, int write_end, struct nd_error *err);

/* A channel that this process has, from `add` to `remove`. That accepts all zero. */
struct nd_ust_shape_entry {
	struct cds_list_head link;
	struct nd_ust_shape shape;
};

void nd_ust_shapes_add(struct nd_ust_shape_entry *entry);
void nd_ust_shapes_remove(struct nd_ust_shape_entry *entry);

/* For a hand-over: the old engine sends its channels' shapes, and the new one makes a stand-in for
 * each. It drops those that turn out not to be needed. */
int nd_ust_shapes_send(int socket, struct nd_error *err);
int nd_ust_stand_ins_prepare(int socket, struct nd_error *err);
void nd_ust_stand_ins_drop(void);
