/* SPDX-License-Identifier: GPL-2.0-only */
/* A first look at a folder, which changes nothing: whose it is, and whether it is being written. */
#pragma once

#include "consumerd/tools/recover/recovery.h"
#include "consumerd/tools/recover/survey/model.h"

/* Adds the folder to the site if it is one of an LTTng trace. */
void nd_survey_folder(struct nd_recovery *recovery, struct nd_trace_set *set, const char *path);

/* ring_search.c: finds --shm-path rings, and gives each trace that has some a last chunk to join
 * them to: a new folder, if the crash left none. */

/* Looks where the command line says, or else where the marks do. */
void nd_search_rings(struct nd_recovery *recovery, struct nd_trace_set *set);
