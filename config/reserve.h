/* SPDX-License-Identifier: GPL-2.0-only */
/* The reserve's defaults, by which `report` sizes its advice too. */
#pragma once

#include "common/units.h"

/* Only a stall may take the first. Relaying, collecting and history would keep it filled. */
#define ND_RESERVE_DEFAULT_SIZE ND_GIB
#define ND_RESERVE_DEFAULT_SIZE_FOR_ALL (256 * ND_MIB)

enum {
	ND_RESERVE_SHARE_OF_FREE = 8, /* a taker may have this many times what it leaves */
};
