/* SPDX-License-Identifier: GPL-2.0-only */
/* Errors with a chain of causes. A function that can fail returns a negative errno and describes
 * the failure in the caller's nd_error. Each layer above adds what it knows, and whoever handles
 * the error logs it, once. */
#pragma once

#include "common/macros.h"

struct nd_error {
	int code; /* negative errno */
	char text[1024];
};

/* Sets the message, followed by strerror's text for `code`. Returns `code`. */
int nd_fail(struct nd_error *err, int code, const char *format, ...) ND_PRINTF(3, 4);

/* Sets the message alone, for one that gives the cause itself. Returns `code`. */
int nd_reject(struct nd_error *err, int code, const char *format, ...) ND_PRINTF(3, 4);

/* Puts "context: " in front of the message. Returns the error's code. */
int nd_wrap(struct nd_error *err, const char *format, ...) ND_PRINTF(2, 3);
