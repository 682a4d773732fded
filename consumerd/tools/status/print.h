/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <json-c/json.h>

/* A sample with its rates, for people: what is wrong, then tables. Puts the sample's streams in
 * order of concern, and shows the first `stream_rows`. The caller frees the text; NULL if memory
 * runs out. */
char *nd_status_tables(json_object *sample, size_t stream_rows);
