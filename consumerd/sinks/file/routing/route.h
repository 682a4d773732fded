/* SPDX-License-Identifier: GPL-2.0-only */
/* Stream files on another disk than their trace's folder (see layout.h). Every call can block. */
#pragma once

#include "consumerd/sinks/file/home.h"

#include <limits.h>

struct nd_route {
	const struct nd_file_home *home;
	const char *disk;
	const char *directory; /* within the trace's folder */
};

/* As the daemon: makes sure that the trace's owner has a folder on the disk. */
int nd_route_admit_owner(const struct nd_route *route, struct nd_error *err);

typedef int nd_file_creator(int directory, const char *name, mode_t mode, struct nd_error *err);

/* As the owner: creates the file, and a link of the same name in `link_directory`. Returns the
 * file's descriptor. */
int nd_route_create(const struct nd_route *route, int link_directory, const char *name,
		    nd_file_creator *create, struct nd_error *err);

/* The disk that such a link leads to, or "" for a file that is no link. False if it is neither. */
bool nd_route_read_link(const struct nd_route *route, int link_directory, const char *name,
			char disk[PATH_MAX]);

/* As the owner: removes a file, if it is there. */
int nd_route_remove(const struct nd_route *route, const char *name, struct nd_error *err);

/* As the owner: removes the folders that hold no stream file any more. */
void nd_route_remove_empty_folders(const struct nd_route *route);
