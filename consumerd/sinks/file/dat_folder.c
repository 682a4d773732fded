/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/dat_folder.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/log.h"
#include "consumerd/formats/dat/join.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/formats/dat/regions.h"
#include "consumerd/formats/sidecar/ending.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

struct publishing {
	const struct nd_dat_work *chunk;
	struct nd_dat_description description;
	bool numbered, copies;
	size_t count; /* of the names that have been given */
};

/* The files that are copied together. */
struct sources {
	struct nd_dat_regions *files;
	size_t count;
	struct stat status; /* of the last */
};

/* Optional: the sparse file is valid, but a plain copy or an upload would fill its holes. */
static bool make_compact_copy(int home, int data, const struct stat *status)
{
	struct nd_error err;
	ND_CLEANUP(nd_closep)
	int copy = nd_directory_replace_file(home, ND_DAT_TEMPORARY, 0600, &err);

	if (copy >= 0 && nd_dat_join(copy, &data, 1, &err) == 0) {
		nd_file_copy_attributes(copy, status);
		return true;
	}
	nd_log_warning("a file in %s stays sparse: %s", nd_directory_path(home).text, err.text);
	unlinkat(home, ND_DAT_TEMPORARY, 0);
	return false;
}

/* Gives the file the name ND_DAT_TEMPORARY in its home. */
static int finish_file(const struct nd_shared_file *file,
		       const struct nd_dat_description *description, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int work = nd_shared_file_open_folder(file, err);
	struct stat status;
	ND_CLEANUP(nd_closep)
	int data = work < 0 ? work : nd_shared_file_open(file, work, O_RDWR, &status, err);

	if (data < 0)
		return data;

	int has_holes = nd_dat_finish(data, description, &file->cpus, err);
	if (has_holes < 0)
		return has_holes;
	unlinkat(file->home, ND_DAT_TEMPORARY, 0);
	if (has_holes && make_compact_copy(file->home, data, &status))
		return 0;
	return linkat(work, file->name.text, file->home, ND_DAT_TEMPORARY, 0) < 0
		       ? nd_fail(err, -errno, "naming it")
		       : 0;
}

static int rename_temporary(int folder, const char *name, struct nd_error *err)
{
	if (renameat(folder, ND_DAT_TEMPORARY, folder, name) < 0 || fsync(folder) < 0)
		return nd_fail(err, -errno, "naming it");
	unlinkat(folder, ND_DAT_TEMPORARY, 0); /* which stays if both were one file */
	return 0;
}

/* Gives ND_DAT_TEMPORARY in the file's home the next name. */
static int publish(struct publishing *publishing, const struct nd_shared_file *file,
		   const char *name, struct nd_error *err)
{
	const int folder = publishing->chunk->folder;
	char target[2 * PATH_MAX];

	if (rename_temporary(file->home, name, err) < 0)
		return err->code;
	if (!*file->link.disk)
		return 0;
	snprintf(target, sizeof(target), "%s%s/%s", file->link.disk, file->link.folder, name);
	unlinkat(folder, ND_DAT_TEMPORARY, 0);
	if (symlinkat(target, folder, ND_DAT_TEMPORARY) < 0)
		return nd_fail(err, -errno, "linking to it");
	return rename_temporary(folder, name, err);
}

static struct nd_shared_name name_of(const struct publishing *publishing)
{
	struct nd_shared_name name = {ND_DAT_FILE};

	if (publishing->numbered)
		snprintf(name.text, sizeof(name.text), ND_DAT_NUMBERED_FILE, publishing->count);
	return name;
}

static bool share_disk(const struct nd_shared_file *a, const struct nd_shared_file *b)
{
	return strcmp(a->link.disk, b->link.disk) == 0;
}

/* If a CPU is alone in a file, all those of its disk are copied together. Returns the first such
 * file on the disk of `file`, or NULL. */
static const struct nd_shared_file *leader_of(const struct nd_dat_work *chunk,
					      const struct nd_shared_file *file)
{
	const struct nd_shared_file *other = chunk->files;

	while (other && !(other->alone && share_disk(other, file)))
		other = other->next;
	return other;
}

static void sources_deinit(struct sources *sources)
{
	for (size_t i = 0; i < sources->count; i++)
		close(sources->files[i].fd);
	free(sources->files);
}

static int open_sources(struct sources *sources, const struct nd_dat_work *chunk,
			const struct nd_shared_file *leader, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int work = nd_shared_file_open_folder(leader, err);

	if (work < 0)
		return work;
	sources->files = calloc(chunk->count, sizeof(*sources->files));
	if (!sources->files)
		return nd_fail(err, -ENOMEM, "listing its files");
	for (const struct nd_shared_file *file = chunk->files; file; file = file->next) {
		if (!share_disk(file, leader))
			continue;

		int fd = nd_shared_file_open(file, work, O_RDWR, &sources->status, err);
		if (fd < 0)
			return fd;
		sources->files[sources->count++] = (struct nd_dat_regions){fd, &file->cpus};
	}
	return 0;
}

/* Splits the copy into several files if the file size limit requires it. */
static int copy_sources(struct publishing *publishing, const struct nd_shared_file *leader,
			const struct sources *sources, struct nd_error *err)
{
	for (uint64_t done = 0;; publishing->count++) {
		ND_CLEANUP(nd_closep)
		int copy = nd_directory_replace_file(leader->home, ND_DAT_TEMPORARY, 0600, err);
		int more =
			copy < 0 ? copy
				 : nd_dat_join_regions(copy, &publishing->description,
						       sources->files, sources->count, &done, err);

		if (more < 0)
			return more;
		nd_file_copy_attributes(copy, &sources->status);
		publishing->numbered |= more;
		if (publish(publishing, leader, name_of(publishing).text, err) < 0)
			return err->code;
		if (!more)
			return 0;
	}
}

static int remove_copy(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	const struct publishing *publishing = context;

	if (entry->type == DT_REG && nd_dat_is_file(entry->name) &&
	    nd_dat_chunk_of_name(entry->folder, entry->name) ==
		    publishing->description.heading.chunk)
		unlinkat(entry->folder, entry->name, 0);
	return 0;
}

/* An earlier try may have split the pages at other places, and some copies without the rest would
 * pass for the whole. */
static void remove_copies(struct publishing *publishing, int home)
{
	struct nd_error ignored; /* copying reports the same error */

	unlinkat(home, ND_DAT_TEMPORARY, 0);
	nd_tree_list(home, "", remove_copy, publishing, &ignored);
}

static int publish_copies(struct publishing *publishing, const struct nd_shared_file *leader,
			  struct nd_error *err)
{
	ND_CLEANUP(sources_deinit) struct sources sources = {0};

	if (open_sources(&sources, publishing->chunk, leader, err) < 0)
		return err->code;
	remove_copies(publishing, leader->home);
	if (copy_sources(publishing, leader, &sources, err) < 0) {
		remove_copies(publishing, leader->home);
		return err->code;
	}
	for (size_t i = 0; i < sources.count; i++)
		if (lseek(sources.files[i].fd, 0, SEEK_END) > 0 &&
		    nd_dat_stamp(sources.files[i].fd, &publishing->description.heading, err) < 0)
			return err->code;
	return 0;
}

static int publish_in_place(struct publishing *publishing, const struct nd_shared_file *file,
			    struct nd_error *err)
{
	if (finish_file(file, &publishing->description, err) < 0)
		return err->code;
	return publish(publishing, file, name_of(publishing).text, err);
}

/* A file that was cut short can end in part of a page, which no reader can use. */
static int set_torn_page_aside(const struct publishing *publishing,
			       const struct nd_shared_file *file, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int work = nd_shared_file_open_folder(file, err);
	uint64_t size = 0;
	ND_CLEANUP(nd_closep)
	int fd =
		work < 0 ? work : nd_file_open_regular(work, file->name.text, O_RDONLY, &size, err);
	const uint64_t start = file->alone ? ND_DAT_LONE_OFFSET : ND_DAT_HEAD_ROOM;
	const size_t length = fd < 0 || size < start
				      ? 0
				      : (size - start) % publishing->description.heading.page_size;
	char name[NAME_MAX + 32];

	if (length == 0)
		return 0;
	snprintf(name, sizeof(name), ".%s.torn", file->name.text + (*file->name.text == '.'));

	ND_CLEANUP(nd_closep)
	int aside = nd_directory_replace_file(file->home, name, ND_TRACE_FILE_MODE, err);
	if (aside < 0)
		return aside;
	if (sendfile(aside, fd, &(off_t){(off_t)(size - length)}, length) != (ssize_t)length ||
	    fdatasync(aside) < 0)
		return nd_fail(err, -errno, "writing %s", name);
	nd_log_warning("%s/%s has the last %zu bytes of the recording, which are not a whole page",
		       nd_directory_path(file->home).text, name, length);
	return 0;
}

/* Returns the number of files. */
static int publish_all(struct publishing *publishing, struct nd_error *err)
{
	const struct nd_dat_work *chunk = publishing->chunk;
	int r = 0;

	for (const struct nd_shared_file *file = chunk->files; file; file = file->next)
		if (set_torn_page_aside(publishing, file, err) < 0)
			return err->code;
	for (const struct nd_shared_file *file = chunk->files; file; file = file->next) {
		const struct nd_shared_file *leader = leader_of(chunk, file);
		struct nd_error failure;

		if (leader && leader != file)
			continue;
		if ((leader ? publish_copies : publish_in_place)(publishing, file, &failure) < 0) {
			r = nd_wrap(&failure, "%s%s%s", name_of(publishing).text,
				    *file->link.disk ? ", on " : "", file->link.disk);
			*err = failure;
		}
		publishing->count++;
	}
	return r ?: (int)publishing->count;
}

/* A link whose disk is away can only be an earlier try's. */
static int refuse_name_clash(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	const struct publishing *publishing = context;
	const uint64_t chunk = nd_dat_chunk_of_name(entry->folder, entry->name);
	struct nd_routed_link link;
	bool is_needed = nd_dat_is_numbered_file(entry->name)
				 ? publishing->numbered || publishing->copies
				 : !publishing->numbered;

	if (!nd_dat_is_file(entry->name) || !is_needed ||
	    chunk == publishing->description.heading.chunk ||
	    (chunk == 0 && nd_routed_link_read(entry, &link)))
		return 0;
	return nd_reject(err, -EEXIST, "%s is of another recording; move it out of the way",
			 entry->name);
}

static void publishing_deinit(struct publishing *publishing)
{
	nd_dat_description_deinit(&publishing->description);
}

/* Changes nothing on disk. Returns the minimum number of files. */
static int publishing_init(struct publishing *publishing, const struct nd_dat_work *chunk,
			   struct nd_error *err)
{
	int count = 0;

	*publishing = (struct publishing){.chunk = chunk};
	for (const struct nd_shared_file *file = chunk->files; file; file = file->next) {
		count += (leader_of(chunk, file) ?: file) == file;
		publishing->copies |= file->alone;
	}
	publishing->numbered = count > 1;
	if (nd_dat_work_describe(chunk, &publishing->description, err) < 0 ||
	    nd_tree_list(chunk->folder, "", refuse_name_clash, publishing, err) < 0)
		return err->code;
	return count;
}

static int keep_sidecar(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	const struct nd_dat_work *chunk = context;

	if (nd_dat_is_sidecar(entry->name) &&
	    renameat(entry->folder, entry->name, chunk->folder, entry->name) < 0)
		return nd_fail(err, -errno, "moving %s", entry->path);
	return 0;
}

static int note_last_times(const struct nd_tree_entry *entry, void *times, struct nd_error *err)
{
	if (!nd_dat_is_file(entry->name) || nd_dat_chunk_of_name(entry->folder, entry->name) == 0)
		return 0;

	ND_CLEANUP(nd_closep)
	int fd = openat(entry->folder, entry->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? nd_fail(err, -errno, "opening %s", entry->name)
		      : nd_dat_find_last_times(fd, times, err);
}

static int end_as_cut(struct nd_dat_work *chunk, unsigned cpu, uint64_t last_time,
		      struct nd_error *err)
{
	struct nd_ending ending;
	char name[32];

	snprintf(name, sizeof(name), ND_DAT_STREAM_PREFIX "%u", cpu);

	int r = nd_ending_read(chunk->folder, name, &ending, err);
	chunk->was_cut |= r < 0 || ending.cut;
	if (r != -ENOENT && r != -EBADMSG)
		return 0;
	return nd_ending_write(chunk->folder, name, &(struct nd_ending){true, last_time}, "",
			       ND_TRACE_FILE_MODE, err);
}

static int end_cpus_as_cut(struct nd_dat_work *chunk, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) uint64_t *times = calloc(ND_MAX_CPUS, sizeof(*times));
	struct nd_cpuset named = {0};

	if (!times)
		return nd_fail(err, -ENOMEM, "noting where it was cut");
	if (nd_tree_list(chunk->folder, "", note_last_times, times, err) < 0)
		return err->code;
	for (const struct nd_shared_file *file = chunk->files; file; file = file->next)
		named = nd_cpuset_or(&named, &file->named);
	for (unsigned cpu = 0; cpu < ND_MAX_CPUS; cpu++)
		if ((times[cpu] > 0 || nd_cpuset_has(&named, cpu)) &&
		    end_as_cut(chunk, cpu, times[cpu], err) < 0)
			return err->code;
	return 0;
}

static int remove_work_file(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	bool is_our_copy = strcmp(entry->name, ND_DAT_FILE) == 0 &&
			   nd_dat_chunk_of_name(entry->folder, entry->name) != 0;

	return entry->type != DT_DIR && (is_our_copy || nd_dat_is_work_file(entry->name))
		       ? nd_tree_remove(entry, NULL, err)
		       : 0;
}

/* It stays if somebody has put files of their own there. */
static int remove_work_folder(int home, struct nd_error *err)
{
	const struct nd_tree_entry work = {home, ND_DAT_WORK_FOLDER, ND_DAT_WORK_FOLDER, DT_DIR, 0};

	if (home < 0 || !nd_file_exists(home, work.name))
		return 0;
	if (nd_tree_descend(&work, remove_work_file, NULL, err) < 0)
		return err->code;
	if (unlinkat(home, work.name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY)
		return nd_fail(err, -errno, "deleting %s", work.path);
	return 0;
}

/* The description goes before the pages: without it, a later try knows that only this is left to
 * do. That also makes room for the endings on a full disk. */
static int tidy(struct nd_dat_work *chunk, bool was_left, struct nd_error *err)
{
	if (unlinkat(chunk->fd, ND_DAT_DESCRIPTION, 0) == 0 && fsync(chunk->fd) < 0)
		return nd_fail(err, -errno, "flushing its folder");
	if (was_left && chunk->count > 0 && end_cpus_as_cut(chunk, err) < 0)
		return err->code;
	for (const struct nd_shared_file *file = chunk->files; file; file = file->next)
		if (*file->link.disk && remove_work_folder(file->home, err) < 0)
			return err->code;
	return remove_work_folder(chunk->folder, err);
}

/* A file says which chunk it is of only once it has been finished, or copied. */
static bool may_be_deleted(const struct nd_shared_file *file, uint64_t published)
{
	struct nd_error err;
	uint64_t size;
	ND_CLEANUP(nd_closep) int work = nd_shared_file_open_folder(file, &err);
	ND_CLEANUP(nd_closep)
	int fd = work < 0 ? work
			  : nd_file_open_regular(work, file->name.text, O_RDONLY, &size, &err);

	return fd < 0 ? fd == -ENOENT && file->home >= 0
		      : size == 0 || nd_dat_chunk_of(fd) == published;
}

static bool needs_only_tidying(const struct nd_dat_work *chunk)
{
	const uint64_t published = nd_dat_chunk_of_name(chunk->folder, ND_DAT_FILE)
					   ?: nd_dat_chunk_of_name(chunk->folder, "trace-0.dat");

	for (const struct nd_shared_file *file = chunk->files; file; file = file->next)
		if (published == 0 || nd_file_exists(chunk->fd, ND_DAT_DESCRIPTION) ||
		    !may_be_deleted(file, published))
			return false;
	return true;
}

int nd_dat_work_check(const struct nd_dat_work *chunk, struct nd_error *err)
{
	ND_CLEANUP(publishing_deinit) struct publishing publishing = {0};

	return needs_only_tidying(chunk) ? 0 : publishing_init(&publishing, chunk, err);
}

static int finish(struct nd_dat_work *chunk, bool was_left, struct nd_error *err)
{
	ND_CLEANUP(publishing_deinit) struct publishing publishing = {0};
	int files = needs_only_tidying(chunk) ? 0 : publishing_init(&publishing, chunk, err);

	if (files < 0 || nd_tree_list(chunk->fd, ND_DAT_WORK_FOLDER, keep_sidecar, chunk, err) < 0)
		return err->code;
	if (files > 0)
		files = publish_all(&publishing, err);
	return files < 0 || tidy(chunk, was_left, err) < 0 ? err->code : files;
}

int nd_dat_work_recover(struct nd_dat_work *chunk, struct nd_error *err)
{
	return finish(chunk, true, err);
}

int nd_dat_folder_finish(int folder, struct nd_error *err)
{
	ND_CLEANUP(nd_dat_work_deinit) struct nd_dat_work work;
	int found = nd_dat_work_init(&work, folder, err);

	return found == 1 ? finish(&work, false, err) : found;
}
