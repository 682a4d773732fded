/* SPDX-License-Identifier: GPL-2.0-only */
/* An output that one process fills with folders named by time: ftrace's chunks, or snapshots. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum {
	ND_CHUNK_NAME_SIZE = 48
};

/* Makes it if need be, and returns it, locked against other processes. */
int nd_output_folder_claim(const char *path, struct nd_error *err);

/* Creates and returns PREFIX TIME-NUMBER, with the first number from `number` that is free. */
int nd_dated_folder_make(int top, const char *prefix, time_t time, unsigned number,
			 char name[ND_CHUNK_NAME_SIZE], struct nd_error *err);

/* "20261226T163000Z-7", which sorts by time. */
bool nd_is_chunk_name(const char *name);

/* quota.c: keeping the dated folders of an output, here called chunks, within a size. It blocks. */

/* The disk space that the chunks take. */
uint64_t nd_quota_measure(int output);

/* Deletes the oldest finished chunks, with their routed files, until all take no more than `limit`
 * of their disks. The one named `open` stays, even if the clock has been set back. */
void nd_quota_enforce(int output, const char *path, uint64_t limit, const char *open);
