/* SPDX-License-Identifier: GPL-2.0-only */
/* A node's reserve: memory in which packets wait for a slow sink, so that their rings are free. It
 * gives out chains of pages, and keeps any one stream from having them all.
 *
 * Threads: its drain thread alone. */
#pragma once

#include "config/reserve.h"
#include "consumerd/engine/reserve/reserve_file.h"

#include <string.h>

/* All zero is a reserve without room. */
struct nd_reserve {
	uint64_t size, used, peak;
	_Atomic uint64_t allowed; /* `size`, or less while memory is short; any thread may look */
	struct nd_reserve_file file;

	/* Optional. Drops packets that wait for a sink while nd_reserve_is_overdrawn. Returns true
	 * if others wait, which it could drop later. */
	bool (*shed)(struct nd_reserve *reserve);
};

/* A configured reserve is claimed now. The default one costs nothing until it is used, and then
 * keeps to its allowance. Deinit after a failure too. */
int nd_reserve_init(struct nd_reserve *reserve, const struct nd_plan_drain *place,
		    size_t drain_count, struct nd_loop *loop, struct nd_error *err);
void nd_reserve_deinit(struct nd_reserve *reserve);

/* `account` counts the bytes that the caller holds. Gives ND_NO_CHAIN if the caller would exceed
 * its share, which shrinks as the reserve fills so that some is always left for others. */
nd_chain nd_reserve_take(struct nd_reserve *reserve, size_t size, uint64_t *account);

/* The same, but contiguous. An empty reserve goes past its allowance for that, as the caller has no
 * other place for a packet and would wait for ever. */
nd_chain nd_reserve_take_run(struct nd_reserve *reserve, size_t size, uint64_t *account);

void nd_reserve_give_back(struct nd_reserve *reserve, nd_chain chain, uint64_t *account);

/* True if it must give back more, or a program that has grown is about to be killed. */
bool nd_reserve_is_overdrawn(const struct nd_reserve *reserve);

void nd_reserve_fill(struct nd_reserve *reserve, nd_chain chain, const uint8_t *bytes, size_t size,
		     typeof(memcpy) *copy);

/* The contiguous bytes at `offset` in a chain. Sets `size` to their number. */
uint8_t *nd_reserve_run(const struct nd_reserve *reserve, nd_chain chain, size_t offset,
			size_t *size);
