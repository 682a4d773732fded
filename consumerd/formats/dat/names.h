/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of an ftrace chunk are called (docs/ftrace-files.md). */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>

#define ND_FTRACE_DOMAIN "ftrace"

/* In the chunk's folder until it is finished. It holds the description, and a name for each CPU. */
#define ND_DAT_WORK_FOLDER "unfinished"
#define ND_DAT_DESCRIPTION "description"
#define ND_DAT_STREAM_PREFIX "ftrace_"
#define ND_DAT_SHARED_FILE ".pages" /* on each disk; the CPUs' names are hard links to it */

/* Afterwards: this, or one numbered file for each disk. */
#define ND_DAT_FILE "trace.dat"
#define ND_DAT_NUMBERED_FILE "trace-%zu.dat"

static inline bool nd_dat_is_numbered_file(const char *name)
{
	return fnmatch("trace-+([0-9]).dat", name, FNM_EXTMATCH) == 0;
}

static inline bool nd_dat_is_file(const char *name)
{
	return fnmatch("trace?(-+([0-9])).dat", name, FNM_EXTMATCH) == 0;
}

/* A CPU's journal, its ending, or the mark that stands until it has one. */
static inline bool nd_dat_is_sidecar(const char *name)
{
	return fnmatch("." ND_DAT_STREAM_PREFIX "+([0-9]).@(journal|ended|unfinished)", name,
		       FNM_EXTMATCH) == 0;
}
