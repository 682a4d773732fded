/* SPDX-License-Identifier: GPL-2.0-only */
/* Names for kernel addresses. The text is parsed at the first look-up, which most runs never make.
 */
#pragma once

#include "common/list.h"

#include <stdbool.h>
#include <stdint.h>

struct nd_address {
	uint64_t value;
	const char *name;
};

struct nd_addresses {
	char *text;   /* from malloc; may be NULL */
	bool of_code; /* it is kallsyms, where a name lasts until the next; else printk_formats */
	bool parsed;
	ND_LIST(struct nd_address) sorted;
};

/* NULL if it has no name. */
const char *nd_addresses_find(struct nd_addresses *addresses, uint64_t value);

const struct nd_address *nd_addresses_find_entry(struct nd_addresses *addresses, uint64_t value);

void nd_addresses_deinit(struct nd_addresses *addresses);
