/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/dat_work.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "consumerd/dat/names.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

enum {
	MAX_FILES = 1024
};

static bool read_cpu(const char *name, unsigned *cpu)
{
	if (fnmatch(ND_DAT_STREAM_PREFIX "+([0-9])?(-+([0-9]))", name, FNM_EXTMATCH) != 0)
		return false;
	*cpu = (unsigned)MIN(strtoul(name + strlen(ND_DAT_STREAM_PREFIX), NULL, 10), ND_MAX_CPUS);
	return *cpu < ND_MAX_CPUS;
}

static int note_stream(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	const struct nd_shared_name name = nd_region_file_name(entry->name);
	struct nd_dat_work *work = context;
	struct nd_shared_file **place = &work->files;
	struct nd_routed_link link = {0};
	unsigned cpu;

	if (!read_cpu(entry->name, &cpu))
		return 0;
	if (entry->type != DT_REG && !nd_routed_link_read(entry, &link))
		return nd_reject(err, -EINVAL, "%s is neither a file nor a link to a routed one",
				 entry->path);
	while (*place && (strcmp((*place)->link.disk, link.disk) != 0 ||
			  strcmp((*place)->name.text, name.text) != 0))
		place = &(*place)->next;
	if (!*place) {
		*place = work->count++ < MAX_FILES ? malloc(sizeof(**place)) : NULL;
		if (!*place)
			return nd_fail(err, -ENOMEM, "listing its files");
		**place = (struct nd_shared_file){.name = name, .link = link};
		(*place)->home = *link.disk ? nd_routed_open_folder(entry, &link, &(*place)->error)
					    : nd_directory_open(work->folder, "", &(*place)->error);
	}
	nd_cpuset_add(&(*place)->cpus, cpu);
	return 0;
}

bool nd_dat_is_work_file(const char *name)
{
	unsigned cpu;

	return read_cpu(name, &cpu) ||
	       fnmatch("@(" ND_DAT_SHARED_FILE "?(-+([0-9]))|" ND_DAT_DESCRIPTION "|" ND_DAT_FILE
		       "|" ND_DAT_TEMPORARY ")",
		       name, FNM_EXTMATCH) == 0;
}

/* A crash can have cut it short anywhere. */
static bool is_our_description(const struct nd_tree_entry *entry)
{
	char start[sizeof("numadrain-ftrace")] = "";
	struct nd_error ignored;
	ND_CLEANUP(nd_closep)
	int fd = nd_file_open_regular(entry->folder, entry->name, O_RDONLY, NULL, &ignored);

	return fd >= 0 && read(fd, start, sizeof(start) - 1) >= 0 &&
	       strncmp(start, ND_DAT_FORMAT, strlen(start)) == 0;
}

/* Where no CPU has a file, only these can be left of a recording. */
static int refuse_stranger(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	bool ours = strcmp(entry->name, ND_DAT_DESCRIPTION) == 0
			    ? is_our_description(entry)
			    : nd_dat_is_journal(entry->name) ||
				      (*entry->name == '.' && nd_dat_is_work_file(entry->name));

	return ours ? 0 : nd_reject(err, -ENOTEMPTY, "%s is not of a recording", entry->path);
}

int nd_dat_work_init(struct nd_dat_work *work, int folder, struct nd_error *err)
{
	*work = (struct nd_dat_work){.folder = folder,
				     .fd = nd_directory_open(folder, ND_DAT_WORK_FOLDER, err)};
	if (work->fd < 0)
		return work->fd == -ENOENT || work->fd == -ENOTDIR ? 0 : work->fd;

	/* The recording's own process and `recover` can come to finish it at the same moment. */
	flock(work->fd, LOCK_EX);
	if (faccessat(folder, ND_DAT_WORK_FOLDER, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	if (nd_tree_list(work->fd, ND_DAT_WORK_FOLDER, note_stream, work, err) < 0)
		return err->code;
	return work->count > 0 ||
	       nd_tree_list(work->fd, ND_DAT_WORK_FOLDER, refuse_stranger, NULL, err) == 0;
}

void nd_dat_work_deinit(struct nd_dat_work *work)
{
	for (struct nd_shared_file *file; (file = work->files); free(file)) {
		work->files = file->next;
		nd_closep(&file->home);
	}
	nd_closep(&work->fd);
}

int nd_dat_work_describe(const struct nd_dat_work *work, struct nd_dat_description *description,
			 struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int fd = nd_file_open_regular(work->fd, ND_DAT_DESCRIPTION, O_RDONLY, NULL, err);

	*description = (struct nd_dat_description){0};
	if (fd < 0 || nd_dat_description_read(description, fd, err) < 0)
		return nd_wrap(err, ND_DAT_WORK_FOLDER "/" ND_DAT_DESCRIPTION);
	return 0;
}

static int check_idle(int folder, const char *name, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int fd = nd_routed_open_idle(folder, name, err);

	if (fd == -EBUSY)
		return nd_reject(err, -EBUSY, "it is still being written");
	return fd < 0 && fd != -ENOENT ? fd : 0;
}

int nd_dat_work_check_idle(const struct nd_dat_work *work, struct nd_error *err)
{
	for (const struct nd_shared_file *file = work->files; file; file = file->next) {
		ND_CLEANUP(nd_closep) int folder = nd_shared_file_open_folder(file, err);

		/* A file that is out of reach is not changed either. */
		if (folder >= 0 && check_idle(folder, file->name.text, err) < 0)
			return err->code;
	}
	return check_idle(work->fd, ND_DAT_DESCRIPTION, err);
}

int nd_shared_file_open_folder(const struct nd_shared_file *file, struct nd_error *err)
{
	if (file->home >= 0)
		return nd_directory_open(file->home, ND_DAT_WORK_FOLDER, err);
	*err = file->error;
	return err->code;
}

int nd_shared_file_open(const struct nd_shared_file *file, int folder, int access,
			struct stat *status, struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int data = nd_file_open_regular(folder, file->name.text, access, NULL, err);
	struct stat of_folder;

	if (data < 0)
		return data;
	if (fstat(data, status) < 0 || fstat(folder, &of_folder) < 0)
		return nd_fail(err, -errno, "examining it");
	if (status->st_uid != of_folder.st_uid)
		return nd_reject(err, -EPERM, "it is not a plain file of its folder's owner");
	return nd_take_fd(&data);
}
