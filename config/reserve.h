/* SPDX-License-Identifier: GPL-2.0-only */
/* The reserve's defaults, by which `report` sizes its advice too. */
#pragma once

#include "common/units.h"

/* The first is for a reserve that is used only while a sink stalls. The second is for one that
 * every packet goes through, for relaying, collecting or history, and that so stays filled. */
#define ND_RESERVE_DEFAULT_SIZE ND_GIB
#define ND_RESERVE_DEFAULT_SIZE_FOR_ALL (256 * ND_MIB)

enum {
	/* One user of a reserve, such as a stream, may hold this many times what remains free. */
	ND_RESERVE_SHARE_OF_FREE = 8,
};
