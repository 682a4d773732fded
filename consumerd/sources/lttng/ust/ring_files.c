/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/ring_files.h"

#include "common/directory.h"
#include "consumerd/engine/placement/memory.h"
#include "consumerd/engine/placement/resource_limits.h"
#include "consumerd/sources/lttng/ust/library.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A ring, its pipe's two ends, a file and an index; the last two twice during a rotation. */
enum {
	DESCRIPTORS_PER_RING = 7
};

static struct nd_path_text path_of(const struct nd_ring_files *files, unsigned cpu)
{
	struct nd_path_text path;

	snprintf(path.text, sizeof(path.text), "%.4080s%u", files->prefix, cpu);
	return path;
}

static uint64_t file_size_of(const struct nd_channel_settings *settings)
{
	return nd_ust_file_size(nd_ust_library_ring_version(), settings->packet_size,
				settings->packet_count);
}

static int create_next(void *argument, struct nd_error *err)
{
	struct nd_ring_files *files = argument;
	struct nd_path_text path = path_of(files, files->count);

	if (files->replaces)
		unlink(path.text);

	int fd = open(path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return nd_fail(err, -errno, "creating %s", path.text);
	files->fds[files->count++] = fd;
	return 0;
}

static bool is_in_memory(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

static int name_real_files(struct nd_ring_files *files, const struct nd_channel_settings *settings,
			   struct nd_error *err)
{
	files->root = strdup(settings->shm_root);
	files->prefix = strdup(settings->shm_prefix);
	if (!files->root || !files->prefix)
		return nd_fail(err, -ENOMEM, "making ring files");
	return nd_identity_init(&files->owner, settings->shm_uid, settings->shm_gid, err);
}

static int create_real_files(struct nd_ring_files *files, const struct nd_plan *plan,
			     const struct nd_channel_settings *settings, unsigned count,
			     struct nd_error *err)
{
	uint64_t size = file_size_of(settings);

	if (name_real_files(files, settings, err) < 0)
		return err->code;
	while (files->count < count)
		if (nd_identity_run(&files->owner, create_next, files, err) < 0)
			return err->code;
	if (nd_limits_check_file_system(files->fds[0], size * count, err) < 0 ||
	    (is_in_memory(files->fds[0]) && !settings->on_demand &&
	     nd_limits_check_memory(size * count, ND_NO_NODE, err) < 0))
		return nd_wrap(err, "%s", files->root);

	for (unsigned cpu = 0; cpu < count; cpu++)
		nd_memory_place_file(plan, cpu, files->fds[cpu], size, settings->on_demand);
	return 0;
}

static int create_memory_files(struct nd_ring_files *files, struct nd_engine *engine,
			       const struct nd_channel_settings *settings, unsigned count,
			       struct nd_error *err)
{
	uint64_t size = file_size_of(settings);
	uint64_t ring_size;

	/* Huge pages and the pool's files would hold memory that these rings are to go without. */
	const bool is_dense =
		!settings->on_demand && !settings->reclaims_consumed && !settings->reclaim_age;
	bool huge = is_dense;

	if (is_dense &&
	    !__builtin_mul_overflow(settings->packet_size, settings->packet_count, &ring_size))
		files->loan = nd_ring_pool_lend(engine->rings, ring_size, files->fds, count);
	if (files->loan.claim)
		files->count = count;
	if (!settings->on_demand &&
	    nd_limits_check_memory((size - MIN(size, files->loan.file_size)) * count, ND_NO_NODE,
				   err) < 0)
		return err->code;

	for (unsigned cpu = 0; files->loan.claim && cpu < count; cpu++)
		nd_memory_place_file(engine->plan, cpu, files->fds[cpu], size, false);
	while (files->count < count) {
		int fd = nd_memory_new_ring_file(engine->plan, files->count, size,
						 settings->on_demand, &huge, err);

		if (fd < 0)
			return fd;
		files->fds[files->count++] = fd;
	}
	return 0;
}

int nd_ring_files_init(struct nd_ring_files *files, struct nd_engine *engine,
		       const struct nd_channel_settings *settings, unsigned count, bool replaces,
		       struct nd_error *err)
{
	*files = (struct nd_ring_files){.fds = calloc(count, sizeof(int)), .replaces = replaces};
	if (!files->fds)
		return nd_fail(err, -ENOMEM, "making ring files");
	if (nd_limits_check_descriptors((uint64_t)count * DESCRIPTORS_PER_RING, err) < 0)
		return err->code;

	int r = settings->has_shm_path
			? create_real_files(files, engine->plan, settings, count, err)
			: create_memory_files(files, engine, settings, count, err);
	nd_guard_add_files(&files->guarded, files->fds, files->count);
	return r;
}

int nd_ring_files_adopt(struct nd_ring_files *files, struct nd_engine *engine,
			const struct nd_channel_settings *settings, int *fds, unsigned count,
			bool has_loan, struct nd_error *err)
{
	*files = (struct nd_ring_files){.fds = fds, .count = count};
	nd_guard_add_files(&files->guarded, fds, count);
	if (has_loan)
		files->loan = nd_ring_pool_lend(
			engine->rings, settings->packet_size * settings->packet_count, NULL, 0);
	return settings->has_shm_path ? name_real_files(files, settings, err) : 0;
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

	nd_guard_remove_files(&files->guarded);
	for (unsigned cpu = 0; cpu < files->count; cpu++)
		close(files->fds[cpu]);
	if (files->prefix && files->count > 0)
		nd_identity_run(&files->owner, remove_all, files, &ignored);
	nd_ring_pool_end_loan(&files->loan);
	nd_identity_deinit(&files->owner);
	free(files->fds);
	free(files->root);
	free(files->prefix);
	*files = (struct nd_ring_files){0};
}
