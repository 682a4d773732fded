/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/recover/workshop.h"

/* Makes the folder's metadata whole, with the text of its rings or of another chunk if that goes
 * further. Then gives it to the decoder, and sets the workshop's `header_size`. */
int nd_repair_metadata(struct nd_workshop *workshop, struct nd_error *err);
