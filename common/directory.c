/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/directory.h"

#include "common/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
	MAKE_NOTHING = 0
};

struct nd_path_text nd_fd_path(int fd, const char *name)
{
	struct nd_path_text path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d%s%s", fd, *name ? "/" : "", name);
	return path;
}

struct nd_path_text nd_directory_path(int directory)
{
	struct nd_path_text path;
	ssize_t length = readlink(nd_fd_path(directory, "").text, path.text, sizeof(path.text) - 1);

	path.text[MAX(length, 0)] = '\0';
	return path;
}

static int open_child(int parent, const char *name, mode_t mode)
{
	bool made = mode != MAKE_NOTHING && mkdirat(parent, name, mode) == 0;

	if (mode != MAKE_NOTHING && !made && errno != EEXIST)
		return -errno;

	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (made)
		fchmod(fd, mode); /* whatever the umask */
	return fd;
}

int nd_directory_make(int top, const char *path, mode_t mode, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int current = fcntl(top, F_DUPFD_CLOEXEC, 0);
	char *rest = strdupa(path);
	const char *name;

	if (current < 0)
		return nd_fail(err, -errno, "opening folder %s", path);
	while ((name = strsep(&rest, "/"))) {
		if (!*name)
			continue;
		if (strcmp(name, "..") == 0)
			return nd_reject(err, -EINVAL, "folder %s leads outside its parent", path);

		int child = open_child(current, name, mode);
		if (child < 0)
			return nd_fail(err, child, "opening folder %s", path);
		close(current);
		current = child;
	}
	return nd_take_fd(&current);
}

int nd_directory_open(int top, const char *path, struct nd_error *err)
{
	return nd_directory_make(top, path, MAKE_NOTHING, err);
}

int nd_directory_make_all(const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *partial = strdup(path);
	bool created = false;

	if (!partial)
		return nd_fail(err, -ENOMEM, "creating %s", path);
	for (size_t end = 1; end <= strlen(path); end++) {
		if ((path[end] && path[end] != '/') || path[end - 1] == '/')
			continue;
		partial[end] = '\0';
		created = mkdir(partial, 0777) == 0;
		if (!created && errno != EEXIST)
			return nd_fail(err, -errno, "creating %s", partial);
		partial[end] = path[end];
	}
	return created;
}

int nd_directory_replace_file(int directory, const char *name, mode_t mode, struct nd_error *err)
{
	const int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
	int fd = openat(directory, name, flags, mode);

	if (fd < 0 && errno == EEXIST && unlinkat(directory, name, 0) == 0)
		fd = openat(directory, name, flags, mode);
	if (fd < 0)
		return nd_fail(err, -errno, "creating %s", name);
	fchmod(fd, mode); /* whatever the umask */
	return fd;
}
