/* SPDX-License-Identifier: GPL-2.0-only */
/* A kernel stream's descriptor, and the mapping of its ring where the channel has one. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>

struct nd_kernel_mapping {
	int fd;
	unsigned long packet_size;
	uint8_t *bytes; /* NULL for a channel that is spliced */
	unsigned long size;
};

/* Takes `fd`. Deinit after a failure too. */
int nd_kernel_mapping_init(struct nd_kernel_mapping *mapping, int fd, bool spliced,
			   struct nd_error *err);
void nd_kernel_mapping_deinit(struct nd_kernel_mapping *mapping);

/* `what` completes "asking the kernel to". */
int nd_kernel_ask(const struct nd_kernel_mapping *mapping, unsigned long request, void *argument,
		  const char *what, struct nd_error *err);

/* The packet that is held. `data` is only set if there is a mapping. */
int nd_kernel_held_packet(const struct nd_kernel_mapping *mapping, const uint8_t **data,
			  size_t *size, struct nd_error *err);
