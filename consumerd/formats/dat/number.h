/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A number of 1, 2, 4 or 8 bytes. */
static inline uint64_t nd_dat_number(const uint8_t *bytes, size_t size, bool big_endian)
{
	uint16_t half;
	uint32_t word;
	uint64_t wide;

	switch (size) {
	case 2:
		memcpy(&half, bytes, 2);
		return big_endian ? be16toh(half) : le16toh(half);
	case 4:
		memcpy(&word, bytes, 4);
		return big_endian ? be32toh(word) : le32toh(word);
	case 8:
		memcpy(&wide, bytes, 8);
		return big_endian ? be64toh(wide) : le64toh(wide);
	default:
		return *bytes;
	}
}
