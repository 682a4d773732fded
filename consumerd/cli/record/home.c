/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/record/home.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define TEMPLATE "/numadrain-XXXXXX"

static int furnish(const struct nd_home *home)
{
	/* A command that root starts may change user, and must still reach the socket. */
	mode_t mode = getuid() == 0 ? 0711 : 0700;

	if (mkdir(nd_home_path(home, ND_HOME_EMPTY_FOLDER).text, 0700) < 0 ||
	    mkdir(nd_home_path(home, ND_HOME_RUN_FOLDER).text, 0700) < 0 ||
	    chmod(nd_home_path(home, ND_HOME_RUN_FOLDER).text, mode) < 0 ||
	    chmod(home->path, mode) < 0)
		return -errno;
	return 0;
}

int nd_home_create(struct nd_home *home, struct nd_error *err)
{
	const char *parent = getenv("TMPDIR");

	if (!parent || *parent != '/' || strlen(parent) + sizeof(TEMPLATE) > sizeof(home->path))
		parent = P_tmpdir;
	snprintf(home->path, sizeof(home->path), "%s" TEMPLATE, parent);
	if (!mkdtemp(home->path))
		return nd_fail(err, -errno, "creating a temporary folder in %s", parent);

	int r = furnish(home);
	if (r < 0) {
		nd_home_remove(home);
		return nd_fail(err, r, "preparing %s", home->path);
	}
	return 0;
}

struct nd_home_path nd_home_path(const struct nd_home *home, const char *name)
{
	struct nd_home_path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", home->path, name);
	return path;
}

void nd_home_remove(const struct nd_home *home)
{
	ND_CLEANUP(nd_closep) int folder = open(home->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct nd_error err;

	if (folder < 0 && errno == ENOENT)
		return;
	if (folder >= 0 && nd_tree_empty(folder, home->path, &err) < 0)
		nd_log_warning("%s", err.text);
	else if (rmdir(home->path) < 0)
		nd_log_warning("deleting %s: %m", home->path);
}
