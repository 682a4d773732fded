/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides which of the operations in wrap_*.c fail.
 *
 * Threads: any may ask. The test's own arms and disarms, while no other is in an operation. */
#pragma once

#include <stdbool.h>

enum family {
	FAMILY_MEMORY = 1 << 0,
	FAMILY_WRITE = 1 << 1,
	FAMILY_OTHER = 1 << 2,
	FAMILY_ALL = FAMILY_MEMORY | FAMILY_WRITE | FAMILY_OTHER,
};

struct fault {
	unsigned families; /* of the operations that count, and can fail */
	unsigned number;   /* of the first to fail, from 1; 0 for none */
	bool lasting;	   /* all later ones fail too */
	bool short_write;  /* the first ends short instead */
	int disk_error;
};

enum verdict {
	VERDICT_SUCCEED,
	VERDICT_FAIL,
	VERDICT_END_SHORT,
};

enum {
	DISK_ERROR = 0 /* as `error`: the fault's own */
};

/* Forgets the last fault. */
void injector_reset(void);

void injector_arm(const struct fault *fault);
void injector_disarm(void);

/* Sets errno with VERDICT_FAIL. */
enum verdict injector_judge(const char *operation, enum family family, int error);

/* The first operation that was failed since the reset, or NULL. */
const char *injector_victim(void);
