/* SPDX-License-Identifier: GPL-2.0-only */
/* Scope-bound resources, so that error paths are early returns. */
#pragma once

#include <stdlib.h>
#include <unistd.h>

#define ND_CLEANUP(function) __attribute__((cleanup(function)))

/* Safe to repeat: leaves -1 behind. */
static inline void nd_closep(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* `pointer` is the address of any pointer from malloc. */
static inline void nd_freep(void *pointer)
{
	free(*(void **)pointer);
}

static inline int nd_take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#define ND_TAKE(pointer)                                \
	({                                              \
		__typeof__(pointer) taken_ = (pointer); \
		(pointer) = NULL;                       \
		taken_;                                 \
	})
