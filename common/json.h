/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <json.h>

/* For ND_CLEANUP. */
static inline void nd_json_putp(json_object **object)
{
	json_object_put(*object);
}
