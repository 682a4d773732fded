/* SPDX-License-Identifier: GPL-2.0-only */
/* Survives what a traced program can do to its ring. Truncating the file makes our reads raise
 * SIGBUS, and scribbling on it between our check and the library's use can trip an assertion there.
 * The library's own guard retries a faulting access for ever, in the releases that Debian has. */
#pragma once

#include <setjmp.h>
#include <urcu/list.h>

struct nd_guarded_files {
	struct cds_list_head link;
	const int *fds; /* NULL unless they are guarded */
	unsigned count;
};

/* Once, before any ring exists. */
void nd_guard_install(void);

/* Any thread. Between these two calls, a page truncated from one of the files reads as zeros in any
 * mapping of ours or the library's. Removal accepts a zeroed struct. */
void nd_guard_add_files(struct nd_guarded_files *files, const int *fds, unsigned count);
void nd_guard_remove_files(struct nd_guarded_files *files);

/* Evaluates `expression`, or `fallback` if that faults. `expression` must hold no lock or
 * allocation, as a fault leaves it half-way. */
#define ND_GUARDED(expression, fallback)               \
	({                                             \
		sigjmp_buf escape_;                    \
		__typeof__(expression) result_;        \
		if (sigsetjmp(escape_, 0) == 0) {      \
			nd_guard_set_escape(&escape_); \
			result_ = (expression);        \
		} else {                               \
			result_ = (fallback);          \
		}                                      \
		nd_guard_set_escape(NULL);             \
		result_;                               \
	})

void nd_guard_set_escape(sigjmp_buf *escape);
