/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/routed/survey.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/sinks/file/routing/layout.h"
#include "consumerd/sinks/file/routing/metadata_copy.h"
#include "consumerd/sinks/file/routing/routed.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* LTTng names the session near the start of its metadata. */
static char *read_session_name(int metadata)
{
	ND_CLEANUP(nd_ctf_metadata_deinit) struct nd_ctf_metadata ctf = {0};
	char head[ND_CTF_HEAD_SIZE];
	const ssize_t size = read(metadata, head, sizeof(head));
	struct nd_error ignored;

	if (size <= 0 || nd_ctf_metadata_parse(&ctf, head, (size_t)size, &ignored) < 0 ||
	    !*ctf.description.trace_name)
		return NULL;
	return strdup(ctf.description.trace_name);
}

/* An unfinished ftrace recording is mostly holes, and has a name for each CPU. */
static uint64_t size_of(const struct nd_tree_entry *entry, const struct stat *status)
{
	if (fnmatch("*/" ND_FTRACE_DOMAIN "/" ND_DAT_WORK_FOLDER "/*", entry->path, 0) == 0)
		return (uint64_t)status->st_blocks * 512 / MAX(status->st_nlink, 1);
	return (uint64_t)status->st_size;
}

static int inspect_file(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct nd_routed_folder *folder = context;
	struct stat status;

	if (entry->type == DT_DIR)
		return nd_tree_descend(entry, inspect_file, folder, err);

	ND_CLEANUP(nd_closep) int file = nd_routed_open_idle(entry->folder, entry->name, err);
	if (file < 0)
		return file;
	if (fstat(file, &status) < 0)
		return nd_fail(err, -errno, "reading %s", entry->path);
	if (nd_is_metadata_copy(entry->name))
		folder->session = folder->session ?: read_session_name(file);
	else if (entry->depth > 1 || strcmp(entry->name, ND_ORIGIN_FILE) != 0)
		folder->bytes += size_of(entry, &status);
	return 0;
}

static int inspect(const struct nd_tree_entry *entry, struct nd_routed_folder *folder,
		   struct nd_origin *origin, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int routed = nd_directory_open(entry->folder, entry->name, err);

	if (routed < 0 || nd_tree_list(routed, entry->path, inspect_file, folder, err) < 0)
		return err->code;
	return nd_origin_read(routed, origin, err);
}

static const char *last_names(const char *path, int count)
{
	const char *slash = strchr(path, '\0');

	while (count--)
		slash = memrchr(path, '/', slash - path);
	return slash + 1;
}

static int add_folder(const struct nd_tree_entry *entry, struct nd_routed_folders *folders,
		      struct nd_error *err)
{
	struct nd_routed_folder *folder = calloc(1, sizeof(*folder));
	struct nd_origin origin;
	struct nd_error failure;

	if (!folder)
		return nd_fail(err, -ENOMEM, "listing %s", entry->path);
	STAILQ_INSERT_TAIL(folders, folder, link);

	int r = inspect(entry, folder, &origin, &failure);
	folder->in_use = r == -EBUSY;
	folder->keep_reason = r < 0 ? strdup(failure.text) : NULL;
	folder->origin = r < 0 ? NULL : malloc(sizeof(origin));
	if (folder->origin)
		*folder->origin = origin;
	folder->path = strdup(entry->path);
	if (!folder->path || (!folder->keep_reason && !folder->origin))
		return nd_fail(err, -ENOMEM, "listing %s", entry->path);
	folder->name = last_names(folder->path, ND_ROUTED_DOMAIN);
	return 0;
}

static bool is_ours_to_prune(const struct nd_tree_entry *user_folder)
{
	unsigned long user = strtoul(user_folder->name, NULL, 10);
	struct stat status;

	return (geteuid() == 0 || geteuid() == user) &&
	       fstatat(user_folder->folder, user_folder->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       status.st_uid == user;
}

static int survey_entry(const struct nd_tree_entry *entry, void *folders, struct nd_error *err)
{
	if (entry->type != DT_DIR || !nd_routed_name_fits(entry->name, entry->depth))
		return 0;
	if (entry->depth == ND_ROUTED_USER && !is_ours_to_prune(entry))
		return 0;
	if (entry->depth == ND_ROUTED_DOMAIN)
		return add_folder(entry, folders, err);

	int r = nd_tree_descend(entry, survey_entry, folders, err);
	return r == -ENOENT ? 0 : r; /* cleared or gathered just now */
}

int nd_survey_disk(int disk, const char *path, struct nd_routed_folders *folders,
		   struct nd_error *err)
{
	return nd_tree_list(disk, path, survey_entry, folders, err);
}

void nd_routed_folders_free(struct nd_routed_folders *folders)
{
	for (struct nd_routed_folder *folder; (folder = STAILQ_FIRST(folders));) {
		STAILQ_REMOVE_HEAD(folders, link);
		free(folder->path);
		free(folder->origin);
		free(folder->session);
		free(folder->keep_reason);
		free(folder);
	}
}
