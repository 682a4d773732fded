/* SPDX-License-Identifier: GPL-2.0-only */
/* Repairs one folder: its metadata, then each stream that shows evidence of a crash. */
#pragma once

#include "consumerd/tools/recover/repair/repair_ctx.h"

/* Fill in `recovery`, `decoder` and `folder`. A trace's last chunk must come after its other
 * folders. */
nd_folder_action nd_repair_folder;
