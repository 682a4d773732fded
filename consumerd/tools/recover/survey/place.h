/* SPDX-License-Identifier: GPL-2.0-only */
/* What a folder's path says about it, going by LTTng's directory layout. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct nd_place {
	size_t usual_length; /* of the "/ust/uid/0/64-bit" or the like that ends it; may be 0 */
	bool archived, snapshot;
	uint64_t chunk; /* an archive's number */
};

struct nd_place nd_place_of(int folder);
