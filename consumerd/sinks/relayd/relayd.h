/* SPDX-License-Identifier: GPL-2.0-only */
/* Sends to lttng-relayd. docs/relayd.md says how the parts fit together. */
#pragma once

#include "consumerd/engine/remote.h"

nd_remote_opener nd_relayd_open;
