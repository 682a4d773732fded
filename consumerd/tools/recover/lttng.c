/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/recovery.h"

#include "common/cleanup.h"
#include "consumerd/tools/recover/repair/steps.h"
#include "consumerd/tools/recover/survey/model.h"

static void repair_folders(struct nd_recovery *recovery, const struct nd_trace_set *set,
			   struct nd_validator *validator, bool last_chunks)
{
	struct nd_error err;

	for (ND_EACH(each, &set->folders)) {
		struct nd_crashed_folder *folder = *each;
		struct nd_repair_ctx ctx = {
			.recovery = recovery, .validator = validator, .folder = folder};

		if (!folder->refused && last_chunks == nd_is_last_chunk(folder) &&
		    nd_recovery_enter(recovery, folder->path, nd_repair_folder, &ctx, &err) < 0)
			nd_recovery_fault(recovery, folder->path, &err);
	}
}

static int replace_marks(int fd, void *context, struct nd_error *err)
{
	struct nd_repair_ctx *ctx = context;

	ctx->fd = fd;
	return nd_marks_replace(ctx, err);
}

/* Runs last, because one folder's marks may be the only record of where another's rings are. */
static void unmark_folders(struct nd_recovery *recovery, const struct nd_trace_set *set)
{
	bool all_went_well = recovery->faults == 0;
	struct nd_error err;

	for (ND_EACH(each, &set->folders)) {
		struct nd_crashed_folder *folder = *each;

		if (folder->unfinished.count == 0 || !folder->settled ||
		    (folder->shm_root && !all_went_well))
			continue;
		if (nd_recovery_enter(
			    recovery, folder->path, replace_marks,
			    &(struct nd_repair_ctx){.recovery = recovery, .folder = folder},
			    &err) < 0)
			nd_recovery_fault(recovery, folder->path, &err);
	}
}

static void judge_deinit(struct nd_validator *validator)
{
	nd_decoder_deinit(&validator->decoder);
}

void nd_recover_lttng(struct nd_recovery *recovery, const nd_names *paths)
{
	ND_CLEANUP(nd_trace_set_deinit) struct nd_trace_set set = {0};
	struct nd_error err;

	for (ND_EACH(path, paths))
		nd_survey_folder(recovery, &set, *path);
	nd_search_rings(recovery, &set);
	for (ND_EACH(folder, &set.folders))
		recovery->traces += (*folder)->trace || (*folder)->has_metadata ||
				    (*folder)->unfinished.count > 0;
	if (set.folders.count == 0)
		return;

	ND_CLEANUP(judge_deinit) struct nd_validator validator = {0};
	if (nd_decoder_init(&validator.decoder, ND_DECODER_FORKS, "/var/tmp", &err) < 0) {
		nd_recovery_fault(recovery, NULL, &err);
		return;
	}
	repair_folders(recovery, &set, &validator, false);
	repair_folders(recovery, &set, &validator, true);
	unmark_folders(recovery, &set);
}
