/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/output.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define DOMAIN "ust"

static int open_output(const struct nd_record_output *output, struct nd_error *err)
{
	int folder = open(output->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return folder < 0 ? nd_fail(err, -errno, "opening %s", output->path) : folder;
}

static int create_named(struct nd_record_output *output, const char *path, struct nd_error *err)
{
	int created = nd_directory_make_all(path, err);

	if (created < 0)
		return created;
	output->created = created;
	return realpath(path, output->path) ? 0 : nd_fail(err, -errno, "opening %s", path);
}

static int create_dated(struct nd_record_output *output, struct nd_error *err)
{
	time_t now = time(NULL);
	char name[64];
	size_t length = strftime(name, sizeof(name), "numadrain-%Y%m%d-%H%M%S", localtime(&now));

	for (unsigned next = 2; mkdir(name, 0777) < 0; next++) {
		if (errno != EEXIST)
			return nd_fail(err, -errno, "creating ./%s (-o names another folder)",
				       name);
		snprintf(name + length, sizeof(name) - length, ".%u", next);
	}
	output->created = true;
	return realpath(name, output->path) ? 0 : nd_fail(err, -errno, "opening %s", name);
}

static int refuse_used(const struct nd_record_output *output, struct nd_error *err)
{
	return nd_reject(err, -ENOTEMPTY, "%s is not empty; record into a new folder",
			 output->path);
}

static int refuse_entry(const struct nd_tree_entry *entry, void *output, struct nd_error *err)
{
	return strcmp(entry->name, "lost+found") == 0 ? 0 : refuse_used(output, err);
}

int nd_record_output_claim(struct nd_record_output *output, const char *path, struct nd_error *err)
{
	if ((path ? create_named(output, path, err) : create_dated(output, err)) < 0)
		return err->code;

	ND_CLEANUP(nd_closep) int folder = open_output(output, err);
	if (folder < 0 || nd_tree_list(folder, output->path, refuse_entry, output, err) < 0)
		return err->code;

	/* Of two recordings that both found the folder empty, only one can make this. */
	if (mkdirat(folder, DOMAIN, 0770) == 0)
		return 0;
	return errno == EEXIST ? refuse_used(output, err)
			       : nd_fail(err, -errno, "writing to %s", output->path);
}

void nd_record_output_release_if_unused(const struct nd_record_output *output)
{
	struct nd_error ignored;
	ND_CLEANUP(nd_closep) int folder = open_output(output, &ignored);

	if (folder >= 0 && unlinkat(folder, DOMAIN, AT_REMOVEDIR) == 0 && output->created)
		rmdir(output->path);
}

void nd_record_output_remove_empty_folders(const struct nd_record_output *output)
{
	struct nd_error ignored;
	ND_CLEANUP(nd_closep) int folder = open_output(output, &ignored);
	ND_CLEANUP(nd_closep) int domain = nd_directory_open(folder, DOMAIN, &ignored);

	if (domain >= 0)
		nd_tree_prune(domain);
}
