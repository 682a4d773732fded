/* SPDX-License-Identifier: GPL-2.0-only */
/* The metadata of a kernel trace. The module keeps the text, and gives it out in packets. */
#pragma once

#include "consumerd/sources/lttng/stream/metadata_stream.h"

/* Takes `fd`, on failure too. */
int nd_kernel_metadata_new(struct nd_metadata_feed **feed, int fd, struct nd_error *err);
