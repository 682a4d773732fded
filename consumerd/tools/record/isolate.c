/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/sessiond.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <lttng/ust-ctl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* Through this page, root's session daemon tells programs whether it is running. */
#define WAIT_PAGE "/dev/shm/" LTTNG_UST_WAIT_FILENAME

static int copy_link(const struct nd_tree_entry *entry)
{
	char target[PATH_MAX] = "";

	if (readlinkat(entry->folder, entry->name, target, sizeof(target) - 1) < 0)
		return -1;
	return symlink(target, entry->path);
}

static int bind_back(const struct nd_tree_entry *entry)
{
	if ((entry->type == DT_DIR ? mkdir(entry->path, 0755) : mknod(entry->path, S_IFREG, 0)) < 0)
		return -1;
	return mount(nd_fd_path(entry->folder, entry->name).text, entry->path, NULL,
		     MS_BIND | MS_REC, NULL);
}

static int restore_entry(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	if (strcmp(entry->name, "lttng") == 0)
		return 0;
	if ((entry->type == DT_LNK ? copy_link(entry) : bind_back(entry)) < 0 && errno != ENOENT)
		return nd_fail(err, -errno, "mounting %s", entry->path);
	return 0;
}

/* A mount on /run/lttng alone would not last: the machine's daemon deletes that folder when it
 * stops, which detaches it. The rest of /run may hold the output, disks or name service sockets. */
static int replace_run_folder(struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int real = open("/var/run", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (real < 0 ||
	    mount("numadrain", "/var/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
		return nd_fail(err, -errno, "mounting a private /var/run");
	return nd_tree_list(real, "/var/run", restore_entry, NULL, err);
}

/* The rest of /dev/shm stays shared, because it may hold the output. */
static int replace_wait_page(const struct nd_home *home, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int real = open(WAIT_PAGE, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct nd_home_path private = nd_home_path(home, "wait-page");

	if (real < 0)
		return 0; /* no daemon runs, and no program waits for one */
	if (mknod(private.text, S_IFREG | 0600, 0) < 0 ||
	    truncate(private.text, getpagesize()) < 0 ||
	    mount(private.text, nd_fd_path(real, "").text, NULL, MS_BIND, NULL) < 0)
		return nd_fail(err, -errno, "mounting a private " WAIT_PAGE);
	return 0;
}

static int write_setting(const char *path, const char *text)
{
	ND_CLEANUP(nd_closep) int file = open(path, O_WRONLY | O_CLOEXEC);

	return file < 0 || write(file, text, strlen(text)) < 0 ? -1 : 0;
}

/* Gives an ordinary user the right to mount, under the same ids. */
static int enter_user_namespace(void)
{
	char users[32], groups[32];

	snprintf(users, sizeof(users), "%u %u 1", geteuid(), geteuid());
	snprintf(groups, sizeof(groups), "%u %u 1", getegid(), getegid());
	if (unshare(CLONE_NEWUSER) < 0 || write_setting("/proc/self/uid_map", users) < 0 ||
	    write_setting("/proc/self/setgroups", "deny") < 0)
		return -1;
	return write_setting("/proc/self/gid_map", groups);
}

int nd_isolate(const struct nd_home *home, struct nd_error *err)
{
	if (getuid() != 0 && enter_user_namespace() < 0)
		return nd_reject(err, -EPERM, "cannot use a user namespace (%m)");
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
		return nd_reject(err, -EPERM, "cannot use a mount namespace (%m)");
	if (replace_run_folder(err) < 0 || replace_wait_page(home, err) < 0)
		return err->code = -EIO;
	return 0;
}
