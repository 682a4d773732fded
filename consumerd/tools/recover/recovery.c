/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/recovery.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/identity.h"
#include "common/log.h"
#include "consumerd/tools/trace/words.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct visit {
	int folder;
	nd_folder_action *action;
	void *context;
};

static int act(void *argument, struct nd_error *err)
{
	const struct visit *visit = argument;

	return visit->action(visit->folder, visit->context, err);
}

int nd_recovery_enter(const struct nd_recovery *recovery, const char *path,
		      nd_folder_action *action, void *context, struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int folder = nd_directory_open(recovery->top, path + strlen(recovery->path), err);
	ND_CLEANUP(nd_identity_deinit) struct nd_identity owner = {0};
	struct stat status;

	if (folder < 0)
		return folder;
	if (fstat(folder, &status) < 0)
		return nd_fail(err, -errno, "finding its owner");
	if (nd_identity_init(&owner, status.st_uid, status.st_gid, err) < 0)
		return err->code;
	return nd_identity_run(&owner, act, &(struct visit){folder, action, context}, err);
}

void nd_recovery_report(struct nd_recovery *recovery, const char *path, const char *format, ...)
{
	char text[2 * PATH_MAX];
	va_list arguments;
	int used = snprintf(text, PATH_MAX, "%s: %s", path, recovery->dry_run ? "would have " : "");

	va_start(arguments, format);
	vsnprintf(text + MIN(used, PATH_MAX - 1), PATH_MAX, format, arguments);
	va_end(arguments);

	ND_CLEANUP(nd_freep) char *shown = nd_readable(text);
	puts(shown);
	fflush(stdout); /* so that an interrupted run still shows what it did */
	recovery->repairs++;
}

void nd_recovery_fault(struct nd_recovery *recovery, const char *path, const struct nd_error *err)
{
	nd_log_warning("%s%s%s", path ?: "", path ? ": " : "", err->text);
	recovery->faults++;
}
