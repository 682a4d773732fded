/* SPDX-License-Identifier: GPL-2.0-only */
/* Access to tracefs, with errors that explain a failure. */
#pragma once

#include "common/cleanup.h"
#include "common/error.h"

#include <tracefs.h>

/* Mounts it if need be, and fails unless this process may make instances in it. */
int nd_tracefs_reach(struct nd_error *err);

/* `instance` is NULL for the top. The text is the caller's to free; "" for an empty file. */
char *nd_tracefs_read(struct tracefs_instance *instance, const char *file, struct nd_error *err);
int nd_tracefs_write(struct tracefs_instance *instance, const char *file, const char *text,
		     struct nd_error *err);

/* Returns a descriptor. */
int nd_tracefs_open(struct tracefs_instance *instance, const char *file, int flags,
		    struct nd_error *err);

static inline void nd_tracefs_list_freep(char ***list)
{
	tracefs_list_free(*list);
}
