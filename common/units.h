/* SPDX-License-Identifier: GPL-2.0-only */
/* Sizes as people write and read them. */
#pragma once

#include <stdint.h>

#define ND_KIB UINT64_C(1024)
#define ND_MIB (1024 * ND_KIB)
#define ND_GIB (1024 * ND_MIB)

struct nd_size_text {
	char text[24];
};

/* "512 B", "1.5 MiB". Use as nd_size_format(bytes).text within one expression. */
struct nd_size_text nd_size_format(uint64_t bytes);
