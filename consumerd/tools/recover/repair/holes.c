/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/steps.h"

static void resize(struct nd_found_packet *packet, uint64_t extent)
{
	packet->header_changed |= extent != nd_found_packet_extent(packet);
	packet->header.packet_bits = extent * 8;
}

/* A packet without events, in place of the last one that is missing. */
static struct nd_found_packet make_filler(const struct nd_repair_ctx *ctx, uint64_t offset,
					  const struct nd_found_packet *earlier,
					  const struct nd_found_packet *later)
{
	struct nd_found_packet filler = {.header = (earlier ?: later)->header,
					 .lacks_cpu = later->lacks_cpu,
					 .offset = offset,
					 .header_changed = true};

	filler.header.begin = filler.header.end = later->header.begin;
	filler.header.sequence = MAX(later->header.sequence, 1) - 1;
	filler.header.content_bits =
		nd_ctf_header_size(&ctx->layout, filler.header.stream_class) * 8;
	filler.header.packet_bits = (later->offset - offset) * 8;
	return filler;
}

/* A collector may cut the file back to the end of the earlier packet, whose size must then fit. */
static bool needs_filler(const struct nd_repair_ctx *ctx, const struct nd_found_packet *earlier,
			 const struct nd_found_packet *later)
{
	return !earlier || (nd_may_resume(&ctx->resumable) &&
			    later->header.sequence - earlier->header.sequence > 1);
}

void nd_close_holes(const struct nd_repair_ctx *ctx, struct nd_repair_file *file)
{
	nd_found_packets found = file->packets;

	file->packets = (nd_found_packets){0};
	for (ND_EACH(packet, &found)) {
		struct nd_found_packet *earlier = nd_last_packet(&file->packets);
		uint64_t end = nd_end_of_packets(file);

		file->holes += packet->offset > end;
		if (packet->offset >= end + ctx->layout.header_size &&
		    needs_filler(ctx, earlier, packet)) {
			struct nd_found_packet filler = make_filler(ctx, end, earlier, packet);

			*nd_list_add(&file->packets) = filler;
		} else if (earlier) {
			resize(earlier, packet->offset - earlier->offset);
		}
		*nd_list_add(&file->packets) = *packet;
	}
	free(found.items);

	struct nd_found_packet *last = nd_last_packet(&file->packets);
	if (last && nd_end_of_packets(file) > file->size)
		resize(last, nd_found_packet_min_extent(last));
}
