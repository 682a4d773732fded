/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "common/error.h"

#include <fts.h>
#include <stdbool.h>

/* Finds the traces under a folder, in the order of their names. Links to folders are not followed.
 *
 * `recover` walks by descriptor instead, as it may run as root in a tree that others can change. */

struct nd_found_folder {
	const char *path;
	enum nd_folder_kind {
		ND_FOLDER_OTHER, /* it may hold .dat files */
		ND_FOLDER_CTF,
		ND_FOLDER_UNFINISHED_FTRACE,
	} kind;
	FTSENT *entry;
	const FTSENT *children;
};

struct nd_finder {
	bool (*wants)(struct nd_finder *finder, const FTSENT *subfolder);
	void (*found)(struct nd_finder *finder, const struct nd_found_folder *folder);
	/* An entry cannot be read. Its `fts_errno` says why. */
	void (*failed)(struct nd_finder *finder, const FTSENT *entry);
};

int nd_find_traces(struct nd_finder *finder, const char *path, struct nd_error *err);
