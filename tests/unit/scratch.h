/* SPDX-License-Identifier: GPL-2.0-only */
/* A temporary folder that is the working directory for one test. Paths may be relative to it. */
#pragma once

#include "common/macros.h"
#include "tests/unit/unit.h"

#define scratch_test(function) \
	cmocka_unit_test_setup_teardown(function, scratch_enter, scratch_leave)

int scratch_enter(void **state);
int scratch_enter_in_memory(void **state); /* for a test that makes thousands of files */
int scratch_leave(void **state);

/* Absolute, without symbolic links. */
const char *scratch_root(void);

/* The text lasts until the test ends. */
char *scratch_format(const char *format, ...) ND_PRINTF(1, 2);

/* These make missing parent folders. */
void scratch_folder(const char *path);
void scratch_write(const char *path, const char *text);
void scratch_link(const char *path, const char *target); /* both relative to the scratch folder */

/* With all that it holds. Returns 0 or -1. */
int scratch_remove(const char *path);
