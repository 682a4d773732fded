/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/dat/join.h"

#include "common/cleanup.h"
#include "consumerd/formats/dat/head.h"
#include "consumerd/formats/dat/page.h"
#include "consumerd/formats/dat/regions.h"

#include <errno.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

/* One CPU's pages in one file. A CPU that moved to another disk has several stretches. */
struct stretch {
	struct nd_dat_piece piece;
	uint64_t time;
	int fd;
};

struct sources {
	struct nd_dat_description description;
	struct stretch *stretches;
	size_t count;
};

static void sources_deinit(struct sources *sources)
{
	nd_dat_description_deinit(&sources->description);
	free(sources->stretches);
}

static int add_stretches(struct sources *sources, int fd, const struct nd_dat_table *table,
			 struct nd_error *err)
{
	struct stretch *grown =
		reallocarray(sources->stretches, sources->count + table->count + 1, sizeof(*grown));
	if (!grown)
		return nd_fail(err, -ENOMEM, "listing their CPUs");
	sources->stretches = grown;
	for (size_t i = 0; i < table->count; i++) {
		struct nd_page first = {0};

		if (pread(fd, &first, sizeof(first), (off_t)table->pieces[i].offset) < 0)
			return nd_fail(err, -errno, "reading a page");
		grown[sources->count++] = (struct stretch){table->pieces[i], first.time, fd};
	}
	return 0;
}

static int add_source(struct sources *sources, int fd, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) struct nd_dat_table *table = nd_dat_table_read(fd, err);

	if (!table || nd_dat_table_locate(table, fd, err) < 0)
		return err->code;
	if (!sources->stretches && nd_dat_head_read(fd, table, &sources->description, err) < 0)
		return err->code;
	if (memcmp(&table->heading, &sources->description.heading, sizeof(table->heading)) != 0)
		return nd_reject(err, -EINVAL, "they are not of one recording");
	return add_stretches(sources, fd, table, err);
}

static int by_cpu_and_time(const void *first, const void *second)
{
	const struct stretch *a = first, *b = second;

	if (a->piece.cpu != b->piece.cpu)
		return a->piece.cpu < b->piece.cpu ? -1 : 1;
	return (a->time > b->time) - (a->time < b->time);
}

/* Fills the table for the first `most` bytes of the stretches. In the new file they begin at
 * `start`, or after the head if that is later. */
static void lay_out(struct nd_dat_table *table, const struct stretch *stretches, size_t count,
		    uint64_t start, uint64_t most)
{
	table->count = 0;
	for (const struct stretch *next = stretches; next < stretches + count && most > 0; next++) {
		uint64_t size = MIN(next->piece.size, most);

		if (next == stretches || next->piece.cpu != next[-1].piece.cpu)
			table->pieces[table->count++] =
				(struct nd_dat_piece){.cpu = next->piece.cpu};
		table->pieces[table->count - 1].size += size;
		most -= size;
	}
	table->head_size = nd_dat_head_size(&table->heading, table->count);
	table->spread_size = MAX(start, table->head_size);
	for (size_t i = 0; i < table->count; i++) {
		table->pieces[i].offset = table->spread_size;
		table->spread_size += table->pieces[i].size;
	}
}

/* Within one file system, the new file shares the blocks where it can. */
static int append(int to, const struct stretch *stretch, struct nd_error *err)
{
	off_t offset = (off_t)stretch->piece.offset, end = offset + (off_t)stretch->piece.size;
	struct stat source, target;

	if (fstat(stretch->fd, &source) < 0 || fstat(to, &target) < 0)
		return nd_fail(err, -errno, "examining it");
	while (offset < end) {
		size_t left = (size_t)(end - offset);
		ssize_t copied = source.st_dev == target.st_dev
					 ? copy_file_range(stretch->fd, &offset, to, NULL, left, 0)
					 : sendfile(to, stretch->fd, &offset, left);

		if (copied <= 0)
			return nd_fail(err, copied < 0 ? -errno : -ENODATA, "copying its pages");
	}
	return 0;
}

/* Drops `bytes` from the front of the stretches. Returns how many are dropped whole. */
static size_t skip(struct stretch *stretches, size_t count, uint64_t bytes)
{
	size_t used = 0;

	for (; used < count && stretches[used].piece.size <= bytes; used++)
		bytes -= stretches[used].piece.size;
	if (used < count) {
		stretches[used].piece.offset += bytes;
		stretches[used].piece.size -= bytes;
	}
	return used;
}

/* After -EFBIG: cuts the file back to whole pages, and gives their size. 0 if it has none. */
static uint64_t keep_what_fits(int to, const struct nd_dat_table *table)
{
	off_t end = lseek(to, 0, SEEK_END);

	end -= end % table->heading.page_size;
	return end > (off_t)table->head_size && ftruncate(to, end) == 0
		       ? (uint64_t)end - table->head_size
		       : 0;
}

static int write_file(int to, const struct nd_dat_description *description,
		      struct stretch *stretches, size_t count, uint64_t *done, struct nd_error *err)
{
	ND_CLEANUP(nd_freep)
	struct nd_dat_table *table = nd_dat_table_new(&description->heading, err);
	int r = 0;

	if (!table)
		return err->code;
	if (count > 0) {
		qsort(stretches, count, sizeof(*stretches), by_cpu_and_time);

		size_t used = skip(stretches, count, done ? *done : 0);
		stretches += used;
		count -= used;
	}
	lay_out(table, stretches, count, 0, UINT64_MAX);
	if (lseek(to, (off_t)table->head_size, SEEK_SET) < 0)
		return nd_fail(err, -errno, "leaving room for its head");
	for (size_t i = 0; i < count && r == 0; i++)
		r = append(to, &stretches[i], err);

	uint64_t fitted = r == -EFBIG && done ? keep_what_fits(to, table) : 0;
	if (fitted > 0) {
		lay_out(table, stretches, count, table->head_size, fitted);
		*done += fitted;
	} else if (r < 0) {
		return r;
	}
	if (nd_dat_table_write(table, to, err) < 0 ||
	    nd_dat_head_write(to, description, table, err) < 0)
		return err->code;
	return fitted > 0;
}

int nd_dat_join(int to, const int *from, size_t count, struct nd_error *err)
{
	ND_CLEANUP(sources_deinit) struct sources sources = {0};

	for (size_t i = 0; i < count; i++)
		if (add_source(&sources, from[i], err) < 0)
			return err->code;
	return write_file(to, &sources.description, sources.stretches, sources.count, NULL, err);
}

int nd_dat_join_regions(int to, const struct nd_dat_description *description,
			const struct nd_dat_regions *from, size_t count, uint64_t *done,
			struct nd_error *err)
{
	ND_CLEANUP(sources_deinit) struct sources sources = {0};

	for (size_t i = 0; i < count; i++) {
		ND_CLEANUP(nd_freep)
		struct nd_dat_table *table = nd_dat_table_new(&description->heading, err);

		if (!table || nd_dat_find_pieces(from[i].fd, from[i].cpus, table, err) < 0 ||
		    add_stretches(&sources, from[i].fd, table, err) < 0)
			return err->code;
	}
	return write_file(to, description, sources.stretches, sources.count, done, err);
}

int nd_dat_write_empty(int to, const struct nd_dat_description *description, struct nd_error *err)
{
	return write_file(to, description, &(struct stretch){0}, 0, NULL, err);
}
