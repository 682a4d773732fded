/* SPDX-License-Identifier: GPL-2.0-only */
/* The disks that the engine sees: small, fast, and with direct I/O, wherever the files really are.
 */
#pragma once

#include <stdbool.h>

/* While stalled, no file can be opened. */
void disk_stall(bool stalled);

/* Files below `folder`, an absolute path, can then be neither written nor cut. NULL mends it. */
void disk_break(const char *folder);

/* Whether a file could not be cut, for any reason, since the last call. */
bool disk_refused_a_cut(void);
