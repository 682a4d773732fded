/* SPDX-License-Identifier: GPL-2.0-only */
/* Lists a stream file's packets, with their times as dates. A file that is being written ends at
 * its last whole packet, and its index may lag. */
#pragma once

#include "consumerd/formats/ctf/walk.h"
#include "consumerd/tools/trace/survey/model.h"

#include <stdio.h>

struct nd_report_packet {
	uint64_t offset, size;
	uint64_t content;     /* bytes, with the header */
	uint64_t event_bytes; /* without */
	uint64_t begin, end;
	uint64_t sequence, discarded;
	uint64_t stream_class, cpu;
};

struct nd_packet_list {
	const struct nd_trace_metadata *metadata;
	FILE *data, *index;
	struct nd_ctf_walk walk;
	bool being_written;
	const char *index_fault; /* why headers were read instead; NULL if they were not */
};

/* Deinitialize the list in any case. */
int nd_packet_list_init(struct nd_packet_list *list, const struct nd_report_file *file,
			struct nd_error *err);
void nd_packet_list_deinit(struct nd_packet_list *list);

/* Without this, only headers are read. Does nothing in a folder without indexes. */
void nd_packet_list_use_index(struct nd_packet_list *list, const struct nd_report_file *file);

/* Returns 1, or 0 at the end of the file. */
int nd_packet_list_next(struct nd_packet_list *list, struct nd_report_packet *packet,
			struct nd_error *err);

/* Sets the file's CPU, stream class and sequence from its first packet. Returns 1, or 0 for an
 * empty file. Fails with -EXDEV for a file of another trace. */
int nd_report_identify_file(struct nd_report_file *file, struct nd_error *err);

/* Of a file that is identified: true if all CPUs wrote to it. Its `cpu` is then just 0. */
bool nd_report_file_is_per_channel(const struct nd_report_file *file);
