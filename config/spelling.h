/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the word that a misspelt one was meant to be. */
#pragma once

/* Set `typed`, offer every valid word, then read `nearest`. */
struct nd_spelling {
	const char *typed;
	const char *nearest; /* NULL while nothing is near enough */
	unsigned edits;
	char offered[256]; /* "a, b, c" */
};

void nd_spelling_offer(struct nd_spelling *spelling, const char *word);
