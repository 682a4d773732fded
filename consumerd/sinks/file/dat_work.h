/* SPDX-License-Identifier: GPL-2.0-only */
/* What the work folder of an unfinished ftrace chunk holds. The calls block. */
#pragma once

#include "common/cpuset.h"
#include "consumerd/formats/dat/description.h"
#include "consumerd/sinks/file/region.h"
#include "consumerd/sinks/file/routing/routed.h"

#include <sys/stat.h>

#define ND_DAT_TEMPORARY ".finishing"

/* A data file that some of the chunk's CPUs share, or that one has to itself. */
struct nd_shared_file {
	struct nd_shared_file *next;
	struct nd_shared_name name;
	struct nd_cpuset named; /* the CPUs whose names lead to it */
	struct nd_cpuset cpus;	/* whose pages it may have */
	bool alone;
	struct nd_routed_link link; /* of one of them; `disk` is "" if they are not routed */
	int home;		    /* holds its work folder; negative if that is out of reach */
	struct nd_error error;	    /* why `home` is negative */
};

struct nd_dat_work {
	int folder, fd;		      /* the chunk's, and its work folder */
	struct nd_shared_file *files; /* by their first CPU */
	size_t count;
	bool was_cut; /* once it is recovered: not every CPU had ended in order */
};

/* Returns 1, with the work folder locked; or 0 if there is none, or if the folder of that name is
 * not a recording's. Deinitialize it in any case. */
int nd_dat_work_init(struct nd_dat_work *work, int folder, struct nd_error *err);
void nd_dat_work_deinit(struct nd_dat_work *work);

/* Whether a recording makes files of that name in a work folder. */
bool nd_dat_is_work_file(const char *name);

/* Deinitialize the description in any case. */
int nd_dat_work_describe(const struct nd_dat_work *work, struct nd_dat_description *description,
			 struct nd_error *err);

/* Fails with -EBUSY while any of its files is open for writing. */
int nd_dat_work_check_idle(const struct nd_dat_work *work, struct nd_error *err);

/* The chunk id in the file's heading, following a link; or 0. */
uint64_t nd_dat_chunk_of_name(int folder, const char *name);

/* These return a descriptor: of the work folder that holds the file, and of the file in that. */
int nd_shared_file_open_folder(const struct nd_shared_file *file, struct nd_error *err);
int nd_shared_file_open(const struct nd_shared_file *file, int folder, int access,
			struct stat *status, struct nd_error *err);
