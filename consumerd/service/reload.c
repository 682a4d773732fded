/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/reload.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/net/collector/collector.h"
#include "consumerd/net/sender/sender.h"

#include <errno.h>
#include <string.h>

static bool same_reserves(const struct nd_plan *old, const struct nd_plan *next)
{
	for (size_t i = 0; i < MIN(old->drain_count, next->drain_count); i++)
		if (old->drains[i].reserve.given != next->drains[i].reserve.given ||
		    old->drains[i].reserve.bytes != next->drains[i].reserve.bytes)
			return false;
	return true;
}

static bool same_cpus(const struct nd_plan *old, const struct nd_plan *next)
{
	for (size_t i = 0; i < MIN(old->drain_count, next->drain_count); i++)
		if (memcmp(&old->drains[i].runs_on, &next->drains[i].runs_on,
			   sizeof(struct nd_cpuset)) != 0)
			return false;
	return old->drain_count == next->drain_count;
}

static bool same_rings(const struct nd_ring_claims *old, const struct nd_ring_claims *next)
{
	return old->count == next->count &&
	       memcmp(old->sizes, next->sizes, old->count * sizeof(*old->sizes)) == 0;
}

static bool same_address(const union nd_listen_address *old, const union nd_listen_address *next)
{
	return strcmp(nd_listen_address_format(old).text, nd_listen_address_format(next).text) == 0;
}

static bool same_text(const char *old, const char *next)
{
	return strcmp(old, next) == 0;
}

static const char *interface_of(const struct nd_plan *plan, unsigned cpu, unsigned shift)
{
	int index = nd_plan_interface_of(plan, cpu, shift);

	return index < 0 ? "" : plan->interfaces[index].name;
}

static bool same_interfaces(const struct nd_plan *old, const struct nd_plan *next)
{
	for (unsigned cpu = 0; cpu < old->route_count; cpu++)
		for (unsigned shift = 0; shift < ND_MAX_INTERFACES; shift++)
			if (!same_text(interface_of(old, cpu, shift),
				       interface_of(next, cpu, shift)))
				return false;
	return true;
}

static bool same_tls(const struct nd_tls_settings *old, const struct nd_tls_settings *next)
{
	return (old->mode == ND_TLS_ON) == (next->mode == ND_TLS_ON);
}

static bool same_relay(const struct nd_relay_settings *old, const struct nd_relay_settings *next)
{
	return memcmp(old->collectors, next->collectors, sizeof(old->collectors)) == 0 &&
	       same_text(old->name, next->name) && old->compression == next->compression &&
	       same_text(old->spool.path, next->spool.path) &&
	       old->spool.limit == next->spool.limit && same_tls(&old->tls, &next->tls);
}

static bool same_collect(const struct nd_collect_settings *old,
			 const struct nd_collect_settings *next)
{
	return same_address(&old->listen, &next->listen) && same_text(old->output, next->output) &&
	       old->max_connections == next->max_connections && same_tls(&old->tls, &next->tls);
}

static bool same_archive(const struct nd_archive_settings *old,
			 const struct nd_archive_settings *next)
{
	return same_text(old->to, next->to) && old->keep_local == next->keep_local &&
	       same_text(old->rclone_config, next->rclone_config) &&
	       same_text(old->queue, next->queue) && old->shutdown_wait == next->shutdown_wait;
}

static void warn_of_restart_keys(const struct nd_plan *old, const struct nd_plan *next)
{
	const struct {
		const char *key;
		bool same;
	} keys[] = {
		{"io", old->io == next->io},
		{"priority", old->fifo_priority == next->fifo_priority},
		{"nodes.*.cpus", same_cpus(old, next)},
		{"reserve", same_reserves(old, next)},
		{"rings", same_rings(&old->service.rings, &next->service.rings)},
		{"control", same_text(old->service.control, next->service.control)},
		{"metrics", same_address(&old->service.metrics, &next->service.metrics)},
		{"killed_writers", old->service.killed_writers == next->service.killed_writers},
		{"interfaces", same_interfaces(old, next)},
		{"relay", same_relay(&old->service.relay, &next->service.relay)},
		{"collect", same_collect(&old->service.collect, &next->service.collect)},
		{"archive", same_archive(&old->service.archive, &next->service.archive)},
		{"ftrace", nd_ftrace_settings_equal(&old->service.ftrace, &next->service.ftrace)},
		{"flight_recorder",
		 nd_flight_settings_equal(&old->service.flight, &next->service.flight)},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(keys); i++)
		if (!keys[i].same)
			nd_log_warning(
				"%s: a change needs a restart, such as `numadrain restart`; the old value stays",
				keys[i].key);
}

static int load_credentials(struct nd_reload *reload, const struct nd_service_settings *next)
{
	const struct nd_service_settings *old = &reload->engine->plan->service;

	if (reload->sender && old->relay.tls.mode == ND_TLS_ON)
		return nd_sender_load_credentials(reload->sender, &next->relay.tls,
						  &reload->credentials, &reload->error);
	if (reload->collector && old->collect.tls.mode == ND_TLS_ON &&
	    nd_credentials_load_valid(&reload->credentials, &next->collect.tls, &reload->error) < 0)
		return nd_wrap(&reload->error, "collect");
	return 0;
}

static void *load(void *argument)
{
	struct nd_reload *reload = argument;
	const char *before = reload->engine->plan->config_path;
	ND_CLEANUP(nd_plan_freep) struct nd_plan *plan = NULL;
	int r = nd_plan_load(&plan, reload->config_path, &reload->error);

	if (r == 0 && before && !plan->config_path)
		r = nd_reject(&reload->error, -ENOENT, "%s is gone", before);
	if (r == 0 && load_credentials(reload, &plan->service) == 0)
		reload->plan = ND_TAKE(plan);
	nd_loop_post(reload->loop, &reload->loaded);
	return NULL;
}

static void apply(struct nd_reload *reload)
{
	struct nd_plan *plan = ND_TAKE(reload->plan);
	ND_CLEANUP(nd_credentials_unrefp)
	struct nd_credentials *credentials = ND_TAKE(reload->credentials);

	if (!plan) {
		nd_log_error("not reloading: %s", reload->error.text);
		reload->ended(reload, NULL);
		return;
	}
	warn_of_restart_keys(reload->engine->plan, plan);
	if (reload->sender && credentials)
		nd_sender_replace_credentials(reload->sender, ND_TAKE(credentials));
	if (reload->collector && *plan->service.collect.output)
		nd_collector_reload(reload->collector, &plan->service.collect.limits,
				    ND_TAKE(credentials));
	nd_routes_replace(&reload->engine->routes, plan);
	reload->ended(reload, &plan->service);
}

static void loaded(struct nd_task *task)
{
	struct nd_reload *reload = ND_CONTAINER_OF(task, struct nd_reload, loaded);

	pthread_join(reload->thread, NULL);
	reload->running = false;
	apply(reload);
	if (reload->asked_again)
		nd_reload_begin(reload, reload->engine, reload->loop, reload->config_path);
}

void nd_reload_begin(struct nd_reload *reload, struct nd_engine *engine, struct nd_loop *loop,
		     const char *config_path)
{
	reload->asked_again = reload->running;
	if (reload->running) {
		nd_log_info("waiting for the previous reload, which is still looking at the disks");
		return;
	}
	reload->engine = engine;
	reload->loop = loop;
	reload->config_path = config_path;
	reload->loaded.run = loaded;
	reload->running =
		nd_thread_start(&reload->thread, "nd-reload", load, reload, &reload->error) == 0;
	if (!reload->running)
		apply(reload);
}
