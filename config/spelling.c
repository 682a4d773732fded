/* SPDX-License-Identifier: GPL-2.0-only */
#include "config/spelling.h"

#include <ctype.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum {
	MAX_WORD = 32
};

static bool same(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* An edit adds, drops or changes a letter, or swaps two neighbours. */
static unsigned count_edits(const char *a, const char *b)
{
	unsigned edits[MAX_WORD + 1][MAX_WORD + 1];
	size_t a_length = strlen(a), b_length = strlen(b);

	if (a_length > MAX_WORD || b_length > MAX_WORD)
		return UINT_MAX;
	for (unsigned i = 0; i <= MAX_WORD; i++)
		edits[i][0] = edits[0][i] = i;
	for (size_t i = 1; i <= a_length; i++) {
		for (size_t j = 1; j <= b_length; j++) {
			unsigned best = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;

			best = MIN(best, edits[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
				best = MIN(best, edits[i - 2][j - 2] + 1);
			edits[i][j] = best;
		}
	}
	return edits[a_length][b_length];
}

void nd_spelling_offer(struct nd_spelling *spelling, const char *word)
{
	unsigned edits = count_edits(spelling->typed, word);
	size_t used = strlen(spelling->offered);

	snprintf(spelling->offered + used, sizeof(spelling->offered) - used, "%s%s",
		 used ? ", " : "", word);
	if (edits <= strlen(word) / 2 && (!spelling->nearest || edits < spelling->edits)) {
		spelling->nearest = word;
		spelling->edits = edits;
	}
}
