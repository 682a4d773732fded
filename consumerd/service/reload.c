/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/reload.h"

#include "common/cleanup.h"
#include "common/log.h"

#include <errno.h>
#include <string.h>

static bool same_reserves(const struct nd_plan *old, const struct nd_plan *new)
{
	for (size_t i = 0; i < MIN(old->drain_count, new->drain_count); i++)
		if (old->drains[i].reserve.given != new->drains[i].reserve.given ||
		    old->drains[i].reserve.bytes != new->drains[i].reserve.bytes)
			return false;
	return true;
}

static bool same_cpus(const struct nd_plan *old, const struct nd_plan *new)
{
	for (size_t i = 0; i < MIN(old->drain_count, new->drain_count); i++)
		if (memcmp(&old->drains[i].runs_on, &new->drains[i].runs_on,
			   sizeof(struct nd_cpuset)) != 0)
			return false;
	return old->drain_count == new->drain_count;
}

static bool same_rings(const struct nd_ring_claims *old, const struct nd_ring_claims *new)
{
	return old->count ==
	       new->count &&memcmp(old->sizes, new->sizes, old->count * sizeof(*old->sizes)) == 0;
}

static bool same_address(const union nd_listen_address *old, const union nd_listen_address *new)
{
	return strcmp(nd_listen_address_format(old).text, nd_listen_address_format(new).text) == 0;
}

static void name_what_needs_a_restart(const struct nd_plan *old, const struct nd_plan *new)
{
	const struct {
		const char *key;
		bool same;
	} keys[] = {
		{"io", old->io == new->io},
		{"priority", old->fifo_priority == new->fifo_priority},
		{"nodes.*.cpus", same_cpus(old, new)},
		{"reserve", same_reserves(old, new)},
		{"rings", same_rings(&old->service.rings, &new->service.rings)},
		{"control", strcmp(old->service.control, new->service.control) == 0},
		{"metrics", same_address(&old->service.metrics, &new->service.metrics)},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(keys); i++)
		if (!keys[i].same)
			nd_log_warning("%s: a change needs a restart; the old value stays",
				       keys[i].key);
}

int nd_reload(struct nd_engine *engine, const char *config_path,
	      struct nd_service_settings *settings, struct nd_error *err)
{
	ND_CLEANUP(nd_plan_freep) struct nd_plan *plan = NULL;

	if (nd_plan_load(&plan, config_path, err) < 0)
		return err->code;
	if (engine->plan->config_path && !plan->config_path)
		return nd_reject(err, -ENOENT, "%s is gone", engine->plan->config_path);

	name_what_needs_a_restart(engine->plan, plan);
	*settings = plan->service;
	nd_routes_replace(&engine->routes, ND_TAKE(plan));
	return 0;
}
