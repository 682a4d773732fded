/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/placement/routes.h"

#include <stdio.h>
#include <stdlib.h>

void nd_routes_init(struct nd_routes *routes, const struct nd_plan *plan)
{
	*routes = (struct nd_routes){.lock = PTHREAD_MUTEX_INITIALIZER, .plan = plan};
}

void nd_routes_deinit(struct nd_routes *routes)
{
	nd_plan_free(routes->reloaded);
	free(routes->failed);
}

void nd_routes_replace(struct nd_routes *routes, struct nd_plan *plan)
{
	pthread_mutex_lock(&routes->lock);
	struct nd_plan *old = routes->reloaded;
	routes->plan = routes->reloaded = plan;
	routes->failed_count = 0;
	routes->generation++;
	pthread_mutex_unlock(&routes->lock);
	nd_plan_free(old);
}

static bool has_failed(const struct nd_routes *routes, dev_t device)
{
	for (size_t i = 0; i < routes->failed_count; i++)
		if (routes->failed[i] == device)
			return true;
	return false;
}

bool nd_routes_note_failure(struct nd_routes *routes, dev_t device)
{
	pthread_mutex_lock(&routes->lock);
	dev_t *grown =
		has_failed(routes, device)
			? NULL
			: reallocarray(routes->failed, routes->failed_count + 1, sizeof(dev_t));
	if (grown) {
		routes->failed = grown;
		grown[routes->failed_count++] = device;
		routes->generation++;
	}
	pthread_mutex_unlock(&routes->lock);
	return grown;
}

bool nd_routes_has_failed(struct nd_routes *routes, dev_t device)
{
	pthread_mutex_lock(&routes->lock);
	bool failed = has_failed(routes, device);
	pthread_mutex_unlock(&routes->lock);
	return failed;
}

static const struct nd_plan_disk *choose(const struct nd_routes *routes, unsigned cpu,
					 unsigned shift)
{
	const struct nd_plan *plan = routes->plan;
	const struct nd_plan_disk *usual = nd_plan_disk_of(plan, cpu, shift);

	if (!usual)
		return NULL;
	for (unsigned i = 0; i < plan->disk_count; i++) {
		const struct nd_plan_disk *own = nd_plan_disk_of(plan, cpu, shift + i);

		if (!has_failed(routes, own->device))
			return own;
	}
	for (unsigned i = 0; i < plan->disk_count; i++) {
		const struct nd_plan_disk *any = &plan->disks[(cpu + i) % plan->disk_count];

		if (!has_failed(routes, any->device))
			return any;
	}
	return usual;
}

void nd_routes_choose(struct nd_routes *routes, unsigned cpu, unsigned shift,
		      struct nd_disk_choice *choice)
{
	pthread_mutex_lock(&routes->lock);
	const struct nd_plan_disk *disk = choose(routes, cpu, shift);
	snprintf(choice->path, sizeof(choice->path), "%s", disk ? disk->path : "");
	choice->device = disk ? disk->device : 0;
	pthread_mutex_unlock(&routes->lock);
}

bool nd_routes_have_disks(struct nd_routes *routes)
{
	pthread_mutex_lock(&routes->lock);
	bool some = routes->plan->disk_count > 0;
	pthread_mutex_unlock(&routes->lock);
	return some;
}

bool nd_routes_allow(struct nd_routes *routes, unsigned cpu, const char *path, dev_t device)
{
	pthread_mutex_lock(&routes->lock);
	bool allowed =
		nd_plan_routes_to(routes->plan, cpu, path) && !(path && has_failed(routes, device));
	pthread_mutex_unlock(&routes->lock);
	return allowed;
}

bool nd_routes_list_disk(struct nd_routes *routes, size_t index, struct nd_disk_choice *disk)
{
	pthread_mutex_lock(&routes->lock);

	const bool exists = index < routes->plan->disk_count;
	if (exists) {
		snprintf(disk->path, sizeof(disk->path), "%s", routes->plan->disks[index].path);
		disk->device = routes->plan->disks[index].device;
	}
	pthread_mutex_unlock(&routes->lock);
	return exists;
}
