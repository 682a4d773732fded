/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/survey/model.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "consumerd/formats/ctf/index.h"
#include "consumerd/sinks/file/routing/routed.h"
#include "consumerd/tools/recover/repair/steps.h"
#include "consumerd/tools/recover/resumable.h"
#include "consumerd/tools/recover/survey/metadata.h"
#include "consumerd/tools/recover/survey/ring.h"
#include "consumerd/tools/recover/survey/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct survey {
	struct nd_trace_set *set;
	const char *path;
	struct nd_crashed_folder *folder; /* once it is known to be one */
};

/* Ends the walk if it finds one. */
static int find_ring(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	if (!nd_is_stream_entry(entry))
		return 0;

	ND_CLEANUP(nd_closep)
	int fd = nd_file_open_regular(entry->folder, entry->name, O_RDONLY, NULL, err);
	return fd >= 0 && nd_is_ring(fd) ? -EEXIST : 0;
}

static int survey_entry(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct survey *survey = context;
	struct nd_packet_header header;

	if (!nd_is_stream_entry(entry))
		return nd_mark_read(survey->folder, entry, err);

	/* The repair tells of other failures. */
	ND_CLEANUP(nd_closep)
	int fd = nd_stream_file_open(entry->folder, entry->name, O_RDONLY, err);
	/* Marks sort first. Without one, search only offset 0: a disk image could otherwise pass
	 * for a trace that it contains. */
	uint64_t limit = survey->folder->unfinished.count > 0 ? UINT64_MAX : 1;
	if (fd >= 0 && !survey->folder->trace && nd_scan_first_header(fd, limit, &header, err) == 1)
		survey->folder->trace = nd_trace_set_add_trace(survey->set, header.trace_uuid);
	return fd == -EBUSY ? fd : 0;
}

static int check_idle(const struct nd_crashed_folder *folder, int fd, struct nd_error *err)
{
	ND_CLEANUP(nd_resumable_deinit) struct nd_resumable resumable = {.lock = -1};
	ND_CLEANUP(nd_closep) int metadata = nd_routed_open_idle(fd, ND_METADATA_FILE, err);

	if (metadata == -EBUSY)
		return nd_reject(err, -EBUSY, "it is still being written");
	if (metadata < 0 && metadata != -ENOENT)
		return metadata;
	return nd_is_closed(folder) ? 0 : nd_resumable_init(&resumable, fd, NULL, err);
}

static int survey_folder(int fd, void *context, struct nd_error *err)
{
	ND_CLEANUP(nd_metadata_deinit) struct nd_metadata metadata = {0};
	struct survey *survey = context;

	if (!nd_file_exists(fd, ND_METADATA_FILE) && !nd_file_exists(fd, ND_INDEX_FOLDER))
		return 0;

	struct nd_place place = nd_place_of(fd);
	int r = nd_metadata_read(&metadata, fd, err);
	if (r < 0)
		return place.usual_length > 0 ? r : 0;

	bool is_ctf = metadata.ctf.form == ND_CTF_1 || metadata.ctf.form == ND_CTF_2;
	if ((!is_ctf && place.usual_length == 0) ||
	    nd_tree_list(fd, survey->path, find_ring, NULL, err) == -EEXIST)
		return 0;
	if (nd_metadata_check_kind(&metadata, err) < 0)
		return err->code;

	struct nd_crashed_folder *folder = nd_trace_set_add_folder(survey->set, survey->path);
	survey->folder = folder;
	folder->place = place;
	folder->has_metadata = metadata.file.data;
	if (metadata.ctf.description.has_uuid)
		folder->trace = nd_trace_set_add_trace(survey->set, metadata.ctf.description.uuid);
	if (check_idle(folder, fd, err) < 0 ||
	    nd_tree_list(fd, survey->path, survey_entry, survey, err) < 0)
		return err->code;
	if (folder->trace)
		nd_trace_offer_text(folder->trace, &metadata.text);
	return 0;
}

/* Chunks are named by their times. The first has no name: it is the parent folder of the others. */
static bool is_newer(const struct nd_recovery *recovery, const struct nd_crashed_folder *folder,
		     const struct nd_crashed_folder *other)
{
	ND_CLEANUP(nd_freep) char *own = nd_chunk_path(folder, recovery->path);
	ND_CLEANUP(nd_freep) char *others = nd_chunk_path(other, recovery->path);

	return strverscmp(own ?: "", others ?: "") > 0;
}

void nd_survey_folder(struct nd_recovery *recovery, struct nd_trace_set *set, const char *path)
{
	struct survey survey = {.set = set, .path = path};
	struct nd_error err;
	int r = nd_recovery_enter(recovery, path, survey_folder, &survey, &err);
	struct nd_crashed_folder *folder = survey.folder;

	if (r < 0)
		nd_recovery_fault(recovery, path, &err);
	if (!folder)
		return;
	folder->refused = r < 0;
	if (!folder->trace)
		return;
	folder->trace->busy |= folder->refused;
	if (!nd_is_closed(folder) &&
	    (!folder->trace->last_chunk || is_newer(recovery, folder, folder->trace->last_chunk)))
		folder->trace->last_chunk = folder;
}
