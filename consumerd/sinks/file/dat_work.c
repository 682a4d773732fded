/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/dat_work.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/formats/dat/regions.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

enum {
	MAX_FILES = 16384
};

static bool read_cpu(const char *name, unsigned *cpu)
{
	if (fnmatch(ND_DAT_STREAM_PREFIX "+([0-9])?(-+([0-9]))", name, FNM_EXTMATCH) != 0)
		return false;
	*cpu = (unsigned)MIN(strtoul(name + strlen(ND_DAT_STREAM_PREFIX), NULL, 10), ND_MAX_CPUS);
	return *cpu < ND_MAX_CPUS;
}

/* Whether a CPU has a file to itself. A crash can leave such a file without its heading, and a copy
 * of the folder can lack the shared file. */
static bool is_alone(const struct nd_shared_file *file, const char *name)
{
	struct nd_error ignored; /* finishing reports the same error */
	uint64_t size;
	ND_CLEANUP(nd_closep) int folder = nd_shared_file_open_folder(file, &ignored);
	ND_CLEANUP(nd_closep)
	int fd =
		folder < 0 ? folder : nd_file_open_regular(folder, name, O_RDONLY, &size, &ignored);

	return fd >= 0 && (size == 0 || nd_dat_is_lone_file(fd) ||
			   (faccessat(folder, file->name.text, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
			    nd_dat_chunk_of(fd) == 0));
}

/* Returns the listed file that is the same as `found`, which it takes. NULL without memory. */
static struct nd_shared_file *list_file(struct nd_dat_work *work, struct nd_shared_file *found)
{
	struct nd_shared_file **place = &work->files;

	while (*place && (strcmp((*place)->link.disk, found->link.disk) != 0 ||
			  strcmp((*place)->name.text, found->name.text) != 0))
		place = &(*place)->next;
	if (!*place && work->count < MAX_FILES && (*place = malloc(sizeof(**place)))) {
		**place = *found;
		work->count++;
	} else {
		nd_closep(&found->home);
	}
	return *place;
}

static int note_stream(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct nd_shared_file found = {.name = nd_region_file_name(entry->name)};
	struct nd_dat_work *work = context;
	unsigned cpu;

	if (!read_cpu(entry->name, &cpu))
		return 0;
	if (entry->type != DT_REG && !nd_routed_link_read(entry, &found.link))
		return nd_reject(err, -EINVAL, "%s is neither a file nor a link to a routed one",
				 entry->path);
	found.home = *found.link.disk ? nd_routed_open_folder(entry, &found.link, &found.error)
				      : nd_directory_open(work->folder, "", &found.error);
	found.alone = is_alone(&found, entry->name);
	if (found.alone)
		snprintf(found.name.text, sizeof(found.name.text), "%s", entry->name);

	struct nd_shared_file *file = list_file(work, &found);
	if (!file)
		return nd_fail(err, -ENOMEM, "listing its files");
	nd_cpuset_add(&file->named, cpu);
	nd_cpuset_add(&file->cpus, cpu);
	return 0;
}

static bool is_shared_file(const char *name)
{
	return fnmatch(ND_DAT_SHARED_FILE "?(-+([0-9]))", name, FNM_EXTMATCH) == 0;
}

/* A copy of the folder may have lost the CPUs' names, which are hard links. */
static int note_shared_file(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct nd_shared_file found = {.name = nd_region_file_name(entry->name)};
	struct nd_dat_work *work = context;
	struct stat status;

	if (entry->type != DT_REG || !is_shared_file(entry->name) ||
	    (fstatat(entry->folder, entry->name, &status, 0) == 0 && status.st_size == 0))
		return 0;
	found.home = nd_directory_open(work->folder, "", &found.error);
	return list_file(work, &found) ? 0 : nd_fail(err, -ENOMEM, "listing its files");
}

/* Pages count even if their CPU's name is gone. If it leads elsewhere, they were written again. */
static void claim_nameless_regions(const struct nd_dat_work *work, struct nd_shared_file *file)
{
	struct nd_cpuset named = {0};
	const char *moves = strchrnul(file->name.text, '-');

	for (const struct nd_shared_file *other = work->files; other; other = other->next)
		if (strcmp(strchrnul(other->name.text, '-'), moves) == 0)
			named = nd_cpuset_or(&named, &other->named);
	for (unsigned cpu = 0; cpu < ND_MAX_CPUS; cpu++)
		if (!nd_cpuset_has(&named, cpu))
			nd_cpuset_add(&file->cpus, cpu);
}

bool nd_dat_is_work_file(const char *name)
{
	unsigned cpu;

	return read_cpu(name, &cpu) || is_shared_file(name) ||
	       strcmp(name, ND_DAT_DESCRIPTION) == 0 || strcmp(name, ND_DAT_TEMPORARY) == 0;
}

/* Accepts any prefix of the format line, as a crash can truncate the file anywhere. */
static bool is_our_description(const struct nd_tree_entry *entry)
{
	char start[sizeof("numadrain-ftrace")] = "";
	struct nd_error ignored;
	ND_CLEANUP(nd_closep)
	int fd = nd_file_open_regular(entry->folder, entry->name, O_RDONLY, NULL, &ignored);

	return fd >= 0 && read(fd, start, sizeof(start) - 1) >= 0 &&
	       strncmp(start, ND_DAT_FORMAT, strlen(start)) == 0;
}

/* Fails at the first file that only a recording can have made. */
static int find_recording_file(const struct nd_tree_entry *entry, void *context,
			       struct nd_error *err)
{
	struct nd_routed_link link;
	uint64_t size = 0;
	unsigned cpu;
	ND_CLEANUP(nd_closep)
	int fd = nd_dat_is_work_file(entry->name)
			 ? nd_file_open_regular(entry->folder, entry->name, O_RDONLY, &size, err)
			 : -1;
	bool found = (is_shared_file(entry->name) && size >= ND_DAT_HEAD_ROOM) ||
		     nd_dat_chunk_of(fd) != 0 ||
		     (strcmp(entry->name, ND_DAT_DESCRIPTION) == 0 && size > 0 &&
		      is_our_description(entry)) ||
		     (read_cpu(entry->name, &cpu) &&
		      (nd_routed_link_read(entry, &link) || nd_dat_is_lone_file(fd)));

	return found ? nd_reject(err, -EEXIST, "%s is of a recording", entry->path) : 0;
}

/* Where no CPU has a file, only these can be left of a recording. */
static int refuse_foreign(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct stat status;
	bool ours = strcmp(entry->name, ND_DAT_DESCRIPTION) == 0
			    ? is_our_description(entry)
			    : nd_dat_is_sidecar(entry->name) ||
				      strcmp(entry->name, ND_DAT_TEMPORARY) == 0 ||
				      (is_shared_file(entry->name) &&
				       fstatat(entry->folder, entry->name, &status, 0) == 0 &&
				       status.st_size == 0);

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
	if (nd_tree_list(work->fd, ND_DAT_WORK_FOLDER, find_recording_file, NULL, err) == 0)
		return nd_tree_list(work->fd, ND_DAT_WORK_FOLDER, refuse_foreign, NULL, err) == 0;
	if (nd_tree_list(work->fd, ND_DAT_WORK_FOLDER, note_stream, work, err) < 0 ||
	    nd_tree_list(work->fd, ND_DAT_WORK_FOLDER, note_shared_file, work, err) < 0)
		return err->code;
	for (struct nd_shared_file *file = work->files; file; file = file->next)
		if (!file->alone)
			claim_nameless_regions(work, file);
	return work->count > 0 ||
	       nd_tree_list(work->fd, ND_DAT_WORK_FOLDER, refuse_foreign, NULL, err) == 0;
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

uint64_t nd_dat_chunk_of_name(int folder, const char *name)
{
	struct stat status;
	bool is_file = fstatat(folder, name, &status, 0) == 0 && S_ISREG(status.st_mode);
	ND_CLEANUP(nd_closep)
	int fd = is_file ? openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

	return fd < 0 ? 0 : nd_dat_chunk_of(fd);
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
