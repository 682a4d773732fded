/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/scanner.h"

#include "common/list.h"
#include "common/units.h"

#include <errno.h>
#include <inttypes.h>

/* The largest real part is the symbol table, at up to some 20 MiB. */
#define MAX_PART_SIZE (128 * ND_MIB)

void nd_scanner_init(struct nd_scanner *scanner, const struct nd_dat_file *file,
		     struct nd_dat_extent extent)
{
	*scanner = (struct nd_scanner){.file = file, .position = extent.offset};
	if (__builtin_add_overflow(extent.offset, extent.size, &scanner->end))
		scanner->end = UINT64_MAX;
	if (!extent.compressed)
		return;
	scanner->block_offset = extent.offset;
	if (nd_dat_expand(file, &extent.offset, scanner->end, MAX_PART_SIZE, &scanner->block,
			  &scanner->err) == 0) {
		scanner->position = 0;
		scanner->end = scanner->block.size;
	}
}

void nd_scanner_deinit(struct nd_scanner *scanner)
{
	free(scanner->block.bytes);
}

void nd_scanner_reject(struct nd_scanner *scanner, const char *what)
{
	if (!scanner->err.code)
		nd_reject(&scanner->err, -EBADMSG, "%s, near byte %" PRIu64, what,
			  scanner->block.bytes ? scanner->block_offset : scanner->position);
}

int nd_scanner_result(const struct nd_scanner *scanner, struct nd_error *err)
{
	if (scanner->err.code)
		*err = scanner->err;
	return scanner->err.code;
}

static bool has_room(struct nd_scanner *scanner, uint64_t size)
{
	if (size > scanner->end - scanner->position)
		nd_scanner_reject(scanner, "an item is larger than the section that holds it");
	return !scanner->err.code;
}

void nd_scan_skip(struct nd_scanner *scanner, uint64_t size)
{
	if (has_room(scanner, size))
		scanner->position += size;
}

void nd_scan_bytes(struct nd_scanner *scanner, void *bytes, size_t size)
{
	memset(bytes, 0, size);
	if (!has_room(scanner, size))
		return;
	if (scanner->block.bytes)
		memcpy(bytes, scanner->block.bytes + scanner->position, size);
	else
		nd_dat_read(scanner->file, scanner->position, bytes, size, &scanner->err);
	scanner->position += size;
}

uint64_t nd_scan_number(struct nd_scanner *scanner, size_t size)
{
	uint8_t bytes[8];

	nd_scan_bytes(scanner, bytes, size);
	return nd_dat_number(bytes, size, scanner->file->big_endian);
}

struct nd_dat_name nd_scan_name(struct nd_scanner *scanner)
{
	struct nd_dat_name name;

	for (size_t i = 0; i < sizeof(name.text); i++) {
		nd_scan_bytes(scanner, &name.text[i], 1);
		if (!name.text[i])
			return name;
	}
	nd_scanner_reject(scanner, "a name has no end");
	return (struct nd_dat_name){""};
}

char *nd_scan_text(struct nd_scanner *scanner, uint64_t size)
{
	if (size > MAX_PART_SIZE)
		nd_scanner_reject(scanner, "a text has an impossible size");
	if (!has_room(scanner, size))
		size = 0;

	char *text = nd_allocated(malloc(size + 1));
	nd_scan_bytes(scanner, text, size);
	text[size] = '\0';
	return text;
}
