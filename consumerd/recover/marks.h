/* SPDX-License-Identifier: GPL-2.0-only */
/* The marks that streams leave when they are never closed (formats/sidecar/mark.h). */
#pragma once

#include "common/tree.h"
#include "consumerd/recover/model.h"

/* Does nothing unless the entry is a mark. */
int nd_mark_read(struct nd_crashed_folder *folder, const struct nd_tree_entry *entry,
		 struct nd_error *err);

int nd_marks_remove(const struct nd_crashed_folder *folder, int fd, struct nd_error *err);
