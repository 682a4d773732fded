/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/pages.h"

#include "common/units.h"

#include <errno.h>
#include <unistd.h>

#define BATCH_SIZE (64 * ND_KIB)
#define MAX_BLOCK_PAGES 1024 /* trace-cmd puts 10 in a block */
#define MAX_BLOCK_SIZE (128 * ND_MIB)
#define BLOCK_COUNT_SIZE 4

void nd_dat_pages_init(struct nd_dat_pages *pages, const struct nd_dat_file *file,
		       const struct nd_dat_cpu *cpu)
{
	*pages = (struct nd_dat_pages){
		.file = cpu->own_file.stream ? &cpu->own_file : file,
		.cpu = cpu,
		.next = cpu->data.offset,
		/* The size that trace-cmd gives for compressed data leaves out the count of blocks.
		 */
		.end = cpu->data.offset + cpu->data.size +
		       (cpu->data.compressed ? BLOCK_COUNT_SIZE : 0),
	};
}

void nd_dat_pages_deinit(struct nd_dat_pages *pages)
{
	free(pages->batch.bytes);
}

/* A hole is blank pages, and may be many gigabytes of them. */
static void skip_hole(struct nd_dat_pages *pages)
{
	off_t data = lseek(fileno(pages->file->stream), (off_t)pages->next, SEEK_DATA);

	if (data < 0 && errno == ENXIO)
		data = (off_t)pages->file->size;
	if (data > (off_t)pages->next)
		pages->next += (data - pages->next) / pages->cpu->page_size * pages->cpu->page_size;
}

static int read_plain(struct nd_dat_pages *pages, struct nd_error *err)
{
	size_t capacity = MAX(BATCH_SIZE, pages->cpu->page_size);

	skip_hole(pages);
	if (pages->next >= pages->end)
		return 0;
	if (!pages->batch.bytes)
		pages->batch.bytes = nd_allocated(malloc(capacity));

	/* Return what a truncated file still has; the next call reports the missing rest. */
	size_t size = MIN(capacity, pages->end - pages->next);
	if (pages->next < pages->file->size)
		size = MIN(size, pages->file->size - pages->next);
	if (nd_dat_read(pages->file, pages->next, pages->batch.bytes, size, err) < 0) {
		pages->next = pages->end;
		return err->code;
	}
	pages->batch_offset = pages->next;
	pages->batch.size = size;
	pages->next += size;
	return 1;
}

/* Finishing a chunk moves its pages. If that happened during the read, reads again. */
static int read_unfinished(struct nd_dat_pages *pages, struct nd_error *err)
{
	for (;;) {
		uint64_t start = pages->next;
		int r = read_plain(pages, err);
		uint64_t shift = nd_unfinished_shift(pages->cpu);

		if (shift <= pages->shift)
			return r;
		pages->next = start - (shift - pages->shift);
		pages->end -= shift - pages->shift;
		pages->shift = shift;
		pages->batch.size = 0;
	}
}

static int read_compressed(struct nd_dat_pages *pages, struct nd_error *err)
{
	if (!pages->started) {
		uint8_t count[BLOCK_COUNT_SIZE] = {0};

		pages->started = true;
		if (nd_dat_read(pages->file, pages->next, count, sizeof(count), err) < 0)
			return err->code;
		pages->blocks_left = nd_dat_number(count, sizeof(count), pages->file->big_endian);
		pages->next += sizeof(count);
	}
	if (pages->blocks_left == 0)
		return 0;
	pages->blocks_left--;
	pages->batch_offset = pages->next;

	size_t limit = MIN((uint64_t)MAX_BLOCK_PAGES * pages->cpu->page_size, MAX_BLOCK_SIZE);
	if (nd_dat_expand(pages->file, &pages->next, pages->end, limit, &pages->batch, err) == 0)
		return 1;
	if (pages->next == pages->batch_offset)
		pages->blocks_left = 0;
	return err->code;
}

int nd_dat_pages_next(struct nd_dat_pages *pages, struct nd_dat_page *page, struct nd_error *err)
{
	bool compressed = pages->cpu->data.compressed;

	while (pages->used == pages->batch.size) {
		pages->used = pages->batch.size = 0;

		int r = compressed		      ? read_compressed(pages, err)
			: pages->cpu->own_file.stream ? read_unfinished(pages, err)
						      : read_plain(pages, err);
		if (r <= 0)
			return r;
	}
	*page = (struct nd_dat_page){
		.bytes = pages->batch.bytes + pages->used,
		.size = MIN(pages->cpu->page_size, pages->batch.size - pages->used),
		.offset = pages->batch_offset + (compressed ? 0 : pages->used),
	};
	pages->used += page->size;
	return 1;
}
