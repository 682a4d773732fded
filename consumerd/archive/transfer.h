/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes a remote folder hold staged files, and proves that it does. */
#pragma once

#include "consumerd/archive/rclone.h"
#include "consumerd/archive/staging.h"

/* Fails with -EEXIST, and leaves it be, if the remote has other data under one of the names. */
int nd_transfer(const struct nd_rclone *rclone, const struct nd_staging *staging,
		const char *remote, struct nd_error *err);
