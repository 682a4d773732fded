/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/macros.h"
#include "consumerd/tools/status/print.h"

#include <stdbool.h>
#include <string.h>

enum {
	MAX_COLUMNS = 16
};

static int cell_size(const char *cell)
{
	return (int)strcspn(cell, "\t\n");
}

static bool ends_with_tab(const char *cell)
{
	return cell[cell_size(cell)] == '\t';
}

static const char *next_line(const char *text)
{
	return strchr(text, '\n') + 1;
}

static void widen(int widths[MAX_COLUMNS], const char *cell)
{
	for (int i = 0; i < MAX_COLUMNS && ends_with_tab(cell); i++, cell += cell_size(cell) + 1)
		widths[i] = MAX(widths[i], cell_size(cell));
}

static void print_line(const int widths[MAX_COLUMNS], const char *cell, FILE *out)
{
	int gap = 0;

	for (int i = 0; i < MAX_COLUMNS && ends_with_tab(cell); i++, cell += cell_size(cell) + 1) {
		fprintf(out, "%*.*s", gap + widths[i], cell_size(cell), cell);
		gap = 2;
	}
	fprintf(out, "%*s%.*s", *cell == '\n' ? 0 : gap, "", (int)(next_line(cell) - cell), cell);
}

void nd_columns_align(const char *text, FILE *out)
{
	while (*text) {
		int widths[MAX_COLUMNS] = {0};
		const char *end = text;

		for (; ends_with_tab(end); end = next_line(end))
			widen(widths, end);
		do {
			print_line(widths, text, out);
			text = next_line(text);
		} while (text < end);
	}
}
