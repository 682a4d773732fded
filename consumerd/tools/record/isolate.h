/* SPDX-License-Identifier: GPL-2.0-only */
/* Root's session daemon ignores LTTNG_HOME: it always lives in /run/lttng, where members of the
 * tracing group look first too. For them and for root, a second daemon needs a mount namespace. */
#pragma once

#include "consumerd/tools/record/home.h"

/* Moves this process to a mount namespace where LTTng's files are private, and all others are as
 * before. Fails with -EPERM, having mounted nothing, where namespaces are denied. */
int nd_isolate(const struct nd_home *home, struct nd_error *err);
