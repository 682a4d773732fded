/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading the kernel's small text files. Which of them exist depends on the kernel's version and
 * build and on the container, so a missing one is an answer, not an error. */
#pragma once

#include "common/cpuset.h"

#include <glob.h>

/* The text of the file at the formatted path, without its last newline, to be freed; or NULL. */
char *nd_sysfs_read(const char *format, ...) ND_PRINTF(1, 2);

/* A list such as "0-3,8"; empty if the file is missing or holds something else. */
struct nd_cpuset nd_sysfs_read_set(const char *format, ...) ND_PRINTF(1, 2);

/* The paths that match the formatted pattern, for globfree. */
glob_t nd_sysfs_find(const char *format, ...) ND_PRINTF(1, 2);

/* The real path behind a link, to be freed; or NULL. */
char *nd_sysfs_resolve(const char *link);

/* A file that there was no memory or descriptor to read looks missing too. This gives the negative
 * errno of the last such read by this thread since the previous call, or 0. */
int nd_sysfs_take_shortage(void);

/* Adds the node of the device at `folder`, a real path, if it has one. Cuts `folder` short. */
void nd_sysfs_add_device_node(struct nd_cpuset *nodes, char *folder);
