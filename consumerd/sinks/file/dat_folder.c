/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/dat_folder.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/log.h"
#include "consumerd/dat/join.h"
#include "consumerd/dat/names.h"
#include "consumerd/dat/regions.h"
#include "consumerd/sinks/file/region.h"
#include "consumerd/sinks/file/routed.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define TEMPORARY ".finishing"

enum {
	MAX_FILES = 1024
};

/* One that some of the chunk's CPUs share. */
struct shared_file {
	struct shared_file *next;
	struct nd_shared_name name;
	struct nd_cpuset cpus;
	struct nd_routed_link link; /* of one of them; `disk` is "" if they are not routed */
	int home;		    /* holds its work folder; negative if that is out of reach */
	struct nd_error error;	    /* why it is */
};

struct chunk {
	int folder, work;
	struct shared_file *files; /* by their first CPU */
	size_t count;
};

static void chunk_deinit(struct chunk *chunk)
{
	for (struct shared_file *file; (file = chunk->files); free(file)) {
		chunk->files = file->next;
		nd_closep(&file->home);
	}
	nd_closep(&chunk->work);
}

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
	struct chunk *chunk = context;
	struct shared_file **place = &chunk->files;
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
		*place = chunk->count++ < MAX_FILES ? malloc(sizeof(**place)) : NULL;
		if (!*place)
			return nd_fail(err, -ENOMEM, "listing its files");
		**place = (struct shared_file){.name = name, .link = link};
		(*place)->home = *link.disk
					 ? nd_routed_open_folder(entry, &link, &(*place)->error)
					 : nd_directory_open(chunk->folder, "", &(*place)->error);
	}
	nd_cpuset_add(&(*place)->cpus, cpu);
	return 0;
}

/* It has a good file already, but one whose holes a plain copy or an upload would fill. */
static bool make_compact_copy(int home, int data, const struct stat *status)
{
	struct nd_error err;
	ND_CLEANUP(nd_closep) int copy = nd_directory_replace_file(home, TEMPORARY, 0600, &err);

	if (copy >= 0 && nd_dat_join(copy, &data, 1, &err) == 0) {
		nd_file_copy_attributes(copy, status);
		return true;
	}
	nd_log_warning("a file in %s stays sparse: %s", nd_directory_path(home).text, err.text);
	unlinkat(home, TEMPORARY, 0);
	return false;
}

/* Gives the file the name TEMPORARY in its home. */
static int finish_file(const struct shared_file *file, const struct nd_dat_description *description,
		       struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int work = nd_directory_open(file->home, ND_DAT_WORK_FOLDER, err);
	struct stat status, of_folder;

	if (work < 0)
		return work;

	ND_CLEANUP(nd_closep)
	int data = openat(work, file->name.text, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (data < 0 || fstat(data, &status) < 0 || fstat(work, &of_folder) < 0)
		return nd_fail(err, -errno, "opening it");
	if (!S_ISREG(status.st_mode) || status.st_uid != of_folder.st_uid)
		return nd_reject(err, -EPERM, "it is not a plain file of its folder's owner");

	int has_holes = nd_dat_finish(data, description, &file->cpus, err);
	if (has_holes < 0)
		return has_holes;
	unlinkat(file->home, TEMPORARY, 0);
	if (has_holes && make_compact_copy(file->home, data, &status))
		return 0;
	return linkat(work, file->name.text, file->home, TEMPORARY, 0) < 0
		       ? nd_fail(err, -errno, "naming it")
		       : 0;
}

static int rename_temporary(int folder, const char *name, struct nd_error *err)
{
	if (renameat(folder, TEMPORARY, folder, name) < 0 || fsync(folder) < 0)
		return nd_fail(err, -errno, "naming it");
	unlinkat(folder, TEMPORARY, 0); /* which stays if both were one file */
	return 0;
}

static int publish(const struct chunk *chunk, const struct shared_file *file, const char *name,
		   const struct nd_dat_description *description, struct nd_error *err)
{
	char target[2 * PATH_MAX];

	if (file->home < 0) {
		*err = file->error;
		return err->code;
	}
	if (finish_file(file, description, err) < 0 || rename_temporary(file->home, name, err) < 0)
		return err->code;
	if (!*file->link.disk)
		return 0;
	snprintf(target, sizeof(target), "%s%s/%s", file->link.disk, file->link.folder, name);
	unlinkat(chunk->folder, TEMPORARY, 0);
	if (symlinkat(target, chunk->folder, TEMPORARY) < 0)
		return nd_fail(err, -errno, "linking to it");
	return rename_temporary(chunk->folder, name, err);
}

static int publish_all(const struct chunk *chunk, int described, struct nd_error *err)
{
	ND_CLEANUP(nd_dat_description_deinit) struct nd_dat_description description;
	size_t number = 0;
	int r = 0;

	if (nd_dat_description_read(&description, described, err) < 0)
		return nd_wrap(err, ND_DAT_WORK_FOLDER "/" ND_DAT_DESCRIPTION);
	for (const struct shared_file *file = chunk->files; file; file = file->next) {
		char name[64] = ND_DAT_FILE;
		struct nd_error failure;

		if (chunk->count > 1)
			snprintf(name, sizeof(name), ND_DAT_NUMBERED_FILE, number++);
		if (publish(chunk, file, name, &description, &failure) < 0) {
			r = nd_wrap(&failure, "%s%s%s", name, *file->link.disk ? ", on " : "",
				    file->link.disk);
			*err = failure;
		}
	}
	return r;
}

static int keep_journal(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	const struct chunk *chunk = context;

	if (nd_dat_is_journal(entry->name) &&
	    renameat(entry->folder, entry->name, chunk->folder, entry->name) < 0)
		return nd_fail(err, -errno, "moving %s", entry->path);
	return 0;
}

static int remove_work_folder(int home, struct nd_error *err)
{
	const struct nd_tree_entry work = {home, ND_DAT_WORK_FOLDER, ND_DAT_WORK_FOLDER, DT_DIR, 0};

	return home < 0 || faccessat(home, work.name, F_OK, AT_SYMLINK_NOFOLLOW) < 0
		       ? 0
		       : nd_tree_remove(&work, NULL, err);
}

/* The description goes first: without it, a later try knows that only this is left to do. */
static int tidy(struct chunk *chunk, struct nd_error *err)
{
	if (unlinkat(chunk->work, ND_DAT_DESCRIPTION, 0) == 0 && fsync(chunk->work) < 0)
		return nd_fail(err, -errno, "flushing its folder");
	for (const struct shared_file *file = chunk->files; file; file = file->next)
		if (*file->link.disk && remove_work_folder(file->home, err) < 0)
			return err->code;
	return remove_work_folder(chunk->folder, err);
}

static bool has_been_published(const struct chunk *chunk)
{
	return faccessat(chunk->folder, ND_DAT_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
	       faccessat(chunk->folder, "trace-0.dat", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int nd_dat_folder_finish(int folder, struct nd_error *err)
{
	ND_CLEANUP(chunk_deinit)
	struct chunk chunk = {folder, nd_directory_open(folder, ND_DAT_WORK_FOLDER, err), NULL, 0};

	if (chunk.work < 0)
		return chunk.work == -ENOENT ? 0 : chunk.work;
	if (nd_tree_list(chunk.work, ND_DAT_WORK_FOLDER, note_stream, &chunk, err) < 0 ||
	    nd_tree_list(chunk.work, ND_DAT_WORK_FOLDER, keep_journal, &chunk, err) < 0)
		return err->code;

	ND_CLEANUP(nd_closep)
	int described = openat(chunk.work, ND_DAT_DESCRIPTION,
			       O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	int code = described < 0 ? -errno : 0;
	bool is_done = chunk.count == 0 || (code == -ENOENT && has_been_published(&chunk));

	if (!is_done && code < 0)
		return nd_fail(err, code, "opening " ND_DAT_WORK_FOLDER "/" ND_DAT_DESCRIPTION);
	if ((!is_done && publish_all(&chunk, described, err) < 0) || tidy(&chunk, err) < 0)
		return err->code;
	return is_done ? 0 : (int)chunk.count;
}
