/* SPDX-License-Identifier: GPL-2.0-only */
/* The pieces of JSON that the jsonl and chrome formats share. */
#pragma once

#include "consumerd/tools/cat/format.h"

void nd_put_json_string(struct nd_cat_output *out, const char *text);

/* An event's context and fields, or what a gap lost, as members of an object that is open. */
void nd_put_json_details(struct nd_cat_output *out, const struct nd_event *event);
