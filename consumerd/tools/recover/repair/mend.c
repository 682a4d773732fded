/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/steps.h"

#include "common/cleanup.h"
#include "common/units.h"
#include "consumerd/tools/recover/repair/change.h"
#include "consumerd/tools/trace/words.h"

#include <inttypes.h>

static bool has_packet(const struct nd_repair_stream *stream, const struct nd_found_packet *packet)
{
	for (ND_EACH(file, &stream->files)) {
		const struct nd_found_packet *same = nd_find_packet(&file->packets, packet);

		if (same && same->header.begin == packet->header.begin &&
		    same->header.content_bits >= packet->header.content_bits)
			return true;
	}
	return false;
}

/* A rejected packet between whole ones stays in the file as padding. It is also copied to
 * .set-aside, where it is easier to find. */
static int keep_rejected(const struct nd_edit *edit, const struct nd_repair_stream *stream,
			 struct nd_error *err)
{
	uint64_t end = nd_end_of_packets(edit->file);

	for (ND_EACH(packet, &edit->file->rejected))
		if (packet->offset < end && !has_packet(stream, packet) &&
		    nd_edit_keep(edit, packet->offset,
				 MIN(nd_found_packet_content(packet), end - packet->offset),
				 err) < 0)
			return err->code;
	return 0;
}

static int write_events(const struct nd_edit *edit, struct nd_error *err)
{
	const size_t header = sizeof(struct nd_packet_header);

	for (ND_EACH(packet, &edit->file->packets))
		if (packet->bytes && nd_found_packet_content(packet) > header &&
		    nd_edit_write(edit, packet->bytes + header,
				  nd_found_packet_content(packet) - header, packet->offset + header,
				  err) < 0)
			return err->code;
	return edit->file->joined > 0 ? nd_edit_flush(edit, err) : 0;
}

/* Last packet first, so that no header leads to a packet that is not written yet. */
static int write_headers(const struct nd_edit *edit, struct nd_error *err)
{
	for (size_t i = edit->file->packets.count; i-- > 0;) {
		const struct nd_found_packet *packet = &edit->file->packets.items[i];

		if ((packet->bytes || packet->header_changed) &&
		    nd_edit_write(edit, &packet->header,
				  MIN(sizeof(packet->header), nd_found_packet_content(packet)),
				  packet->offset, err) < 0)
			return err->code;
	}
	return 0;
}

static bool needs_writing(const struct nd_repair_file *file)
{
	for (ND_EACH(packet, &file->packets))
		if (packet->bytes || packet->header_changed)
			return true;
	return file->size != nd_end_of_packets(file);
}

static int write_packets(const struct nd_repair_ctx *ctx, const struct nd_repair_stream *stream,
			 const struct nd_repair_file *file, struct nd_error *err)
{
	ND_CLEANUP(nd_edit_deinit) struct nd_edit edit;

	if (nd_edit_init(&edit, ctx, file, err) < 0 || keep_rejected(&edit, stream, err) < 0 ||
	    write_events(&edit, err) < 0 || write_headers(&edit, err) < 0)
		return err->code;
	return nd_edit_finish(&edit, nd_end_of_packets(file), err);
}

static void report_changes(struct nd_recovery *recovery, const struct nd_repair_stream *stream,
			   const struct nd_repair_file *file)
{
	uint64_t end = nd_end_of_packets(file);
	unsigned earlier = recovery->repairs;

	for (ND_EACH(packet, &file->rejected))
		if (!has_packet(stream, packet))
			nd_recovery_report(recovery, file->path,
					   "set aside packet %" PRIu64
					   ", which is torn or out of place",
					   packet->header.sequence);
	if (file->size > end)
		nd_recovery_report(recovery, file->path,
				   "trimmed a tail of %s without whole packets",
				   nd_size_format(file->size - end).text);
	if (file->joined > 0)
		nd_recovery_report(recovery, file->path, "joined %s from its ring",
				   nd_say_amount(file->joined, "packet").text);
	if (file->holes > 0)
		nd_recovery_report(recovery, file->path, "closed %s between packets",
				   nd_say_amount(file->holes, "hole").text);
	if (recovery->repairs == earlier)
		nd_recovery_report(recovery, file->path, "made it end with its last whole packet");
}

int nd_mend_file(const struct nd_repair_ctx *ctx, const struct nd_repair_stream *stream,
		 const struct nd_repair_file *file, struct nd_error *err)
{
	if (needs_writing(file)) {
		if (write_packets(ctx, stream, file, err) < 0)
			return err->code;
		report_changes(ctx->recovery, stream, file);
	}
	return nd_index_rebuild(ctx, file, err);
}
