/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <stdio.h>

/* Copies `text`, whose every line ends with a newline, to `out`. Neighbouring lines that hold tabs
 * form a table. Cells that end with a tab are ASCII, and are aligned to the right; the rest of each
 * line is aligned to the left. */
void nd_columns_align(const char *text, FILE *out);
