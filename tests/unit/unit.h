/* SPDX-License-Identifier: GPL-2.0-only */
/* cmocka, with the headers it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define assert_contains(text, part)                                             \
	do {                                                                    \
		if (!strstr(text, part))                                        \
			fail_msg("\"%s\" does not contain \"%s\"", text, part); \
	} while (0)

#ifndef assert_uint_in_range /* before cmocka 2 */
#define assert_uint_in_range assert_in_range
#endif
