/* SPDX-License-Identifier: GPL-2.0-only */
/* The local files of one entry. Its owner may have planted anything among them, so every call acts
 * as that user, and follows no link but one into the layout of that user's routed files. */
#pragma once

#include "common/directory.h"
#include "common/identity.h"
#include "consumerd/archive/entry.h"

#include <sys/stat.h>

struct nd_content_file {
	char *path;	    /* within the folder */
	struct stat status; /* as it was when last opened */
};

struct nd_contents {
	const struct nd_archive_entry *entry;
	struct nd_identity owner;
	struct nd_path_text path; /* where the folder is now */
	int folder;

	struct nd_content_file *files;
	size_t count, capacity;
	size_t strays; /* other links, pipes and so on, which are left alone */
};

/* The ID of the file system that has `path`, or its nearest existing ancestor. */
uint64_t nd_file_system_at(const char *path);

/* Finds the folder, or fails with -ENOENT. Needs nd_contents_deinit either way. */
int nd_contents_init(struct nd_contents *contents, const struct nd_archive_entry *entry,
		     struct nd_error *err);
void nd_contents_deinit(struct nd_contents *contents);

int nd_contents_list(struct nd_contents *contents, struct nd_error *err);

/* Returns a descriptor for reading, or -EBUSY if some process has the file open for writing. */
int nd_contents_open(struct nd_contents *contents, struct nd_content_file *file,
		     struct nd_error *err);

/* Fails with -EBUSY if a file has changed since it was opened, or one has been added. */
int nd_contents_check_unchanged(struct nd_contents *contents, struct nd_error *err);

/* Deletes the files that are as they were when opened, then the folders that this empties. Goes on
 * after a failure, and returns the last. */
int nd_contents_delete(struct nd_contents *contents, struct nd_error *err);
