/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/instance/access.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static int reject_absence(struct nd_error *err)
{
	if (access("/sys/kernel/tracing", F_OK) < 0 && errno == ENOENT)
		return nd_reject(
			err, -ENODEV,
			"there is no tracefs: it needs a kernel with CONFIG_FTRACE, and its /sys");
	return nd_reject(
		err, -ENODEV,
		"tracefs is not mounted, and this process may not mount it; as root, run "
		"`mount -t tracefs nodev /sys/kernel/tracing`, or bind that into the container");
}

static int explain_refusal(const char *folder, int code, struct nd_error *err)
{
	if (code == EACCES)
		return nd_reject(
			err, -EACCES,
			"no permission to use %s; run as root, or give this user all of it",
			folder);
	if (code == EROFS)
		return nd_reject(err, -EROFS, "%s is mounted read-only; mount it writable", folder);
	/* A kernel that was locked down as it booted has made none of the files. */
	if (code == EPERM || code == ENOENT)
		return nd_reject(
			err, -EPERM,
			"the kernel is locked down, and forbids tracing (/sys/kernel/security/lockdown); "
			"boot it with lockdown=integrity or without lockdown");
	return nd_fail(err, -code, "using %s", folder);
}

int nd_tracefs_reach(struct nd_error *err)
{
	char path[PATH_MAX];

	tracefs_set_loglevel(TEP_LOG_NONE);
	tep_set_loglevel(TEP_LOG_NONE);

	const char *folder = tracefs_tracing_dir();
	if (!folder)
		return reject_absence(err);

	snprintf(path, sizeof(path), "%s/available_events", folder);
	ND_CLEANUP(nd_closep) int events = open(path, O_RDONLY | O_CLOEXEC);
	if (events < 0)
		return explain_refusal(folder, errno, err);
	snprintf(path, sizeof(path), "%s/instances", folder);
	return eaccess(path, W_OK) < 0 ? explain_refusal(folder, errno, err) : 0;
}

char *nd_tracefs_read(struct tracefs_instance *instance, const char *file, struct nd_error *err)
{
	errno = 0;

	char *text = tracefs_instance_file_read(instance, file, NULL);
	if (!text && errno == 0)
		text = strdup("");
	if (!text)
		nd_fail(err, -errno, "reading %s in tracefs", file);
	return text;
}

int nd_tracefs_write(struct tracefs_instance *instance, const char *file, const char *text,
		     struct nd_error *err)
{
	if (tracefs_instance_file_write(instance, file, text) < 0)
		return nd_fail(err, -errno, "writing '%s' to %s in tracefs", text, file);
	return 0;
}

int nd_tracefs_open(struct tracefs_instance *instance, const char *file, int flags,
		    struct nd_error *err)
{
	int fd = tracefs_instance_file_open(instance, file, flags | O_CLOEXEC);

	return fd < 0 ? nd_fail(err, -errno, "opening %s in tracefs", file) : fd;
}
