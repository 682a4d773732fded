/* SPDX-License-Identifier: GPL-2.0-only */
/* What we call our things in tracefs, and removing those of processes that have died. */
#pragma once

#include "common/error.h"

/* Process numbers repeat between containers. */
#define ND_INSTANCE_NAME_FORMAT "numadrain-%d-%08x"

/* A trigger's instances add a dot and more to the name of the recording's, and last no longer. So
 * do their synthetic events, with "_" for "-" and ".". */

/* The instance of task events has the recording's name after this, so that "numadrain-*" finds the
 * recording. */
#define ND_NAMER_PREFIX "tasks-of-"

/* Returns the lock, which keeps others from reclaiming an instance that has just been made. */
int nd_ftrace_lock_and_reclaim(struct nd_error *err);
