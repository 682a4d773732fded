/* SPDX-License-Identifier: GPL-2.0-only */
/* What all the files of one trace folder have in common. It never changes. */
#pragma once

#include "common/identity.h"

#include <stdint.h>

enum {
	ND_TRACE_FILE_MODE = 0660,
	ND_TRACE_FOLDER_MODE = 0770,
};

struct nd_file_home {
	int directory; /* never turned into a path to open: LTTng renames it while we write */
	char *label;   /* its path when the chunk was created, for messages */
	dev_t device;
	char *mount_point;
	struct nd_identity owner;
	uint64_t chunk;
	char route[128]; /* its routed files' folder, below DISK/<uid> */
};
