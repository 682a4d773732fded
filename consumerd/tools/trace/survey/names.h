/* SPDX-License-Identifier: GPL-2.0-only */
/* Derives channel names from file names, the only place where a trace records them. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

/* If `name` is ".CHANNEL_CPU.journal", or that stream's mark or ending, fills in the file, which
 * has only its folder so far. */
bool nd_name_sidecar(struct nd_report_file *file, const char *name);

/* The path of the stream's dot-file with that suffix, from malloc. */
char *nd_sidecar_path(const struct nd_report_file *file, const char *suffix);

/* Sets the channel of one folder's stream files, and reorders them. */
void nd_name_channels(struct nd_report_file *files, size_t count);
