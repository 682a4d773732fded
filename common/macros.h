/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <stddef.h>
#include <sys/param.h> /* MIN, MAX */

#define ND_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define ND_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define ND_CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define ND_ROUND_UP(value, step) (((value) + (step)-1) / (step) * (step))

/* Of one of liburcu's lists; NULL if it is empty. */
#define ND_FIRST(list, type, member) \
	((list)->next == (list) ? NULL : ND_CONTAINER_OF((list)->next, type, member))
