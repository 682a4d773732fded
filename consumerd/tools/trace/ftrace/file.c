/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/file.h"

#include "common/cleanup.h"
#include "common/list.h"

#include <errno.h>
#include <inttypes.h>
#include <zlib.h>
#include <zstd.h>

static int reject_cut(const struct nd_dat_file *file, uint64_t offset, struct nd_error *err)
{
	return nd_reject(err, -ENODATA,
			 "it is cut short: it ends at byte %" PRIu64
			 ", without all that belongs at byte %" PRIu64,
			 file->size, offset);
}

int nd_dat_read(const struct nd_dat_file *file, uint64_t offset, void *bytes, size_t size,
		struct nd_error *err)
{
	if (offset > file->size || size > file->size - offset)
		return reject_cut(file, offset, err);

	ssize_t got = pread(fileno(file->stream), bytes, size, (off_t)offset);
	if (got < 0)
		return nd_fail(err, -errno, "reading at byte %" PRIu64, offset);
	if ((size_t)got < size)
		return nd_reject(err, -ENODATA, "it shrank while byte %" PRIu64 " was read",
				 offset);
	return 0;
}

static bool decompress(enum nd_dat_compression compression, const uint8_t *packed,
		       size_t packed_size, uint8_t *bytes, size_t size)
{
	uLongf expanded = size;

	if (compression == ND_DAT_ZSTD)
		return ZSTD_decompress(bytes, size, packed, packed_size) == size;
	return compression == ND_DAT_ZLIB &&
	       uncompress(bytes, &expanded, packed, packed_size) == Z_OK && expanded == size;
}

int nd_dat_expand(const struct nd_dat_file *file, uint64_t *offset, uint64_t end, size_t limit,
		  struct nd_dat_block *block, struct nd_error *err)
{
	uint64_t start = *offset;
	uint8_t header[8] = {0};

	block->size = 0;
	if (nd_dat_read(file, start, header, sizeof(header), err) < 0)
		return err->code;

	size_t packed_size = nd_dat_number(header, 4, file->big_endian);
	size_t size = nd_dat_number(header + 4, 4, file->big_endian);
	if (packed_size == 0 || packed_size > 2 * limit || size > limit ||
	    start + sizeof(header) + packed_size > end)
		return nd_reject(err, -EBADMSG,
				 "the compressed block at byte %" PRIu64 " has an impossible size",
				 start);

	ND_CLEANUP(nd_freep) uint8_t *packed = nd_allocated(malloc(packed_size));
	if (nd_dat_read(file, start + sizeof(header), packed, packed_size, err) < 0)
		return err->code;
	*offset += sizeof(header) + packed_size;
	block->bytes = nd_allocated(realloc(block->bytes, MAX(size, 1)));
	if (!decompress(file->compression, packed, packed_size, block->bytes, size))
		return nd_reject(err, -EBADMSG,
				 "the compressed block at byte %" PRIu64 " is damaged", start);
	block->size = size;
	return 0;
}
