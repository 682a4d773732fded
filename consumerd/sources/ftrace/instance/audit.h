/* SPDX-License-Identifier: GPL-2.0-only */
/* Whether an instance is still as we set it up, and putting it back. Anybody who may use tracefs
 * can change it, and `trace-cmd reset -a` does. The calls block. */
#pragma once

#include "consumerd/sources/ftrace/instance/instance.h"

enum nd_ftrace_harm {
	ND_HARM_NONE,
	ND_HARM_DIFFERS, /* but every event is still recorded, or counted */
	ND_HARM_STOPS,	 /* events may not be recorded */
	ND_HARM_EMPTIES, /* and those that were in the rings may be gone */
};

struct nd_ftrace_findings {
	enum nd_ftrace_harm harm; /* the worst */
	char file[160];		  /* the first file that showed that much harm */
};

void nd_ftrace_findings_add(struct nd_ftrace_findings *findings, enum nd_ftrace_harm harm,
			    const char *file);

/* Records the present contents of the instance's files as the expected ones. */
int nd_ftrace_audit_prepare(struct nd_ftrace_instance *instance, struct nd_error *err);

/* Reads two files: is tracing as `on` says, and are exactly our events enabled? */
bool nd_ftrace_looks_untouched(const struct nd_ftrace_instance *instance, bool on);

/* Reads every setting, and three files for each event, and adds to `findings`. */
void nd_ftrace_audit(struct nd_ftrace_instance *instance, bool on,
		     struct nd_ftrace_findings *findings);

/* Undoes what an audit would find, as far as the kernel lets it. It removes every trigger. */
void nd_ftrace_restore(struct nd_ftrace_instance *instance, bool on);
