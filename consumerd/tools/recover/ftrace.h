/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/tools/recover/names.h"
#include "consumerd/tools/recover/recovery.h"

/* Picks out the folders of numadrain's ftrace recordings, and finishes those that need it. */
void nd_recover_ftrace(struct nd_recovery *recovery, const nd_names *paths);
