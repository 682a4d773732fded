/* SPDX-License-Identifier: GPL-2.0-only */
/* Loads the kernel's descriptions of its events, tasks and symbols out of a trace.dat. */
#pragma once

#include "consumerd/formats/dat/description.h"
#include "consumerd/tools/trace/ftrace/formats.h"
#include "consumerd/tools/trace/ftrace/layout.h"

/* After a failure `*formats` has what could be read, or is NULL if no page can be understood. */
int nd_dat_load_descriptions(const struct nd_dat_file *file, const struct nd_dat_layout *layout,
			     const struct nd_selection *selection,
			     struct nd_ftrace_formats **formats, struct nd_error *err);

/* The same from an unfinished chunk's description, whose parts it frees. */
int nd_dat_take_description(struct nd_dat_description *description,
			    const struct nd_selection *selection,
			    struct nd_ftrace_formats **formats, struct nd_error *err);
