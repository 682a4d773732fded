/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/ring_files.h"

#include "consumerd/engine/memory.h"
#include "consumerd/sources/lttng/ust/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct file_path {
	char text[PATH_MAX + 16];
};

static struct file_path path_of(const struct nd_ring_files *files, unsigned cpu)
{
	struct file_path path;

	snprintf(path.text, sizeof(path.text), "%s%u", files->prefix ?: "numadrain-ring-", cpu);
	return path;
}

static int create_next(void *argument, struct nd_error *err)
{
	struct nd_ring_files *files = argument;
	struct file_path path = path_of(files, files->count);
	int fd = files->prefix ? open(path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
			       : memfd_create(path.text, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return nd_fail(err, -errno, "creating %s", path.text);
	files->fds[files->count++] = fd;
	/* A memory file is open to all who can reach a descriptor of it through /proc. */
	return fchmod(fd, 0600) < 0 ? nd_fail(err, -errno, "protecting %s", path.text) : 0;
}

static int use_shm_path(struct nd_ring_files *files, const struct nd_channel_settings *settings,
			struct nd_error *err)
{
	files->root = strdup(settings->shm_root);
	files->prefix = strdup(settings->shm_prefix);
	if (!files->root || !files->prefix)
		return nd_fail(err, -ENOMEM, "making ring files");
	return nd_identity_init(&files->owner, settings->shm_uid, settings->shm_gid, err);
}

int nd_ring_files_init(struct nd_ring_files *files, const struct nd_plan *plan,
		       const struct nd_channel_settings *settings, unsigned count,
		       struct nd_error *err)
{
	uint64_t size = nd_ust_file_size(settings->packet_size, settings->packet_count);
	bool huge = !*settings->shm_prefix;

	*files = (struct nd_ring_files){.fds = calloc(count, sizeof(int))};
	if (!files->fds)
		return nd_fail(err, -ENOMEM, "making ring files");
	if ((*settings->shm_prefix ? use_shm_path(files, settings, err)
				   : nd_memory_check_available(size * count, err)) < 0)
		return err->code;

	for (unsigned cpu = 0; cpu < count; cpu++) {
		if (nd_identity_run(&files->owner, create_next, files, err) < 0)
			return err->code;
		nd_memory_place_file(plan, cpu, files->fds[cpu], size);
		huge = huge && nd_memory_use_huge_pages(files->fds[cpu], size);
	}
	return 0;
}

void nd_ring_files_seal(const struct nd_ring_files *files)
{
	for (unsigned cpu = 0; cpu < files->count && !files->prefix; cpu++)
		fcntl(files->fds[cpu], F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
}

static int remove_if_empty(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	if (type == FTW_DP)
		rmdir(path);
	return 0;
}

static int remove_all(void *argument, struct nd_error *err)
{
	const struct nd_ring_files *files = argument;
	const int open_folders = 8;

	for (unsigned cpu = 0; cpu < files->count; cpu++)
		unlink(path_of(files, cpu).text);
	return nftw(files->root, remove_if_empty, open_folders, FTW_DEPTH | FTW_PHYS);
}

void nd_ring_files_deinit(struct nd_ring_files *files)
{
	struct nd_error ignored; /* the user may have removed them first */

	for (unsigned cpu = 0; cpu < files->count; cpu++)
		close(files->fds[cpu]);
	if (files->prefix && files->count > 0)
		nd_identity_run(&files->owner, remove_all, files, &ignored);
	nd_identity_deinit(&files->owner);
	free(files->fds);
	free(files->root);
	free(files->prefix);
	*files = (struct nd_ring_files){0};
}
