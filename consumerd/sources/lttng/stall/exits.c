/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/exits.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/sources/lttng/wire/dialect.h"

#include <errno.h>
#include <lttng/ust-ctl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>

#define WAIT_PAGE "/dev/shm/" LTTNG_UST_WAIT_FILENAME
#define BURST (50 * ND_MILLISECOND)

static void burst_ended(struct nd_timer *timer)
{
	struct nd_exits *exits = ND_CONTAINER_OF(timer, struct nd_exits, burst);

	exits->seen(exits);
}

static void unmapped(struct nd_watch *watch, uint32_t events)
{
	struct nd_exits *exits = ND_CONTAINER_OF(watch, struct nd_exits, watch);
	struct inotify_event ignored[64];

	if (read(exits->inotify, ignored, sizeof(ignored)) > 0 && !exits->burst.set)
		nd_loop_set_timer(exits->loop, &exits->burst, BURST);
}

void nd_exits_find_wait_page(char path[PATH_MAX])
{
	const char *folders = getenv("LTTNG_UST_CTL_PATH");

	if (nd_dialect->has_run_folder_variables && folders)
		snprintf(path, PATH_MAX, "%.*s/" LTTNG_UST_WAIT_FILENAME,
			 (int)strcspn(folders, ":"), folders);
	else if (getuid() != 0)
		snprintf(path, PATH_MAX, WAIT_PAGE "-%u", getuid());
	else
		snprintf(path, PATH_MAX, WAIT_PAGE);
}

static int watch_wait_page(struct nd_exits *exits, const char *path, struct nd_error *err)
{
	exits->inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (exits->inotify < 0 || inotify_add_watch(exits->inotify, path, IN_CLOSE) < 0)
		return nd_fail(err, -errno, "watching %s", path);
	return nd_loop_watch(exits->loop, &exits->watch, exits->inotify, EPOLLIN, err);
}

void nd_exits_watch(struct nd_exits *exits, struct nd_loop *loop, const char *wait_page,
		    void (*seen)(struct nd_exits *exits))
{
	struct nd_error err;

	*exits = (struct nd_exits){
		.seen = seen, .loop = loop, .watch.ready = unmapped, .burst.expire = burst_ended};
	if (watch_wait_page(exits, wait_page, &err) < 0 && err.code != -ENOENT)
		nd_log_warning_once("a killed writer may be noticed late: %s", err.text);
}

void nd_exits_deinit(struct nd_exits *exits)
{
	if (!exits->loop)
		return;
	nd_loop_cancel_watch(exits->loop, &exits->watch);
	nd_loop_cancel_timer(exits->loop, &exits->burst);
	nd_closep(&exits->inotify);
}
