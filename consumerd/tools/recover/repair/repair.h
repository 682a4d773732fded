/* SPDX-License-Identifier: GPL-2.0-only */
/* Repairs one folder: its metadata, then each stream that shows evidence of a crash. */
#pragma once

#include "consumerd/tools/recover/repair/repair_ctx.h"

/* The context is a struct nd_repair_ctx with `recovery`, `judge` and `folder` set. Repair a trace's
 * last chunk after its other folders. */
nd_folder_action nd_repair_folder;
