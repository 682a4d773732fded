/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/recover/repair_metadata.h"

#include "common/cleanup.h"
#include "consumerd/recover/metadata.h"
#include "consumerd/report/input.h"

#include <errno.h>

#define DAMAGED_COPY ".metadata.torn"

static const struct nd_bytes *choose_text(const struct nd_crashed_folder *folder,
					  const struct nd_metadata *own)
{
	const struct nd_bytes *fullest = &folder->trace->text;

	if (nd_is_closed(folder) && own->is_whole)
		return &own->text;
	return nd_bytes_start_with(fullest, own->text.data, own->text.size) ? fullest : &own->text;
}

/* Readers refuse every trace under a path for one such file. */
static int remove_useless(const struct nd_workshop *workshop, const struct nd_metadata *own,
			  const char *path, struct nd_error *err)
{
	if (!own->file.data || nd_may_resume(&workshop->resumable))
		return 0;
	if (unlinkat(workshop->fd, ND_METADATA_FILE, 0) < 0)
		return nd_fail(err, -errno, "removing " ND_METADATA_FILE);
	nd_recovery_tell(workshop->recovery, path, "removed it, as it describes nothing");
	return 0;
}

static int trim_to_packets(const struct nd_workshop *workshop, const struct nd_metadata *own,
			   const char *path, struct nd_error *err)
{
	if (own->packets_size == own->file.size)
		return 0;
	if (nd_metadata_trim(own, workshop->fd, err) < 0)
		return err->code;
	nd_recovery_tell(workshop->recovery, path, "trimmed it to its last whole packet");
	return 0;
}

static int rewrite(const struct nd_workshop *workshop, const struct nd_metadata *own,
		   const struct nd_bytes *text, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *path = nd_path_join(workshop->folder->path, ND_METADATA_FILE);
	bool grows = text->size > own->text.size;

	if (!grows && nd_may_resume(&workshop->resumable))
		return trim_to_packets(workshop, own, path, err);
	if (!grows && !nd_is_all_zeros(own->file.data, own->file.size) &&
	    nd_replace_whole_file(workshop->fd, DAMAGED_COPY, &own->file, err) < 0)
		return err->code;
	if (text->size == 0)
		return remove_useless(workshop, own, path, err);
	if (nd_metadata_replace(own, workshop->fd, text, workshop->folder->trace->uuid, err) < 0)
		return err->code;
	nd_recovery_tell(workshop->recovery, path, "%s",
			 grows ? "completed it from another copy"
			       : "trimmed it to its last whole declaration; it was as " DAMAGED_COPY
				 " is");
	return 0;
}

int nd_repair_metadata(struct nd_workshop *workshop, struct nd_error *err)
{
	ND_CLEANUP(nd_metadata_deinit) struct nd_metadata own;
	struct nd_trace_metadata facts;

	if (nd_metadata_read(&own, workshop->fd, err) < 0)
		return err->code;

	const struct nd_bytes *text = workshop->folder->trace ? choose_text(workshop->folder, &own)
							      : &(struct nd_bytes){0};
	if ((!own.is_whole || text->size != own.text.size) &&
	    rewrite(workshop, &own, text, err) < 0)
		return err->code;
	nd_metadata_read_facts(&facts, workshop->fd);
	workshop->header_size = sizeof(struct nd_packet_header) - (facts.narrow_counter ? 4 : 0);
	return nd_decoder_use_metadata(workshop->decoder, text, err);
}
