/* SPDX-License-Identifier: GPL-2.0-only */
/* Copying bytes that nobody is going to read soon. On x86-64 they bypass the cache, which the
 * traced programs then keep, and that takes about two thirds of memcpy's time. */
#pragma once

#include <stddef.h>

/* As memcpy, to a page boundary. */
void *nd_cold_copy(void *to, const void *from, size_t size);
