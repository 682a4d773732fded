/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/dat/regions.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "consumerd/formats/dat/head.h"
#include "consumerd/formats/dat/page.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

/* More than one CPU ever has in flight. A crash can leave any of those writes undone. */
#define MAX_BLANK_RUN (16 * ND_MIB)

struct extent {
	off_t begin, end;
};

bool nd_dat_is_lone_file(int fd)
{
	char start[sizeof(ND_DAT_LONE_FORMAT)];

	return pread(fd, start, sizeof(start), 0) == sizeof(start) &&
	       memcmp(start, ND_DAT_LONE_FORMAT, sizeof(start)) == 0;
}

/* Narrows the extent to its last stretch of data. Readers take earlier holes for blank pages. */
static int find_last_stretch(int fd, struct extent *extent)
{
	const off_t limit = extent->end;
	off_t data;

	for (extent->end = extent->begin;
	     (data = lseek(fd, extent->end, SEEK_DATA)) >= 0 && data < limit;) {
		*extent = (struct extent){data, lseek(fd, data, SEEK_HOLE)};
		if (extent->end < 0)
			return -errno;
	}
	extent->end = MIN(extent->end, limit);
	return data < 0 && errno != ENXIO ? -errno : 0;
}

/* Returns 1 or 0. */
static int is_used(int fd, off_t offset)
{
	struct nd_page page = {0};

	return pread(fd, &page, sizeof(page), offset) < 0 ? -errno : page.time || page.commit;
}

/* Some file systems tell of holes only in large steps, or not at all. The extent is of whole pages.
 * Returns where its last used one ends. */
static off_t find_last_page(int fd, struct extent extent, off_t page_size)
{
	for (off_t blank = extent.end; extent.begin < blank;) {
		off_t middle = extent.begin + (blank - extent.begin) / page_size / 2 * page_size;
		int used = is_used(fd, middle);

		if (used < 0)
			return used;
		if (used)
			extent.begin = middle + page_size;
		else
			blank = middle;
	}
	for (off_t next = extent.begin; next < MIN(extent.end, extent.begin + (off_t)MAX_BLANK_RUN);
	     next += page_size) {
		int used = is_used(fd, next);

		if (used < 0)
			return used;
		if (used)
			extent.begin = next + page_size;
	}
	return extent.begin;
}

static int measure(int fd, const struct nd_dat_heading *heading, struct nd_dat_piece *piece,
		   struct nd_error *err)
{
	const off_t start = (off_t)piece->offset, page_size = heading->page_size;
	struct extent stretch = {start, start + (off_t)heading->region_size};
	off_t end = find_last_stretch(fd, &stretch);

	stretch.begin -= (stretch.begin - start) % page_size;
	stretch.end -= (stretch.end - start) % page_size;
	if (end == 0)
		end = find_last_page(fd, stretch, page_size);
	if (end < 0)
		return nd_fail(err, (int)end, "looking for its pages");
	piece->size = (uint64_t)(end - start);
	return 0;
}

int nd_dat_find_pieces(int fd, const struct nd_cpuset *cpus, struct nd_dat_table *table,
		       struct nd_error *err)
{
	const struct nd_dat_heading *heading = &table->heading;
	const bool is_lone = nd_dat_is_lone_file(fd);
	uint64_t end = 0;

	for (unsigned cpu = 0; cpu < heading->cpu_count; cpu++) {
		struct nd_dat_piece piece = {
			cpu,
			is_lone ? ND_DAT_LONE_OFFSET
				: nd_dat_region_offset(cpu, heading->region_size),
			0};

		if (nd_cpuset_has(cpus, cpu) && measure(fd, heading, &piece, err) < 0)
			return err->code;
		if (piece.size > 0) {
			table->pieces[table->count++] = piece;
			end = piece.offset + piece.size;
		}
	}
	table->head_size = nd_dat_head_size(heading, table->count);
	table->spread_size = MAX(end, table->head_size);
	return 0;
}

int nd_dat_find_last_times(int fd, uint64_t *times, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) struct nd_dat_table *table = nd_dat_table_read(fd, err);

	if (!table || nd_dat_table_locate(table, fd, err) < 0)
		return err->code;

	const size_t size = table->heading.page_size;
	ND_CLEANUP(nd_freep) struct nd_page *page = malloc(size);
	if (!page)
		return nd_fail(err, -ENOMEM, "reading a page");
	for (const struct nd_dat_piece *piece = table->pieces; piece < table->pieces + table->count;
	     piece++) {
		if (nd_file_read_at(fd, page, size, piece->offset + piece->size - size, err) < 0)
			return err->code;
		times[piece->cpu] =
			MAX(times[piece->cpu], nd_page_survey(page, size, UINT_MAX).last);
	}
	return 0;
}

static int make_table(int fd, struct nd_dat_table *table, const struct nd_cpuset *cpus,
		      struct nd_error *err)
{
	if (nd_dat_find_pieces(fd, cpus, table, err) < 0)
		return err->code;
	if (ftruncate(fd, (off_t)table->spread_size) < 0)
		return nd_fail(err, -errno, "cutting it after its last page");
	if (nd_dat_table_write(table, fd, err) < 0)
		return err->code;
	return fdatasync(fd) < 0 ? nd_fail(err, -errno, "making its table durable") : 0;
}

/* Once a gap has been closed, the table from an interrupted run must be used. Until then that table
 * may be torn, so a new one is made. */
static struct nd_dat_table *get_table(int fd, const struct nd_dat_heading *heading,
				      const struct nd_cpuset *cpus, struct nd_error *err)
{
	struct nd_dat_table earlier = {0};
	struct stat status;

	if (fstat(fd, &status) < 0 ||
	    pread(fd, &earlier, sizeof(earlier), ND_DAT_TABLE_OFFSET) < 0) {
		nd_fail(err, -errno, "reading it");
		return NULL;
	}
	if ((uint64_t)status.st_size < earlier.spread_size)
		return nd_dat_table_read(fd, err);

	ND_CLEANUP(nd_freep) struct nd_dat_table *table = nd_dat_table_new(heading, err);
	return table && make_table(fd, table, cpus, err) == 0 ? ND_TAKE(table) : NULL;
}

/* Returns how many stay open. */
static int close_gaps(int fd, const struct nd_dat_table *table, struct nd_error *err)
{
	int open = nd_dat_count_open_gaps(table, fd, err);

	for (; open > 0; open--) {
		uint64_t size = nd_dat_gap_size(table, (size_t)open - 1);

		if (size > 0 &&
		    fallocate(fd, FALLOC_FL_COLLAPSE_RANGE,
			      (off_t)(table->pieces[open - 1].offset - size), (off_t)size) < 0)
			break;
	}
	return open;
}

int nd_dat_finish(int fd, const struct nd_dat_description *description,
		  const struct nd_cpuset *cpus, struct nd_error *err)
{
	ND_CLEANUP(nd_freep)
	struct nd_dat_table *table = get_table(fd, &description->heading, cpus, err);
	int open = table ? close_gaps(fd, table, err) : err->code;

	if (open < 0 || nd_dat_table_locate(table, fd, err) < 0 ||
	    nd_dat_head_write(fd, description, table, err) < 0)
		return err->code;
	return open > 0;
}
