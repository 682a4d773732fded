/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/survey.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#define TIME_BETWEEN_FILES (100 * ND_MILLISECOND)

static bool has_locked_file(const char *folder, const FTSENT *children)
{
	for (const FTSENT *child = children; child; child = child->fts_link) {
		ND_CLEANUP(nd_freep) char *path = nd_path_join(folder, child->fts_name);
		struct nd_error ignored; /* told when it is read */
		ND_CLEANUP(nd_input_closep)
		FILE *file = *child->fts_name == '.' ? NULL : nd_input_open(path, NULL, &ignored);

		if (file && nd_has_writer(fileno(file)))
			return true;
	}
	return false;
}

/* Whoever finishes a chunk holds a lock on its work folder. */
static bool is_being_finished(const char *work)
{
	ND_CLEANUP(nd_closep) int fd = open(work, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

void nd_folder_look_for_writers(struct nd_report_folder *folder, const FTSENT *entry,
				const FTSENT *children)
{
	folder->listed = *entry->fts_statp;
	folder->live = has_locked_file(folder->path, children) ||
		       (folder->unfinished && is_being_finished(folder->path));
}

bool nd_folder_has_changed(const struct nd_report_folder *folder)
{
	const struct stat *then = &folder->listed;
	struct stat now;

	if (then->st_nlink == 0)
		return false; /* a file was named, not its folder */
	if (stat(folder->path, &now) < 0)
		return errno == ENOENT;
	return now.st_ino != then->st_ino || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
	       now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

bool nd_folder_changes_soon(const struct nd_report_folder *folder)
{
	const struct timespec *changed = &folder->listed.st_mtim;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);

	double age = (double)(now.tv_sec - changed->tv_sec) * ND_SECOND +
		     (double)(now.tv_nsec - changed->tv_nsec);
	if (age >= 0 && age < TIME_BETWEEN_FILES) {
		const struct timespec rest = nd_timespec(TIME_BETWEEN_FILES - (uint64_t)age);

		nanosleep(&rest, NULL);
	}
	return nd_folder_has_changed(folder);
}
