/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/survey.h"

#include "common/cleanup.h"
#include "consumerd/tools/trace/survey/recording.h"

#include <errno.h>
#include <inttypes.h>

struct walk {
	struct nd_report *report;
	nd_packet_visitor *visit;
	void *context;
	uint64_t next_sequence;
	uint64_t latest; /* the beginning of the last packet */
};

static int walk_file(struct walk *walk, const struct nd_report_file *file, struct nd_error *err)
{
	ND_CLEANUP(nd_packet_list_deinit) struct nd_packet_list list;
	struct nd_report_packet packet;
	uint64_t earlier_files_end = walk->next_sequence;
	int r;

	if (nd_packet_list_init(&list, file, err) < 0)
		return err->code;
	nd_packet_list_use_index(&list, file);
	while ((r = nd_packet_list_next(&list, &packet, err)) == 1) {
		if (packet.sequence < earlier_files_end)
			continue;
		/* Some tracers do not number their packets. */
		if (packet.sequence < walk->next_sequence && packet.sequence == 0 &&
		    packet.begin > walk->latest)
			packet.sequence = walk->next_sequence;
		if (packet.sequence < walk->next_sequence)
			return nd_reject(err, -EBADMSG,
					 "the packet at byte %" PRIu64 " is out of order",
					 packet.offset);
		walk->next_sequence = nd_sum(packet.sequence, 1);
		walk->latest = packet.begin;
		walk->visit(walk->context, file, &packet);
	}
	if (r == 0 && list.index_fault && walk->report && !file->folder->live &&
	    !nd_folder_has_changed(file->folder))
		nd_report_warn(walk->report,
			       "%s: its index %s, so packet headers were read instead", file->path,
			       list.index_fault);
	return r;
}

void nd_stream_walk(const struct nd_report_stream *stream, struct nd_report *report,
		    nd_packet_visitor *visit, void *context)
{
	struct walk walk = {.report = report, .visit = visit, .context = context};
	struct nd_error err;

	for (size_t i = 0; i < stream->file_count; i++) {
		const struct nd_report_file *file = &stream->files[i];

		if (file->is_sidecar)
			continue;

		int r = file->folder->metadata.ftrace
				? nd_recording_walk(file, &walk.next_sequence, visit, context, &err)
				: walk_file(&walk, file, &err);
		if (r < 0 && report)
			nd_report_unreadable(report, file->folder, file->path, &err);
	}
}
