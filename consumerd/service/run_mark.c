/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/run_mark.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define HEADER "numadrain-recording 1\n"

void nd_run_mark_init(struct nd_run_mark *mark, const char *control_path)
{
	struct nd_error ignored; /* there is usually none */
	char text[64] = "";

	*mark = (struct nd_run_mark){.lock = PTHREAD_MUTEX_INITIALIZER};
	snprintf(mark->path, sizeof(mark->path), "%s.recording", control_path);

	ND_CLEANUP(nd_closep)
	int fd = nd_file_open_regular(AT_FDCWD, mark->path, O_RDONLY, NULL, &ignored);
	mark->inherited =
		fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 && nd_starts_with(text, HEADER);
	if (mark->inherited)
		mark->inherited_daemon = (pid_t)strtol(text + strlen(HEADER), NULL, 10);
}

pid_t nd_run_mark_orphan(const struct nd_run_mark *mark)
{
	pid_t daemon = mark->inherited_daemon;

	return daemon > 0 && kill(daemon, 0) == 0 ? daemon : 0;
}

static void write_file(const struct nd_run_mark *mark, pid_t daemon)
{
	struct nd_error err;
	ND_CLEANUP(nd_closep) int fd = nd_directory_replace_file(AT_FDCWD, mark->path, 0600, &err);

	if (fd < 0)
		nd_log_warning(
			"after a restart, `numadrain status` will not tell of cut sessions: %s",
			err.text);
	else
		dprintf(fd, HEADER "%d\n", nd_run_mark_orphan(mark) ?: daemon);
}

/* An orphan's sessions go on losing events, however often the engine restarts. */
static void remove_if_idle(const struct nd_run_mark *mark)
{
	if (mark->holders == 0 && !mark->stays && !nd_run_mark_orphan(mark))
		unlink(mark->path);
}

void nd_run_mark_hold(struct nd_run_mark *mark, pid_t daemon)
{
	if (!*mark->path)
		return;
	pthread_mutex_lock(&mark->lock);
	if (mark->holders++ == 0 || daemon > 0)
		write_file(mark, daemon);
	pthread_mutex_unlock(&mark->lock);
}

void nd_run_mark_release(struct nd_run_mark *mark, bool streams_were_cut)
{
	if (!*mark->path)
		return;
	pthread_mutex_lock(&mark->lock);
	mark->holders--;
	mark->stays |= streams_were_cut;
	remove_if_idle(mark);
	pthread_mutex_unlock(&mark->lock);
}

void nd_run_mark_note_resumption(struct nd_run_mark *mark, pid_t daemon)
{
	if (mark->inherited_daemon != daemon)
		return;
	mark->inherited = false;
	mark->inherited_daemon = 0;
}

void nd_run_mark_deinit(struct nd_run_mark *mark)
{
	if (*mark->path)
		remove_if_idle(mark);
}
