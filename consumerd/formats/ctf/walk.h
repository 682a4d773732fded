/* SPDX-License-Identifier: GPL-2.0-only */
/* Goes through a stream file's packets as readers do, each beginning where the last one ends: by
 * its index as far as that agrees with the file, and by the packets' own headers after that. */
#pragma once

#include "common/error.h"
#include "consumerd/formats/ctf/layout.h"

#include <stdio.h>

/* Fill in the first three. It owns no file. */
struct nd_ctf_walk {
	const struct nd_ctf_layout *layout;
	int data;
	uint64_t size;

	FILE *index;
	const char *index_fault; /* why it was given up: "ends early", "does not match it" */
	unsigned checks;
	struct nd_ctf_packet previous;
};

/* Before the first packet. Without this, only headers are read. */
void nd_ctf_walk_use_index(struct nd_ctf_walk *walk, FILE *index, uint64_t index_size);

/* Returns 1, or 0 at the end of the file. Fails with -ENODATA for a packet that is cut short, and
 * -EBADMSG where there is none. Packets without numbers of their own are counted from 0. */
int nd_ctf_walk_next(struct nd_ctf_walk *walk, struct nd_ctf_packet *packet, struct nd_error *err);

/* Whether the file's first packet names another trace than this one. */
bool nd_ctf_walk_is_foreign(const struct nd_ctf_walk *walk, const uint8_t uuid[ND_UUID_SIZE]);
