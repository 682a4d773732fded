/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/contents.h"

#include "common/cleanup.h"
#include "consumerd/archive/chunk_paths.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/sinks/file/routing/metadata_copy.h"
#include "consumerd/sinks/file/routing/routed.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#define TOP "./" /* what a walk's paths start with */

/* A file's name in the trace's folder, and where its bytes are. */
struct location {
	int folder;
	const char *name;
	int routed_folder; /* -1 unless it is a link */
	struct nd_routed_link link;
};

struct open_request {
	const struct nd_contents *contents;
	struct nd_content_file *file;
};

/* Unlike nd_directory_open, this needs no right to list the folders on the way. A link could lead
 * through /proc to this process's own descriptors. */
static int open_without_links(const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int current = open("/", O_PATH | O_CLOEXEC);
	char *rest = strdupa(path);

	for (const char *name; current >= 0 && (name = strsep(&rest, "/"));) {
		int child = openat(current, *name ? name : ".",
				   O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		if (child < 0)
			return nd_fail(err, -errno, "opening %s", path);
		close(current);
		current = child;
	}
	return current < 0 ? nd_fail(err, -errno, "opening %s", path) : nd_take_fd(&current);
}

/* Returns whether it was empty, and is gone. */
static bool remove_folder(const char *path)
{
	struct nd_error ignored;
	ND_CLEANUP(nd_closep) int parent = open_without_links(nd_path_parent(path).text, &ignored);

	return parent >= 0 && unlinkat(parent, basename(path), AT_REMOVEDIR) == 0;
}

uint64_t nd_file_system_at(const char *path)
{
	struct nd_path_text nearest;
	struct statvfs status;

	snprintf(nearest.text, PATH_MAX, "%s", path);
	while (statvfs(*nearest.text ? nearest.text : "/", &status) < 0) {
		if (!*nearest.text)
			return 0;
		nearest = nd_path_parent(nearest.text);
	}
	return status.f_fsid;
}

static int open_if_our_chunk(const struct nd_tree_entry *found, void *context, struct nd_error *err)
{
	struct nd_contents *contents = context;

	if (!nd_chunk_is_named(contents->entry, found->name))
		return 0;
	snprintf(contents->path.text, PATH_MAX, "%s/%s", found->path,
		 basename(contents->entry->folder));
	nd_closep(&contents->folder);
	contents->folder = open_without_links(contents->path.text, err);
	return MIN(contents->folder, 0);
}

/* The old place is tried first, so that a rename cannot slip between the two looks. The new one
 * wins, as another chunk may have the old name by now. */
static int find_folder(void *argument, struct nd_error *err)
{
	struct nd_contents *contents = argument;
	const struct nd_archive_entry *entry = contents->entry;
	char path[PATH_MAX + sizeof(ND_ARCHIVES)];

	snprintf(contents->path.text, PATH_MAX, "%s", entry->folder);
	contents->folder = open_without_links(entry->folder, err);
	if (contents->folder >= 0 ? !entry->rotated : contents->folder != -ENOENT)
		return MIN(contents->folder, 0);

	snprintf(path, sizeof(path), "%s/" ND_ARCHIVES, nd_chunk_output(entry).text);
	ND_CLEANUP(nd_closep) int archives = open_without_links(path, err);
	int r = archives < 0 ? archives
			     : nd_tree_list(archives, path, open_if_our_chunk, contents, err);
	if (r < 0 && r != -ENOENT)
		return r;
	return contents->folder < 0 ? nd_reject(err, -ENOENT, "it is missing") : 0;
}

int nd_contents_init(struct nd_contents *contents, const struct nd_archive_entry *entry,
		     struct nd_error *err)
{
	*contents = (struct nd_contents){.entry = entry, .folder = -1};
	if (nd_identity_init(&contents->owner, entry->uid, entry->gid, err) < 0)
		return err->code;
	return nd_identity_run(&contents->owner, find_folder, contents, err);
}

static void free_files(struct nd_contents *contents)
{
	for (size_t i = 0; i < contents->count; i++)
		free(contents->files[i].path);
	free(contents->files);
}

void nd_contents_deinit(struct nd_contents *contents)
{
	free_files(contents);
	nd_closep(&contents->folder);
	nd_identity_deinit(&contents->owner);
}

static bool read_own_link(const struct nd_contents *contents, const struct nd_tree_entry *found,
			  struct nd_routed_link *link)
{
	return nd_routed_link_read(found, link) && link->owner == contents->owner.uid;
}

static int add_file(struct nd_contents *contents, const char *path, struct nd_error *err)
{
	if (contents->count == contents->capacity) {
		size_t capacity = 2 * contents->capacity + 16;
		void *files = reallocarray(contents->files, capacity, sizeof(*contents->files));

		if (!files)
			return nd_fail(err, -ENOMEM, "listing its files");
		contents->files = files;
		contents->capacity = capacity;
	}

	char *copy = strdup(path);
	if (!copy)
		return nd_fail(err, -ENOMEM, "listing its files");
	contents->files[contents->count++] = (struct nd_content_file){.path = copy};
	return 0;
}

static int note_entry(const struct nd_tree_entry *found, void *context, struct nd_error *err)
{
	struct nd_contents *contents = context;

	if (strlen(found->path) >= PATH_MAX)
		return nd_fail(err, -ENAMETOOLONG, "listing %s", found->name);
	/* Its sparse files would go up as terabytes of zeros. */
	if (strcmp(found->path, TOP ND_DAT_WORK_FOLDER) == 0)
		return nd_reject(err, -EBUSY, "it is unfinished, until `numadrain recover`");
	if (found->type == DT_DIR)
		return nd_tree_descend(found, note_entry, contents, err);

	struct nd_routed_link link;
	if (found->type == DT_REG || read_own_link(contents, found, &link))
		return add_file(contents, found->path + strlen(TOP), err);
	contents->strays++;
	return 0;
}

static int list_files(void *argument, struct nd_error *err)
{
	struct nd_contents *contents = argument;

	return nd_tree_list(contents->folder, TOP, note_entry, contents, err);
}

int nd_contents_list(struct nd_contents *contents, struct nd_error *err)
{
	return nd_identity_run(&contents->owner, list_files, contents, err);
}

static void location_deinit(struct location *location)
{
	nd_closep(&location->folder);
	nd_closep(&location->routed_folder);
}

static int open_idle(int folder, const char *name, const char *label, struct stat *status,
		     struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (file < 0 || fstat(file, status) < 0)
		return nd_fail(err, -errno, "opening %s", label);
	if (!S_ISREG(status->st_mode))
		return nd_reject(err, -EINVAL, "%s is not a regular file", label);
	if (!nd_routed_is_still_idle(file))
		return nd_reject(err, -EBUSY, "%s is still being written", label);
	fcntl(file, F_SETLEASE, F_UNLCK); /* no writer is to wait for an upload */
	return nd_take_fd(&file);
}

/* Needs location_deinit, after a failure too. */
static int open_located(const struct nd_contents *contents, const char *path,
			struct location *location, struct stat *status, struct nd_error *err)
{
	const char *target = location->link.target;

	location->routed_folder = -1;
	location->name = basename(path);
	location->folder = nd_directory_open(contents->folder, nd_path_parent(path).text, err);
	if (location->folder < 0)
		return location->folder;

	const struct nd_tree_entry found = {.folder = location->folder, .name = location->name};
	if (!read_own_link(contents, &found, &location->link))
		return open_idle(location->folder, location->name, path, status, err);

	location->routed_folder = open_without_links(nd_path_parent(target).text, err);
	int file = location->routed_folder < 0 ? location->routed_folder
					       : open_idle(location->routed_folder,
							   basename(target), target, status, err);
	return file < 0 ? nd_wrap(err, "following %s", path) : file;
}

static int open_file(void *argument, struct nd_error *err)
{
	const struct open_request *open_request = argument;
	ND_CLEANUP(location_deinit) struct location location;

	return open_located(open_request->contents, open_request->file->path, &location,
			    &open_request->file->status, err);
}

int nd_contents_open(struct nd_contents *contents, struct nd_content_file *file,
		     struct nd_error *err)
{
	return nd_identity_run(&contents->owner, open_file, &(struct open_request){contents, file},
			       err);
}

static bool is_unchanged(const struct stat *then, const struct stat *now)
{
	return then->st_dev == now->st_dev && then->st_ino == now->st_ino &&
	       then->st_size == now->st_size && then->st_mtim.tv_sec == now->st_mtim.tv_sec &&
	       then->st_mtim.tv_nsec == now->st_mtim.tv_nsec;
}

int nd_contents_check_unchanged(struct nd_contents *contents, struct nd_error *err)
{
	ND_CLEANUP(free_files)
	struct nd_contents now = {.owner = contents->owner, .folder = contents->folder};

	if (nd_contents_list(&now, err) < 0)
		return err->code;
	if (now.count != contents->count)
		return nd_reject(err, -EBUSY, "files have come or gone during the upload");
	for (size_t i = 0; i < now.count; i++) {
		ND_CLEANUP(nd_closep) int file = nd_contents_open(&now, &now.files[i], err);

		if (file < 0)
			return file;
		if (!is_unchanged(&contents->files[i].status, &now.files[i].status))
			return nd_reject(err, -EBUSY, "%s has changed during the upload",
					 now.files[i].path);
	}
	return 0;
}

/* Stops short of the session's folder, in which other chunks may be appearing. */
static void remove_empty_routed_folders(const struct nd_routed_link *link)
{
	const char *session = strchr(strchr(link->folder, '/') + 1, '/') + 1;
	char daemon_path[2 * PATH_MAX];
	struct nd_error ignored;

	snprintf(daemon_path, sizeof(daemon_path), "%s%.*s", link->disk,
		 (int)(session - link->folder), link->folder);
	ND_CLEANUP(nd_closep) int daemon = open_without_links(daemon_path, &ignored);
	if (daemon >= 0)
		nd_routed_tidy(daemon, session);
}

/* The link goes first: one that dangled after a kill would look like a missing disk. */
static int delete_file(const struct nd_contents *contents, const struct nd_content_file *file,
		       struct nd_error *err)
{
	ND_CLEANUP(location_deinit) struct location location;
	struct stat status = {0};
	ND_CLEANUP(nd_closep)
	int opened = open_located(contents, file->path, &location, &status, err);

	if (opened < 0)
		return opened;
	nd_closep(&opened);
	if (!is_unchanged(&file->status, &status))
		return nd_reject(err, -ESTALE, "%s has changed since", file->path);

	const struct nd_tree_entry found = {.folder = location.folder, .name = location.name};
	bool owns_target =
		location.routed_folder >= 0 && nd_routed_link_owns(&found, &location.link);
	if (unlinkat(location.folder, location.name, 0) < 0)
		return nd_fail(err, -errno, "deleting %s", file->path);
	if (!owns_target)
		return 0;
	if (unlinkat(location.routed_folder, basename(location.link.target), 0) < 0)
		return nd_fail(err, -errno, "deleting %s", location.link.target);

	nd_metadata_copy_remove_if_alone(location.routed_folder);

	/* Only a folder that has just become empty is worth the walk. Kernel streams have none. */
	if (!strchr(location.link.in_folder, '/') ||
	    remove_folder(nd_path_parent(location.link.target).text))
		remove_empty_routed_folders(&location.link);
	return 0;
}

static int delete_all(void *argument, struct nd_error *err)
{
	const struct nd_contents *contents = argument;
	const char *path = contents->path.text;
	struct nd_error problem;
	int r = 0;

	for (size_t i = 0; i < contents->count; i++) {
		if (delete_file(contents, &contents->files[i], &problem) < 0) {
			*err = problem;
			r = problem.code;
		}
	}
	nd_tree_prune(contents->folder);

	/* Anywhere else, a session daemon may be about to use the folder again. */
	if ((contents->entry->snapshot || nd_chunk_is_in_archives(path)) && remove_folder(path))
		remove_folder(nd_path_parent(path).text);
	return r;
}

int nd_contents_delete(struct nd_contents *contents, struct nd_error *err)
{
	return nd_identity_run(&contents->owner, delete_all, contents, err);
}
