/* SPDX-License-Identifier: GPL-2.0-only */
/* Growing arrays. Running out of memory ends the process, so the daemon does not use them. */
#pragma once

#include <stdlib.h>

#define ND_LIST(type)         \
	struct {              \
		type *items;  \
		size_t count; \
	}

/* By type, as clang-tidy reports sizeof on a pointer expression as a mistake. */
#define ND_ITEM_SIZE(list) sizeof(__typeof__(*(list)->items))

/* Adds a zeroed item and gives its address, which holds until the next addition. */
#define nd_list_add(list)                                                                       \
	({                                                                                      \
		(list)->items = nd_list_grow((list)->items, (list)->count, ND_ITEM_SIZE(list)); \
		&(list)->items[(list)->count++];                                                \
	})

/* As in `for (ND_EACH(item, &list))`, where `item` points to each in turn. */
#define ND_EACH(item, list)                               \
	__typeof__(*(list)->items) *item = (list)->items; \
	item &&item < (list)->items + (list)->count;      \
	item++

#define nd_list_sort(list, compare)                                                       \
	do {                                                                              \
		if ((list)->count > 1)                                                    \
			qsort((list)->items, (list)->count, ND_ITEM_SIZE(list), compare); \
	} while (0)

#define ND_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

void *nd_list_grow(void *items, size_t count, size_t item_size);

/* Returns `memory`, or ends the process if it is NULL. */
void *nd_allocated(void *memory) __attribute__((returns_nonnull));

/* A list of strings that are kept elsewhere. */
typedef ND_LIST(const char *) nd_words;

/* A list that owns its strings. */
typedef ND_LIST(char *) nd_names;

/* These three return the list's copy. The first gives NULL if there is none. */
const char *nd_names_find(const nd_names *names, const char *name);
const char *nd_names_add(nd_names *names, const char *name);
const char *nd_names_add_once(nd_names *names, const char *name);
void nd_names_deinit(nd_names *names);
