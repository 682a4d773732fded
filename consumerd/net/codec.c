/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/codec.h"

#include <errno.h>
#include <lz4.h>

enum {
	ZSTD_LEVEL = 1 /* the traced machine pays for each step up */
};

void nd_codec_deinit(struct nd_codec *codec)
{
	ZSTD_freeCCtx(codec->packer);
	ZSTD_freeDCtx(codec->unpacker);
}

size_t nd_codec_pack(struct nd_codec *codec, const uint8_t *bytes, size_t size, uint8_t *packed)
{
	if (codec->compression == ND_COMPRESSION_LZ4)
		return (size_t)LZ4_compress_default((const char *)bytes, (char *)packed, (int)size,
						    (int)size - 1)
			       ?: size;

	codec->packer = codec->packer ?: ZSTD_createCCtx();
	if (!codec->packer)
		return size;
	size_t result = ZSTD_compressCCtx(codec->packer, packed, size - 1, bytes, size, ZSTD_LEVEL);
	return ZSTD_isError(result) ? size : result;
}

int nd_codec_unpack(struct nd_codec *codec, const uint8_t *packed, size_t packed_size,
		    uint8_t *bytes, size_t size, struct nd_error *err)
{
	size_t result;

	if (codec->compression == ND_COMPRESSION_LZ4) {
		result = (size_t)LZ4_decompress_safe((const char *)packed, (char *)bytes,
						     (int)packed_size, (int)size);
	} else {
		codec->unpacker = codec->unpacker ?: ZSTD_createDCtx();
		if (!codec->unpacker)
			return nd_fail(err, -ENOMEM, "decompressing");
		result = ZSTD_decompressDCtx(codec->unpacker, bytes, size, packed, packed_size);
	}
	if (result != size)
		return nd_reject(err, -EBADMSG,
				 "a block does not decompress to the %zu bytes it claims", size);
	return 0;
}
