/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/mend.h"

#include "common/cleanup.h"
#include "common/units.h"
#include "consumerd/tools/recover/repair/change.h"
#include "consumerd/tools/recover/repair/index.h"
#include "consumerd/tools/trace/words.h"

#include <inttypes.h>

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

/* One between whole packets stays as padding, but is easier to find beside the rest. */
static int keep_rejected(const struct nd_edit *edit, const struct nd_worked_stream *stream,
			 struct nd_error *err)
{
	uint64_t end = nd_end_of_pieces(edit->file);

	for (ND_EACH(piece, &edit->file->rejected))
		if (piece->offset < end && !has_packet(stream, piece) &&
		    nd_edit_keep(edit, piece->offset,
				 MIN(nd_piece_content(piece), end - piece->offset), err) < 0)
			return err->code;
	return 0;
}

static int write_events(const struct nd_edit *edit, struct nd_error *err)
{
	const size_t header = sizeof(struct nd_packet_header);

	for (ND_EACH(piece, &edit->file->pieces))
		if (piece->bytes &&
		    nd_edit_write(edit, piece->bytes + header, nd_piece_content(piece) - header,
				  piece->offset + header, err) < 0)
			return err->code;
	return edit->file->joined > 0 ? nd_edit_flush(edit, err) : 0;
}

/* From the back, so that no packet is led to before it is there. */
static int write_headers(const struct nd_edit *edit, struct nd_error *err)
{
	for (size_t i = edit->file->pieces.count; i-- > 0;) {
		const struct nd_piece *piece = &edit->file->pieces.items[i];

		if ((piece->bytes || piece->header_changed) &&
		    nd_edit_write(edit, &piece->header,
				  MIN(sizeof(piece->header), nd_piece_content(piece)),
				  piece->offset, err) < 0)
			return err->code;
	}
	return 0;
}

static bool needs_writing(const struct nd_worked_file *file)
{
	for (ND_EACH(piece, &file->pieces))
		if (piece->bytes || piece->header_changed)
			return true;
	return file->size != nd_end_of_pieces(file);
}

static int write_pieces(const struct nd_workshop *workshop, const struct nd_worked_stream *stream,
			const struct nd_worked_file *file, struct nd_error *err)
{
	ND_CLEANUP(nd_edit_deinit) struct nd_edit edit;

	if (nd_edit_init(&edit, workshop, file, err) < 0 || keep_rejected(&edit, stream, err) < 0 ||
	    write_events(&edit, err) < 0 || write_headers(&edit, err) < 0)
		return err->code;
	return nd_edit_finish(&edit, nd_end_of_pieces(file), err);
}

static void tell_of_pieces(struct nd_recovery *recovery, const struct nd_worked_stream *stream,
			   const struct nd_worked_file *file)
{
	uint64_t end = nd_end_of_pieces(file);
	unsigned earlier = recovery->repairs;

	for (ND_EACH(piece, &file->rejected))
		if (!has_packet(stream, piece))
			nd_recovery_tell(recovery, file->path,
					 "set aside packet %" PRIu64
					 ", which is torn or out of place",
					 piece->header.sequence);
	if (file->size > end)
		nd_recovery_tell(recovery, file->path, "trimmed a tail of %s without whole packets",
				 nd_size_format(file->size - end).text);
	if (file->joined > 0)
		nd_recovery_tell(recovery, file->path, "joined %s from its ring",
				 nd_say_amount(file->joined, "packet").text);
	if (file->holes > 0)
		nd_recovery_tell(recovery, file->path, "closed %s between packets",
				 nd_say_amount(file->holes, "hole").text);
	if (recovery->repairs == earlier)
		nd_recovery_tell(recovery, file->path, "made it end with its last whole packet");
}

int nd_mend_file(const struct nd_workshop *workshop, const struct nd_worked_stream *stream,
		 const struct nd_worked_file *file, struct nd_error *err)
{
	if (needs_writing(file)) {
		if (write_pieces(workshop, stream, file, err) < 0)
			return err->code;
		tell_of_pieces(workshop->recovery, stream, file);
	}
	return nd_index_rebuild(workshop, file, err);
}
