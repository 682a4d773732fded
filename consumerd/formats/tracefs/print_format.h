/* SPDX-License-Identifier: GPL-2.0-only */
/* The `print fmt` that ends an event's format. */
#pragma once

#include <stdbool.h>

/* Some arrays of char hold addresses, UUIDs or registers, and only the way they are printed tells
 * them from strings. */
bool nd_print_format_shows_bytes(const char *format, const char *field);
