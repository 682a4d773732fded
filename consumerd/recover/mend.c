/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/recover/mend.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/units.h"
#include "consumerd/recover/index.h"
#include "consumerd/recover/stream_file.h"
#include "consumerd/report/words.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

static int flush(int fd, struct nd_error *err)
{
	return fdatasync(fd) < 0 ? nd_fail(err, -errno, "flushing it") : 0;
}

static int set_size(int fd, uint64_t size, struct nd_error *err)
{
	return ftruncate(fd, (off_t)size) < 0 ? nd_fail(err, -errno, "setting its size") : 0;
}

static uint64_t end_of_headers(const struct nd_worked_file *file)
{
	const struct nd_piece *rejected = nd_last_piece(&file->rejected);
	uint64_t end = rejected ? rejected->offset + nd_piece_extent(rejected) : 0;

	return MIN(MAX(end, nd_end_of_pieces(file)), file->size);
}

int nd_mend_tail(const struct nd_workshop *workshop, const struct nd_worked_file *file,
		 struct nd_error *err)
{
	uint64_t end = end_of_headers(file);

	if (end == file->size)
		return 0;

	ND_CLEANUP(nd_closep) int fd = nd_stream_file_open(workshop->fd, file->name, O_RDWR, err);
	if (fd < 0 || set_size(fd, end, err) < 0 || flush(fd, err) < 0)
		return err->code;
	nd_recovery_tell(workshop->recovery, file->path, "trimmed a tail of %s without packets",
			 nd_size_format(file->size - end).text);
	return 0;
}

static bool has_packet(const struct nd_worked_stream *stream, const struct nd_piece *piece)
{
	for (ND_EACH(file, &stream->files)) {
		const struct nd_piece *same = nd_find_piece(&file->pieces, piece);

		if (same && same->header.begin == piece->header.begin &&
		    same->header.content_bits >= piece->header.content_bits)
			return true;
	}
	return false;
}

static int set_aside(const struct nd_workshop *workshop, const struct nd_worked_file *file,
		     const struct nd_piece *piece, struct nd_error *err)
{
	size_t size = MIN(MIN(nd_piece_content(piece), file->size - piece->offset), ND_GIB);
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes bytes = {nd_allocated(malloc(size)), size};
	ND_CLEANUP(nd_closep) int fd = nd_stream_file_open(workshop->fd, file->name, O_RDONLY, err);
	char name[NAME_MAX + 32];

	snprintf(name, sizeof(name), ".%s.torn-%" PRIu64, file->name, piece->offset);
	if (fd < 0 || nd_file_read_at(fd, bytes.data, size, piece->offset, err) < 0 ||
	    nd_replace_whole_file(workshop->fd, name, &bytes, err) < 0)
		return err->code;
	nd_recovery_tell(workshop->recovery, file->path,
			 "packet %" PRIu64 " is torn or out of place; its %s are now in %s",
			 piece->header.sequence, nd_size_format(size).text, name);
	return 0;
}

int nd_mend_set_aside(const struct nd_workshop *workshop, const struct nd_worked_stream *stream,
		      const struct nd_worked_file *file, struct nd_error *err)
{
	for (ND_EACH(piece, &file->rejected))
		if (!has_packet(stream, piece) && set_aside(workshop, file, piece, err) < 0)
			return err->code;
	return 0;
}

static int write_events(int fd, const struct nd_worked_file *file, struct nd_error *err)
{
	const size_t header = sizeof(struct nd_packet_header);

	for (ND_EACH(piece, &file->pieces))
		if (piece->bytes &&
		    nd_write_at(fd, piece->bytes + header, nd_piece_content(piece) - header,
				piece->offset + header, err) < 0)
			return err->code;
	return file->joined > 0 ? flush(fd, err) : 0;
}

/* From the back, so that no packet is led to before it is there. */
static int write_headers(int fd, const struct nd_worked_file *file, struct nd_error *err)
{
	for (size_t i = file->pieces.count; i-- > 0;) {
		const struct nd_piece *piece = &file->pieces.items[i];

		if ((piece->bytes || piece->header_changed) &&
		    nd_write_at(fd, &piece->header,
				MIN(sizeof(piece->header), nd_piece_content(piece)), piece->offset,
				err) < 0)
			return err->code;
	}
	return 0;
}

static bool needs_writing(const struct nd_worked_file *file)
{
	for (ND_EACH(piece, &file->pieces))
		if (piece->bytes || piece->header_changed)
			return true;
	return end_of_headers(file) != nd_end_of_pieces(file);
}

static int write_pieces(const struct nd_workshop *workshop, const struct nd_worked_file *file,
			struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int fd = file->is_new ? nd_directory_replace_file(workshop->fd, file->name,
							  ND_TRACE_FILE_MODE, err)
			      : nd_stream_file_open(workshop->fd, file->name, O_RDWR, err);

	if (fd < 0 || write_events(fd, file, err) < 0 || write_headers(fd, file, err) < 0 ||
	    set_size(fd, nd_end_of_pieces(file), err) < 0 || flush(fd, err) < 0)
		return err->code;
	return file->is_new ? flush(workshop->fd, err) : 0;
}

static void tell_of_pieces(const struct nd_workshop *workshop, const struct nd_worked_file *file)
{
	struct nd_recovery *recovery = workshop->recovery;

	if (file->joined > 0)
		nd_recovery_tell(recovery, file->path, "joined %s from its ring",
				 nd_say_amount(file->joined, "packet").text);
	if (file->holes > 0)
		nd_recovery_tell(recovery, file->path, "closed %s between packets",
				 nd_say_amount(file->holes, "hole").text);
	if (file->joined == 0 && file->holes == 0)
		nd_recovery_tell(recovery, file->path, "made it end with its last whole packet");
}

int nd_mend_file(const struct nd_workshop *workshop, const struct nd_worked_file *file,
		 struct nd_error *err)
{
	if (needs_writing(file)) {
		if (write_pieces(workshop, file, err) < 0)
			return err->code;
		tell_of_pieces(workshop, file);
	}

	int r = nd_index_rebuild(workshop, file, err);
	if (r == 1)
		nd_recovery_tell(workshop->recovery, file->path, "rebuilt its index, of %s",
				 nd_say_amount(file->pieces.count, "packet").text);
	return MIN(r, 0);
}
