/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/destination.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "common/json.h"
#include "common/tree.h"
#include "consumerd/archive/chunk_paths.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum {
	MAX_WRAPPERS = 8
};

static int read_remotes(const struct nd_rclone *rclone, json_object **remotes, struct nd_error *err)
{
	struct nd_rclone_output output = {0};
	struct nd_rclone_call call = {.words = (const char *[]){"config", "dump", NULL},
				      .take_output = nd_rclone_collect,
				      .context = &output};
	int r = nd_rclone_run(rclone, &call, err);

	*remotes = r == 0 && output.text ? json_tokener_parse(output.text) : NULL;
	free(output.text);
	return r < 0 || *remotes ? r
				 : nd_reject(err, -EREMOTEIO, "rclone config dump gave no JSON");
}

/* As for rclone, the environment overrides the file. */
static const char *setting_of(json_object *remotes, const char *name, const char *key)
{
	json_object *remote = json_object_object_get(remotes, name);
	char variable[PATH_MAX + 32];

	snprintf(variable, sizeof(variable), "RCLONE_CONFIG_%s_%s", name, key);
	for (char *at = variable; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	return getenv(variable) ?: json_object_get_string(json_object_object_get(remote, key));
}

/* The colon that ends REMOTE or :TYPE, and any options after it. NULL for a plain path. */
static char *find_colon(char *path)
{
	char *end = path + (*path == ':');

	end += strcspn(end, ":,/");
	return *end == '/' ? NULL : strchr(end, ':');
}

/* Takes one step from a remote to what it stands for. False if that is on another machine. */
static bool unwrap(struct nd_destination *destination, json_object *remotes)
{
	struct nd_path_text outer = destination->path;
	const char *rest = find_colon(outer.text) + 1;
	char *name = outer.text;

	name[1 + strcspn(name + 1, ":,")] = '\0';
	const char *type = *name == ':' ? name + 1 : setting_of(remotes, name, "type") ?: "";
	const char *inner = setting_of(remotes, name, "remote");
	char *path = destination->path.text;

	if (strcmp(type, "local") == 0)
		return snprintf(path, PATH_MAX, "%s%s", *rest == '/' ? "" : "./", rest) < PATH_MAX;
	if (!inner || !*inner)
		return false;
	if (strcmp(type, "alias") != 0) {
		destination->kind = ND_DESTINATION_WRAPPED;
		rest = "";
	}
	return snprintf(path, PATH_MAX, "%s%s%s", inner, inner[strlen(inner) - 1] == ':' ? "" : "/",
			rest) < PATH_MAX;
}

int nd_destination_find(struct nd_destination *destination, const struct nd_rclone *rclone,
			const char *remote, struct nd_error *err)
{
	ND_CLEANUP(nd_json_putp) json_object *remotes = NULL;
	struct nd_destination found = {.kind = ND_DESTINATION_FOLDER};

	destination->kind = ND_DESTINATION_ELSEWHERE;
	snprintf(found.path.text, PATH_MAX, "%s", remote);
	if (find_colon(found.path.text) && read_remotes(rclone, &remotes, err) < 0)
		return err->code;
	for (int depth = 0; find_colon(found.path.text); depth++)
		if (depth == MAX_WRAPPERS || !unwrap(&found, remotes))
			return 0;
	*destination = found;
	return 0;
}

bool nd_destination_is(const struct nd_destination *destination, int folder)
{
	struct stat ours, theirs;

	return destination->kind == ND_DESTINATION_FOLDER &&
	       stat(destination->path.text, &theirs) == 0 && fstat(folder, &ours) == 0 &&
	       ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

void nd_destination_prepare(const struct nd_destination *destination)
{
	struct nd_error ignored; /* rclone will report the same failure */

	if (destination->kind == ND_DESTINATION_FOLDER &&
	    nd_directory_make_all(destination->path.text, &ignored) >= 0)
		chmod(destination->path.text, 0700);
}

/* Some file systems, such as FAT, have no owners or permissions. */
static int finish_file(int top, const struct nd_content_file *original, struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int folder = nd_directory_open(top, nd_path_parent(original->path).text, err);
	ND_CLEANUP(nd_closep)
	int file = folder < 0 ? folder
			      : nd_file_open_regular(folder, basename(original->path), O_RDONLY,
						     NULL, err);

	if (file < 0)
		return file;
	if (nd_file_copy_attributes(file, &original->status) < 0)
		fchmod(file, original->status.st_mode & ACCESSPERMS);
	return fsync(file) < 0 ? nd_fail(err, -errno, "flushing %s", original->path) : 0;
}

/* Some file systems refuse fsync on a directory, with EINVAL. */
static int flush_folder(int folder, struct nd_error *err)
{
	return fsync(folder) < 0 && errno != EINVAL ? nd_fail(err, -errno, "flushing a folder") : 0;
}

static int flush_subfolder(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	if (entry->type != DT_DIR)
		return 0;

	ND_CLEANUP(nd_closep) int folder = nd_directory_open(entry->folder, entry->name, err);
	if (folder < 0 || flush_folder(folder, err) < 0)
		return err->code;
	return nd_tree_descend(entry, flush_subfolder, NULL, err);
}

/* Any of the folders above may be new, up to one that we may not even read. */
static int flush_upwards(int top, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int folder = fcntl(top, F_DUPFD_CLOEXEC, 0);
	struct stat inner, outer;

	for (;;) {
		ND_CLEANUP(nd_closep) int child = nd_take_fd(&folder);

		if (flush_folder(child, err) < 0)
			return err->code;
		folder = openat(child, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (folder < 0 || fstat(child, &inner) < 0 || fstat(folder, &outer) < 0 ||
		    outer.st_dev != inner.st_dev || outer.st_ino == inner.st_ino)
			return 0;
	}
}

static int finish_folder(int top, const struct nd_contents *contents, struct nd_error *err)
{
	struct stat parent;

	for (size_t i = 0; i < contents->count; i++)
		if (finish_file(top, &contents->files[i], err) < 0)
			return err->code;
	if (fstatat(top, "..", &parent, 0) == 0)
		fchmod(top, parent.st_mode & ALLPERMS);
	if (nd_tree_list(top, ".", flush_subfolder, NULL, err) < 0)
		return err->code;
	return flush_upwards(top, err);
}

int nd_destination_finish(const struct nd_destination *destination,
			  const struct nd_contents *contents, struct nd_error *err)
{
	const char *path = destination->path.text;

	if (destination->kind == ND_DESTINATION_ELSEWHERE)
		return 0;

	ND_CLEANUP(nd_closep) int top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (top < 0)
		return nd_fail(err, -errno, "opening %s", path);
	if (destination->kind == ND_DESTINATION_WRAPPED)
		return syncfs(top) < 0 ? nd_fail(err, -errno, "flushing %s", path) : 0;
	return finish_folder(top, contents, err) < 0 ? nd_wrap(err, "%s", path) : 0;
}
