/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells a folder that is being written from one that its writer has abandoned. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

#include <fts.h>

/* Sets `live` and `listed`. `entry` is the folder's, from before its children were listed. */
void nd_folder_look_for_writers(struct nd_report_folder *folder, const FTSENT *entry,
				const FTSENT *children);

/* Whether it has been moved, or has gained or lost files, since it was listed. */
bool nd_folder_has_changed(const struct nd_report_folder *folder);

/* The same, but gives a writer that may be between two files a moment to show itself. */
bool nd_folder_changes_soon(const struct nd_report_folder *folder);
