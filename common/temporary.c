/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/temporary.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "common/log.h"
#include "common/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* The folder's name stays out of the command line, which `pkill -f numadrain` would match. */
#define CLEANER "trap '' HUP INT TERM; read -r _; exec rm -rf --one-file-system -- \"$FOLDER\""

struct mark_text {
	char text[64];
};

/* With the inode in it, a copy of the folder is not taken for ours. */
static struct mark_text mark_text(const struct stat *folder)
{
	struct mark_text mark = {0};

	snprintf(mark.text, sizeof(mark.text), "numadrain-temporary 1\n%ju\n",
		 (uintmax_t)folder->st_ino);
	return mark;
}

static int remove_unless_mark(const struct nd_tree_entry *entry, void *context,
			      struct nd_error *err)
{
	return strcmp(entry->name, ND_TEMPORARY_MARK) == 0 ? 0 : nd_tree_remove(entry, NULL, err);
}

/* The mark goes last, so that an interrupted removal can be finished. NFS keeps a name for a file
 * that is open, so it is closed first. */
static int remove_folder(int folder, int *mark, const char *path, struct nd_error *err)
{
	int r = nd_tree_list(folder, path, remove_unless_mark, NULL, err);

	nd_closep(mark);
	if (r < 0)
		return r;
	unlinkat(folder, ND_TEMPORARY_MARK, 0);
	return rmdir(path) < 0 ? nd_fail(err, -errno, "deleting %s", path) : 0;
}

static int remove_if_abandoned(const struct nd_tree_entry *entry, void *context,
			       struct nd_error *err)
{
	struct mark_text found = {0};
	struct stat status;

	if (fnmatch("numadrain-??????", entry->name, 0) != 0)
		return 0;

	ND_CLEANUP(nd_closep) int folder = openat(entry->folder, entry->name, FOLDER_FLAGS);
	if (folder < 0 || fstat(folder, &status) < 0 || status.st_uid != geteuid())
		return 0;

	ND_CLEANUP(nd_closep)
	int mark = nd_file_open_regular(folder, ND_TEMPORARY_MARK, O_RDWR, NULL, err);
	if (mark >= 0 && read(mark, found.text, sizeof(found.text) - 1) > 0 &&
	    strcmp(found.text, mark_text(&status).text) == 0 && flock(mark, LOCK_EX | LOCK_NB) == 0)
		remove_folder(folder, &mark, entry->path, err);
	return 0;
}

static void sweep(const char *place)
{
	ND_CLEANUP(nd_closep) int folder = open(place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct nd_error ignored;

	if (folder >= 0)
		nd_tree_list(folder, place, remove_if_abandoned, NULL, &ignored);
}

/* The text is written only under the lock, so no sweep takes a folder that is in use. */
static void write_mark(struct nd_temporary *temporary)
{
	struct stat status;

	temporary->mark = openat(temporary->folder, ND_TEMPORARY_MARK,
				 O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (temporary->mark >= 0 && flock(temporary->mark, LOCK_EX | LOCK_NB) == 0 &&
	    fstat(temporary->folder, &status) == 0)
		dprintf(temporary->mark, "%s", mark_text(&status).text);
}

/* In a session of its own, which a signal to our process group does not reach. */
static void start_cleaner(struct nd_temporary *temporary)
{
	ND_CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
	ND_CLEANUP(posix_spawnattr_destroy) posix_spawnattr_t attributes;
	char folder[PATH_MAX + 8];
	int ends[2];

	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	snprintf(folder, sizeof(folder), "FOLDER=%s", temporary->path);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return;
	if (posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO) != 0 ||
	    posix_spawn_file_actions_addclosefrom_np(&actions, STDOUT_FILENO) != 0 ||
	    posix_spawn(&temporary->cleaner, "/bin/sh", &actions, &attributes,
			(char *[]){"sh", "-c", CLEANER, NULL},
			(char *[]){folder, "PATH=/usr/bin:/bin", NULL}) != 0)
		temporary->cleaner = 0;
	close(ends[0]);
	temporary->lifeline = ends[1];
}

/* Does nothing to the cleaner in a fork, as it is not that process's child. */
static void stop_cleaner(struct nd_temporary *temporary)
{
	if (temporary->cleaner > 0 && waitpid(temporary->cleaner, NULL, WNOHANG) == 0 &&
	    kill(temporary->cleaner, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(temporary->cleaner, NULL, 0));
	nd_closep(&temporary->lifeline);
}

const char *nd_temporary_place(const char *usual)
{
	const char *chosen = getenv("TMPDIR");

	return chosen && *chosen ? chosen : usual;
}

int nd_temporary_make(struct nd_temporary *temporary, const char *place, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *path = NULL;

	sweep(place);
	if (asprintf(&path, "%s/" ND_TEMPORARY_TEMPLATE, place) < 0)
		path = NULL;
	if (!path || !mkdtemp(path))
		return nd_fail(err, -errno, "creating a temporary folder in %s", place);

	int folder = open(path, FOLDER_FLAGS);
	if (folder < 0) {
		nd_fail(err, -errno, "opening %s", path);
		rmdir(path);
		return err->code;
	}
	/* The mark and the cleaner are optional: the disk may be full, or processes short. */
	*temporary = (struct nd_temporary){.path = ND_TAKE(path), .folder = folder, .lifeline = -1};
	write_mark(temporary);
	start_cleaner(temporary);
	return 0;
}

void nd_temporary_remove(struct nd_temporary *temporary)
{
	struct nd_error err;

	if (!temporary->path)
		return;
	if (remove_folder(temporary->folder, &temporary->mark, temporary->path, &err) < 0 &&
	    access(temporary->path, F_OK) == 0)
		nd_log_warning("%s", err.text);
	stop_cleaner(temporary);
	close(temporary->folder);
	free(ND_TAKE(temporary->path));
}
