/* SPDX-License-Identifier: GPL-2.0-only */
/* One folder under repair, and its streams. Steps change these lists, and mend.c then makes the
 * files match. */
#pragma once

#include "consumerd/formats/ctf/layout.h"
#include "consumerd/tools/recover/recovery.h"
#include "consumerd/tools/recover/resumable.h"
#include "consumerd/tools/recover/survey/model.h"
#include "consumerd/tools/recover/survey/validator.h"

struct nd_repair_ctx {
	struct nd_recovery *recovery;
	struct nd_validator *validator;
	struct nd_crashed_folder *folder;
	int fd;
	struct nd_resumable resumable;
	struct nd_ctf_layout layout; /* LTTng's, as the metadata has confirmed */
};

struct nd_repair_file {
	char *name, *path;
	bool is_new;
	bool crashed; /* shows signs of a crash; other files are never changed */
	uint64_t size;
	nd_found_packets packets;  /* those that stay, in order */
	nd_found_packets rejected; /* torn, or not where they belong */
	unsigned joined, holes;
};

struct nd_repair_stream {
	char *name;
	ND_LIST(struct nd_repair_file) files; /* in order; empty ones last */
	bool crashed;			      /* it has a mark, a ring or a crashed file */
	bool incomplete;		      /* one of its files cannot be used */
};

static inline uint64_t nd_end_of_packets(const struct nd_repair_file *file)
{
	const struct nd_found_packet *last = nd_last_packet(&file->packets);

	return last ? last->offset + nd_found_packet_extent(last) : 0;
}
