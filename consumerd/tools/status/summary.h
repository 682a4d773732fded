/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdio.h>

/* The sentences above the tables: what is wrong, and how links, archive and flight recorder fare.
 */
void nd_status_print_summary(FILE *out, json_object *sample);

/* What the table of losses leaves out, or that nothing is lost. */
void nd_status_print_verdict(FILE *out, json_object *sample, bool has_losses);
