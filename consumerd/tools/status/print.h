/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdio.h>

/* A sample with its rates, for people: what is wrong, then tables. Puts the sample's streams in
 * order of concern, and shows the first `stream_rows`. The caller frees the text; NULL if memory
 * runs out. */
char *nd_status_tables(json_object *sample, size_t stream_rows);

/* summary.c */

/* The sentences above the tables: what is wrong, and how links, archive and flight recorder fare.
 */
void nd_status_print_summary(FILE *out, json_object *sample);

/* What the table of losses leaves out, or that nothing is lost. */
void nd_status_print_verdict(FILE *out, json_object *sample, bool has_losses);

/* columns.c */

/* Copies `text`, whose every line ends with a newline, to `out`. Neighbouring lines that hold tabs
 * form a table. Cells that end with a tab are ASCII, and are aligned to the right; the rest of each
 * line is aligned to the left. */
void nd_columns_align(const char *text, FILE *out);
