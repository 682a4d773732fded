/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/control/health.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/socket.h"
#include "consumerd/sources/lttng/wire/dialect.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* As long as LTTng lets its own threads go without progress. */
#define STUCK_AFTER (20 * ND_SECOND)

/* The protocol names the stock consumer's threads. */
enum {
	HEALTH_CHANNELS = 1 << 0,
	HEALTH_METADATA = 1 << 1,
	HEALTH_DATA = 1 << 2,
	HEALTH_COMMANDS = 1 << 3,
	HEALTH_TIMERS = 1 << 4,
};

struct nd_health {
	struct nd_engine *engine;
	struct nd_loop *control;
	int listener;
	pthread_t thread;
	char path[PATH_MAX];
	ino_t inode;
};

static ino_t inode_at(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 ? status.st_ino : 0;
}

static bool is_stuck(uint64_t busy_since)
{
	return busy_since != ND_NEVER && nd_now() > busy_since + STUCK_AFTER;
}

static uint64_t stuck_threads(const struct nd_health *health)
{
	const struct nd_engine *engine = health->engine;
	uint64_t stuck = 0;

	if (is_stuck(nd_loop_busy_since(health->control)))
		stuck |= HEALTH_CHANNELS | HEALTH_COMMANDS |
			 (nd_dialect->lacks_timer_health ? 0 : HEALTH_TIMERS);
	for (size_t i = 0; i < engine->drain_count; i++)
		if (is_stuck(nd_drain_busy_since(engine->drains[i])))
			stuck |= HEALTH_DATA;
	if (is_stuck(nd_loop_busy_since(nd_drain_loop(nd_engine_drain_of(engine, 0)))))
		stuck |= HEALTH_METADATA;
	return stuck;
}

static void answer(const struct nd_health *health, int client)
{
	struct nd_error ignored; /* the client's trouble */
	uint32_t request;

	nd_socket_set_timeout(client, 1);
	if (nd_socket_receive(client, &request, sizeof(request), &ignored) < 0)
		return;

	uint64_t stuck = stuck_threads(health);
	nd_socket_send(client, &stuck, sizeof(stuck), &ignored);
}

static void *serve(void *argument)
{
	const struct nd_health *health = argument;

	for (;;) {
		ND_CLEANUP(nd_closep)
		int client = accept4(health->listener, NULL, NULL, SOCK_CLOEXEC);

		if (client >= 0)
			answer(health, client);
		else if (errno == EINVAL) /* shut down */
			return NULL;
		else
			sleep(1); /* out of descriptors, most likely */
	}
}

void nd_health_find_path(char path[PATH_MAX], enum nd_lttng_domain domain)
{
	const char *consumer = domain == ND_LTTNG_UST ? "ustconsumerd64" : "kconsumerd";
	const char *run_folder = getenv("LTTNG_RUNDIR");
	const char *home = getenv("LTTNG_HOME") ?: getenv("HOME");
	const struct passwd *user = home ? NULL : getpwuid(getuid());

	if (nd_dialect->has_run_folder_variables && run_folder)
		snprintf(path, PATH_MAX, "%s/%s/health", run_folder, consumer);
	else if (getuid() == 0)
		snprintf(path, PATH_MAX, "/var/run/lttng/%s/health", consumer);
	else
		snprintf(path, PATH_MAX, "%s/.lttng/%s/health", user ? user->pw_dir : home ?: "", consumer);
}

static int share_with_group(const char *path, gid_t group, struct nd_error *err)
{
	/* In a user namespace the group may have no number. */
	if ((chown(path, 0, group) < 0 && errno != EINVAL) || chmod(path, 0660) < 0)
		return nd_fail(err, -errno, "opening %s to group %u", path, group);
	return 0;
}

int nd_health_start(struct nd_health **result, struct nd_engine *engine, struct nd_loop *control,
		    const char *path, gid_t group, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) struct nd_health *health = malloc(sizeof(*health));

	if (!health)
		return nd_fail(err, -ENOMEM, "making the health socket");
	health->engine = engine;
	health->control = control;
	snprintf(health->path, sizeof(health->path), "%s", path);
	health->listener = nd_socket_listen(health->path, err);
	if (health->listener < 0)
		return err->code;
	health->inode = inode_at(health->path);
	if ((getuid() == 0 && share_with_group(health->path, group, err) < 0) ||
	    nd_thread_start(&health->thread, "nd-health", serve, health, err) < 0) {
		unlink(health->path);
		close(health->listener);
		return err->code;
	}
	*result = ND_TAKE(health);
	return 0;
}

void nd_health_stop(struct nd_health *health)
{
	if (!health)
		return;
	/* The next session daemon may have attached while this one's files were being finished. */
	if (inode_at(health->path) == health->inode)
		unlink(health->path);
	shutdown(health->listener, SHUT_RDWR);
	pthread_join(health->thread, NULL);
	close(health->listener);
	free(health);
}
