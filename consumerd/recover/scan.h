/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the whole packets of a stream file, on both sides of any hole. */
#pragma once

#include "consumerd/recover/workshop.h"

/* Returns 1 and the first header in the file, or 0 if there is none. */
int nd_scan_first_header(int fd, struct nd_packet_header *header, struct nd_error *err);

/* Fills in the file's size and both its lists. Fails for a file that must be left as it is. */
int nd_scan_file(const struct nd_workshop *workshop, struct nd_worked_file *file, int fd,
		 struct nd_error *err);
