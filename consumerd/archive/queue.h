/* SPDX-License-Identifier: GPL-2.0-only */
/* The entries on disk: a JSON file each, in a folder that several processes may share.
 * docs/archive.md has the format.
 *
 * Threads: any. */
#pragma once

#include "common/error.h"
#include "consumerd/archive/entry.h"

#include <uuid/uuid.h>

struct nd_queue_id {
	char text[UUID_STR_LEN];
};

/* The entry lasts for the call. It is NULL if the file is unreadable, and `problem` says why. */
typedef void nd_queue_visitor(const char *file, const struct nd_archive_entry *entry,
			      const struct nd_error *problem, void *context);

/* Makes the folder if need be, and returns its descriptor. */
int nd_queue_open(const char *path, struct nd_error *err);

/* The same for equal folders and names. */
struct nd_queue_id nd_queue_id_of(const struct nd_archive_entry *entry);

/* Returns once it is durable. An entry that is already there stays as it is. */
int nd_queue_put(int queue, const struct nd_archive_entry *entry, struct nd_error *err);

/* Visits the oldest first. */
int nd_queue_read(int queue, nd_queue_visitor *visit, void *context, struct nd_error *err);

/* Returns a descriptor that keeps other processes off the entry. Fails with -EAGAIN while one has
 * it, and with -ENOENT if one has dealt with it. */
int nd_queue_claim(int queue, const struct nd_queue_id *id, struct nd_error *err);

void nd_queue_remove(int queue, const struct nd_queue_id *id);
