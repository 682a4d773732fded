/* SPDX-License-Identifier: GPL-2.0-only */
#include "config/config.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define DEFAULT_NAME "numadrain/config.yaml"

static bool default_path(uid_t user, char path[PATH_MAX])
{
	const char *xdg = getenv("XDG_CONFIG_HOME");
	const char *home = getenv("HOME");

	if (user == 0)
		return snprintf(path, PATH_MAX, "/etc/" DEFAULT_NAME) < PATH_MAX;
	if (xdg && *xdg == '/')
		return snprintf(path, PATH_MAX, "%s/" DEFAULT_NAME, xdg) < PATH_MAX;
	if (home && *home == '/')
		return snprintf(path, PATH_MAX, "%s/.config/" DEFAULT_NAME, home) < PATH_MAX;
	return false;
}

static bool is_dev_null(const struct stat *status)
{
	return S_ISCHR(status->st_mode) && status->st_rdev == makedev(1, 3);
}

/* A pipe will not do: more than one process reads the file, and a daemon must not wait on it. */
static int resolve(const char *name, char path[PATH_MAX], struct nd_error *err)
{
	struct stat status;

	if (*name == '\0')
		return nd_reject(err, -ENOENT, "the configuration file's name is empty");
	if (stat(name, &status) < 0)
		return nd_fail(err, -errno, "%s", name);
	if (S_ISDIR(status.st_mode))
		return nd_reject(err, -EISDIR, "%s: is a directory; name the YAML file itself",
				 name);
	if (!S_ISREG(status.st_mode) && !is_dev_null(&status))
		return nd_reject(err, -EINVAL,
				 "%s: is a %s; the configuration must be a regular file", name,
				 S_ISFIFO(status.st_mode) ? "pipe" : "device or socket");
	if (!realpath(name, path))
		return nd_fail(err, -errno, "%s", name);
	return 1;
}

int nd_config_locate(const char *given, uid_t user, char path[PATH_MAX], struct nd_error *err)
{
	const char *from_environment = getenv("NUMADRAIN_CONFIG");
	char usual[PATH_MAX];
	struct stat status;

	if (given)
		return resolve(given, path, err);
	if (from_environment && *from_environment)
		return resolve(from_environment, path, err) < 0 ? nd_wrap(err, "NUMADRAIN_CONFIG")
								: 1;
	/* lstat, because a dangling link there is a mistake rather than a wish for the defaults. */
	if (!default_path(user, usual) || lstat(usual, &status) < 0)
		return 0;
	return resolve(usual, path, err);
}
