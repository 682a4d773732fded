/* SPDX-License-Identifier: GPL-2.0-only */
/* Searches folders for links to routed files, and remembers what it has seen: a place is searched
 * once, however many traces came from it. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

/* All zero is empty. */
struct nd_links {
	void *linked;	/* the names of routed folders, as a tsearch tree */
	void *searched; /* the places, likewise */
};

enum nd_reach {
	ND_REACH_NEARBY, /* one file system, and a bounded number of names */
	ND_REACH_ALL,
};

/* Sees what it can under `place`, and fails if it may have missed a link. */
int nd_links_search(struct nd_links *links, const char *place, enum nd_reach reach,
		    struct nd_error *err);

bool nd_links_lead_to(const struct nd_links *links, const char *routed_folder);

void nd_links_deinit(struct nd_links *links);
