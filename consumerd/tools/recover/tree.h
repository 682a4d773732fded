/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/tools/recover/recovery.h"

/* Recovers every trace at or under DIR. The counts in `recovery` tell how it went. */
void nd_recover_tree(struct nd_recovery *recovery);
