/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/home.h"

#include "consumerd/preload/sudo.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int make_subfolders(const struct nd_home *home)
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
	const char *place = nd_temporary_place(P_tmpdir);

	if (*place != '/' || strlen(place) + sizeof("/" ND_TEMPORARY_TEMPLATE) > sizeof(home->path))
		place = P_tmpdir;
	if (nd_temporary_make(&home->folder, place, err) < 0)
		return err->code;
	stpcpy(home->path, home->folder.path);

	int r = make_subfolders(home);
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

struct nd_sudo nd_home_find_sudo(const struct nd_home *home)
{
	struct nd_sudo sudo = {""};

	(void)!readlink(nd_home_path(home, ND_SUDO_NOTE).text, sudo.name, sizeof(sudo.name) - 1);
	return sudo;
}

void nd_home_remove(const struct nd_home *home)
{
	struct nd_temporary folder = home->folder;

	nd_temporary_remove(&folder);
}
