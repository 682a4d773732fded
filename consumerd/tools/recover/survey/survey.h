/* SPDX-License-Identifier: GPL-2.0-only */
/* The read-only first pass: which trace a folder belongs to, and whether it is being written. */
#pragma once

#include "consumerd/tools/recover/recovery.h"
#include "consumerd/tools/recover/survey/model.h"

/* Adds the folder to `set` if it belongs to an LTTng trace. */
void nd_survey_folder(struct nd_recovery *recovery, struct nd_trace_set *set, const char *path);

/* ring_search.c: finds --shm-path rings, and gives each trace that has some a last chunk to join
 * them to: a new folder, if the crash left none. */

/* Looks where the command line says, or else where the marks do. */
void nd_search_rings(struct nd_recovery *recovery, struct nd_trace_set *set);
