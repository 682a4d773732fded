/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/history.h"

#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

/* The processor's prefetcher stops at the end of each page, so several are read side by side. */
enum {
	LINE = 64,
	PAGE = 4096,
	BLOCK = 4 * PAGE,
	READ_AHEAD = 4 * LINE,
};

static void copy_block(uint8_t *to, const uint8_t *from)
{
	for (size_t line = 0; line < PAGE; line += LINE) {
		for (size_t at = line; at < BLOCK; at += PAGE) {
			__builtin_prefetch(from + at + READ_AHEAD);
#pragma GCC unroll 4
			for (size_t i = at; i < at + LINE; i += sizeof(__m128i))
				_mm_stream_si128((void *)(to + i),
						 _mm_loadu_si128((const void *)(from + i)));
		}
	}
}
#endif

void *nd_cold_copy(void *to, const void *from, size_t size)
{
	size_t done = 0;

#ifdef __SSE2__
	for (; done + BLOCK <= size; done += BLOCK)
		copy_block((uint8_t *)to + done, (const uint8_t *)from + done);
	_mm_sfence();
#endif
	memcpy((uint8_t *)to + done, (const uint8_t *)from + done, size - done);
	return to;
}
