/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/dat/table.h"

#include "common/cleanup.h"
#include "common/file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

struct nd_dat_table *nd_dat_table_new(const struct nd_dat_heading *heading, struct nd_error *err)
{
	struct nd_dat_table *table = calloc(1, nd_dat_table_size(heading->cpu_count));

	if (table)
		table->heading = *heading;
	else
		nd_fail(err, -ENOMEM, "listing its CPUs");
	return table;
}

static bool pieces_are_in_order(const struct nd_dat_table *table)
{
	uint64_t end = table->head_size, page = table->heading.page_size;

	for (const struct nd_dat_piece *piece = table->pieces; piece < table->pieces + table->count;
	     piece++) {
		if (piece->cpu >= table->heading.cpu_count || piece->offset < end ||
		    piece->offset > INT64_MAX / 2 || piece->size > INT64_MAX / 2 ||
		    piece->size == 0 || (piece->offset | piece->size) % page != 0 ||
		    (piece > table->pieces && piece->cpu <= piece[-1].cpu))
			return false;
		end = piece->offset + piece->size;
	}
	return end == table->spread_size && table->head_size <= ND_DAT_HEAD_ROOM;
}

struct nd_dat_table *nd_dat_table_read(int fd, struct nd_error *err)
{
	struct nd_dat_table start = {0};

	if (pread(fd, &start, sizeof(start), ND_DAT_TABLE_OFFSET) < 0) {
		nd_fail(err, -errno, "reading its table");
		return NULL;
	}
	if (strncmp(start.heading.format, ND_DAT_FORMAT, strlen("numadrain-ftrace")) != 0) {
		nd_reject(err, -ENOMSG, "numadrain did not record it");
		return NULL;
	}

	ND_CLEANUP(nd_freep)
	struct nd_dat_table *table = nd_dat_heading_check(&start.heading, err) < 0
					     ? NULL
					     : nd_dat_table_new(&start.heading, err);
	if (!table)
		return NULL;
	*table = start;

	size_t size = start.count * sizeof(*table->pieces);
	if (start.count > start.heading.cpu_count ||
	    pread(fd, table->pieces, size, ND_DAT_TABLE_OFFSET + sizeof(start)) != (ssize_t)size ||
	    !pieces_are_in_order(table)) {
		nd_reject(err, -EBADMSG, "its table is damaged");
		return NULL;
	}
	return ND_TAKE(table);
}

uint64_t nd_dat_chunk_of(int fd)
{
	struct nd_dat_heading heading = {0};
	struct nd_error ignored;

	return nd_file_read_at(fd, &heading, sizeof(heading), ND_DAT_TABLE_OFFSET, &ignored) == 0 &&
			       nd_dat_heading_check(&heading, &ignored) == 0
		       ? heading.chunk
		       : 0;
}

int nd_dat_stamp(int fd, const struct nd_dat_heading *heading, struct nd_error *err)
{
	if (nd_file_append(fd, &(uint64_t){ND_DAT_TABLE_OFFSET}, heading, sizeof(*heading),
			   "heading", err) < 0)
		return err->code;
	return fdatasync(fd) < 0 ? nd_fail(err, -errno, "making its heading durable") : 0;
}

int nd_dat_table_write(const struct nd_dat_table *table, int fd, struct nd_error *err)
{
	return nd_file_append(fd, &(uint64_t){ND_DAT_TABLE_OFFSET}, table,
			      nd_dat_table_size(table->count), "table", err);
}

uint64_t nd_dat_gap_size(const struct nd_dat_table *table, size_t piece)
{
	const struct nd_dat_piece *after = &table->pieces[piece];

	return after->offset - (piece > 0 ? after[-1].offset + after[-1].size : table->head_size);
}

int nd_dat_count_open_gaps(const struct nd_dat_table *table, int fd, struct nd_error *err)
{
	uint64_t size = table->spread_size;
	size_t open = table->count;
	struct stat status;

	if (fstat(fd, &status) < 0)
		return nd_fail(err, -errno, "examining it");
	while (open > 0 && size > (uint64_t)status.st_size)
		size -= nd_dat_gap_size(table, --open);
	if (size != (uint64_t)status.st_size)
		return nd_reject(err, -EBADMSG, "its size does not fit its table");
	return (int)open;
}

int nd_dat_table_locate(struct nd_dat_table *table, int fd, struct nd_error *err)
{
	int open = nd_dat_count_open_gaps(table, fd, err);

	if (open < 0)
		return open;
	for (size_t piece = (size_t)open; piece < table->count; piece++)
		table->pieces[piece].offset -= nd_dat_gap_size(table, piece);
	return 0;
}
