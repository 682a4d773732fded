/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes a remote folder hold staged files, and proves that it does. */
#pragma once

#include "consumerd/archive/rclone.h"
#include "consumerd/archive/staging.h"

#define ND_PARTIAL_UPLOADS "*.????????.partial"

/* Fails with -EEXIST, and leaves it be, if the remote has other data under one of the names. With
 * `sweeps`, it deletes ND_PARTIAL_UPLOADS there. */
int nd_transfer(const struct nd_rclone *rclone, const struct nd_staging *staging,
		const char *remote, bool sweeps, struct nd_error *err);
