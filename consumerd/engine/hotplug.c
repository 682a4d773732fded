/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/engine.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"

#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>

/* The kernel updates cpusets a moment after it announces the CPU. */
#define SETTLING_TIME (100 * ND_MILLISECOND)

static void pin_drains(struct nd_timer *timer)
{
	struct nd_engine *engine = ND_CONTAINER_OF(timer, struct nd_hotplug, settled)->engine;

	for (size_t i = 0; i < engine->drain_count; i++)
		nd_drain_pin(engine->drains[i]);
}

static void uevent_arrived(struct nd_watch *watch, uint32_t events)
{
	static const char cpu_online[] = "online@/devices/system/cpu/";
	struct nd_hotplug *hotplug = ND_CONTAINER_OF(watch, struct nd_hotplug, uevents);
	char start[sizeof(cpu_online)] = "";
	bool overflowed = recv(watch->fd, start, sizeof(start) - 1, MSG_DONTWAIT) < 0;

	if (overflowed || strcmp(start, cpu_online) == 0)
		nd_loop_set_timer(hotplug->loop, &hotplug->settled, SETTLING_TIME);
}

void nd_hotplug_start(struct nd_hotplug *hotplug, struct nd_engine *engine, struct nd_loop *loop)
{
	struct sockaddr_nl kernel = {.nl_family = AF_NETLINK, .nl_groups = 1};
	struct nd_error err;

	*hotplug = (struct nd_hotplug){
		.engine = engine,
		.loop = loop,
		.uevents.ready = uevent_arrived,
		.settled.expire = pin_drains,
	};
	if (engine->drain_count == 1)
		return;

	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
	if (fd < 0 || bind(fd, (struct sockaddr *)&kernel, sizeof(kernel)) < 0 ||
	    nd_loop_watch(loop, &hotplug->uevents, fd, EPOLLIN, &err) < 0) {
		nd_log_debug("not following CPU hot-plug: %m");
		nd_closep(&fd);
	}
}

void nd_hotplug_stop(struct nd_hotplug *hotplug)
{
	if (!hotplug->uevents.watched)
		return;
	nd_loop_cancel_timer(hotplug->loop, &hotplug->settled);
	nd_loop_cancel_watch(hotplug->loop, &hotplug->uevents);
	close(hotplug->uevents.fd);
}
