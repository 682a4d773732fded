/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/tools/recover/names.h"
#include "consumerd/tools/recover/recovery.h"

/* Picks out the folders of LTTng's traces, whichever consumer or collector wrote them. */
void nd_recover_lttng(struct nd_recovery *recovery, const nd_names *paths);
