/* SPDX-License-Identifier: GPL-2.0-only */
/* Errors that tell a story. A function that can fail returns a negative errno and describes the
 * failure in the caller's nd_error. Each layer above adds what it knows, and whoever handles the
 * error logs it, once. */
#pragma once

#include "common/macros.h"

struct nd_error {
	int code; /* negative errno */
	char text[1024];
};

/* Starts a story that ends with the system's words for `code`. Returns `code`. */
int nd_fail(struct nd_error *err, int code, const char *format, ...) ND_PRINTF(3, 4);

/* Starts a story whose cause the message itself gives. Returns `code`. */
int nd_reject(struct nd_error *err, int code, const char *format, ...) ND_PRINTF(3, 4);

/* Puts "context: " in front of the story. Returns its code. */
int nd_wrap(struct nd_error *err, const char *format, ...) ND_PRINTF(2, 3);
