/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds --shm-path rings, and gives each trace that has some a last chunk to join them to: a new
 * folder, if the crash left none. */
#pragma once

#include "consumerd/tools/recover/recovery.h"
#include "consumerd/tools/recover/survey/model.h"

/* Looks where the command line says, or else where the marks do. */
void nd_search_rings(struct nd_recovery *recovery, struct nd_trace_set *set);
