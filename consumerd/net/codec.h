/* SPDX-License-Identifier: GPL-2.0-only */
/* Compressing one block at a time. Blocks do not depend on each other. */
#pragma once

#include "consumerd/net/protocol.h"

#include <zstd.h>

/* Zero but for `compression` at first. */
struct nd_codec {
	enum nd_compression compression;
	ZSTD_CCtx *packer;
	ZSTD_DCtx *unpacker;
};

void nd_codec_deinit(struct nd_codec *codec);

/* `packed` has room for `size` bytes. Returns how many it holds, or `size` if packing would not
 * pay. */
size_t nd_codec_pack(struct nd_codec *codec, const uint8_t *bytes, size_t size, uint8_t *packed);

/* Fails unless it gives exactly `size` bytes, and never writes more. */
int nd_codec_unpack(struct nd_codec *codec, const uint8_t *packed, size_t packed_size,
		    uint8_t *bytes, size_t size, struct nd_error *err);
