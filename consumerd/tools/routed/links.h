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
	ND_REACH_NEARBY, /* one mount, where the trace may be getting renamed */
	ND_REACH_MOUNT,	 /* one mount, where other folders come and go */
	ND_REACH_ALL,
};

/* Sees what it can under `place`, and fails if it may have missed a link. */
int nd_links_search(struct nd_links *links, const char *place, enum nd_reach reach,
		    struct nd_error *err);

/* The same with ND_REACH_NEARBY, for an open folder that may have no reachable path. */
int nd_links_search_folder(struct nd_links *links, int folder, const char *label,
			   struct nd_error *err);

bool nd_links_lead_to(const struct nd_links *links, const char *routed_folder);

void nd_links_deinit(struct nd_links *links);
