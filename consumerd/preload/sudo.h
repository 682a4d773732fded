/* SPDX-License-Identifier: GPL-2.0-only */
/* When an ordinary user runs sudo or its like, no library is preloaded into it, and it drops the
 * variables that lead to the recording. Whoever starts it leaves a note, so that `record` can say
 * that events may be missing. */
#pragma once

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* In the recording's LTTNG_HOME: a symbolic link whose text is the program's name. */
#define ND_SUDO_NOTE "sudo"

/* `file` is about to be run. This can follow a vfork, and may change errno. */
static inline void nd_note_sudo(const char *home, const char *file)
{
	static const char *const known[] = {"sudo", "su", "doas", "pkexec", "run0"};
	const char *slash = strrchr(file, '/'), *name = slash ? slash + 1 : file;

	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++) {
		if (strcmp(name, known[i]) != 0 || getuid() == 0 ||
		    (slash && access(file, X_OK) < 0))
			continue;

		const int folder = open(home, O_PATH | O_CLOEXEC);
		if (folder >= 0) {
			(void)!symlinkat(name, folder, ND_SUDO_NOTE);
			close(folder);
		}
	}
}
