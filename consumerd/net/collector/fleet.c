/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/collector/fleet.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/log.h"
#include "common/tree.h"
#include "consumerd/formats/sidecar/collector_state.h"

#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#define REVIEW_PERIOD ND_SECOND

/* Holds when the host was last seen and when its certificate expires, for the next collector. */
#define SEEN_FILE "seen"
#define SEEN_FORMAT "numadrain-host 1\n"

enum {
	MAX_HOSTS = 65536,
	SAVE_SECONDS = 600,

	/* A sender that must wait is refused, and tries again every 2 s. */
	WAITING_SECONDS = 10,
};

static struct nd_fleet_host *host_named(const char *name)
{
	return (struct nd_fleet_host *)(name - offsetof(struct nd_fleet_host, name));
}

/* Under the lock. */
static struct nd_fleet_host *find_or_add(struct nd_fleet *fleet, const char *name)
{
	const char **found = tfind(name, &fleet->by_name, (comparison_fn_t)strcmp);

	if (found || fleet->host_count == MAX_HOSTS)
		return found ? host_named(*found) : NULL;

	struct nd_fleet_host **hosts =
		reallocarray(fleet->hosts, fleet->host_count + 1, sizeof(struct nd_fleet_host *));
	ND_CLEANUP(nd_freep)
	struct nd_fleet_host *host = calloc(1, sizeof(*host) + strlen(name) + 1);
	fleet->hosts = hosts ?: fleet->hosts;
	if (!hosts || !host ||
	    !tsearch(strcpy(host->name, name), &fleet->by_name, (comparison_fn_t)strcmp))
		return NULL;
	return hosts[fleet->host_count++] = ND_TAKE(host);
}

static void free_host(struct nd_fleet *fleet, struct nd_fleet_host *host)
{
	tdelete(host->name, &fleet->by_name, (comparison_fn_t)strcmp);
	nd_inventory_deinit(&host->inventory);
	free(host);
}

static int open_state(const struct nd_fleet *fleet, const char *host, struct nd_error *err)
{
	char path[ND_HOST_NAME_SIZE + sizeof("/" ND_STORE_STATE)];

	snprintf(path, sizeof(path), "%s/" ND_STORE_STATE, host);
	return nd_directory_open(fleet->store->output, path, err);
}

static int add_stored_host(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct nd_fleet *fleet = context;
	ND_CLEANUP(nd_closep)
	int state = nd_is_host_name(entry->name) ? open_state(fleet, entry->name, err) : -1;
	char text[64] = "", *rest;

	if (state < 0)
		return 0;
	nd_store_read_text(state, SEEN_FILE, SEEN_FORMAT, text, sizeof(text), err);
	pthread_mutex_lock(&fleet->lock);

	struct nd_fleet_host *host = find_or_add(fleet, entry->name);
	if (host && !host->last_seen) {
		host->last_seen = host->saved_last_seen = strtoll(text, &rest, 10);
		host->certificate_expires = strtoll(rest, NULL, 10);
	}
	pthread_mutex_unlock(&fleet->lock);
	return 0;
}

static bool is_connected(const struct nd_fleet_host *host)
{
	return host->connections > 0 || (host->has_come && host->is_waiting &&
					 time(NULL) < host->last_seen + WAITING_SECONDS);
}

static void log_departure(struct nd_fleet_host *host)
{
	if (!host->has_come || is_connected(host))
		return;
	host->has_come = false;
	nd_log_info("%s has disconnected", host->name);
}

/* A failure only makes the next collector's list less exact. */
static void save_host(struct nd_fleet *fleet, struct nd_fleet_host *host)
{
	const time_t last_seen = host->last_seen;
	struct nd_error ignored;
	char text[64];

	pthread_mutex_lock(&fleet->lock);
	const bool is_due = is_connected(host) ? last_seen >= host->saved_last_seen + SAVE_SECONDS
					       : last_seen != host->saved_last_seen;
	snprintf(text, sizeof(text), "%lld %lld\n", (long long)last_seen,
		 (long long)host->certificate_expires);
	pthread_mutex_unlock(&fleet->lock);
	if (!is_due || (!host->had_folder && host->delivered_bytes == 0))
		return;

	ND_CLEANUP(nd_closep) int state = open_state(fleet, host->name, &ignored);
	if (state < 0)
		return;
	host->saved_last_seen = last_seen;
	host->had_folder = host->inventory.has_folder = true;
	nd_store_write_text(state, SEEN_FILE, SEEN_FORMAT, text, &ignored);
}

/* Removing its folder is how an operator retires a host. Those that never stored anything go when
 * the list is getting full, as names are free without TLS. */
static bool is_retired(const struct nd_fleet *fleet, const struct nd_fleet_host *host)
{
	return !is_connected(host) && host->measured_at && !host->inventory.has_folder &&
	       (host->had_folder || fleet->host_count > MAX_HOSTS / 2);
}

static bool list_hosts(struct nd_fleet *fleet)
{
	struct nd_review *review = &fleet->review;
	size_t kept = 0;

	pthread_mutex_lock(&fleet->lock);
	for (size_t i = 0; i < fleet->host_count; i++) {
		log_departure(fleet->hosts[i]);
		if (is_retired(fleet, fleet->hosts[i]))
			free_host(fleet, fleet->hosts[i]);
		else
			fleet->hosts[kept++] = fleet->hosts[i];
	}
	fleet->host_count = review->host_count = kept;
	review->hosts = calloc(kept + 1, sizeof(struct nd_fleet_host *));
	for (size_t i = 0; review->hosts && i < kept; i++)
		review->hosts[i] = fleet->hosts[i];
	pthread_mutex_unlock(&fleet->lock);
	return review->hosts;
}

static void review(struct nd_job *job)
{
	struct nd_fleet *fleet = ND_CONTAINER_OF(job, struct nd_fleet, review.job);
	struct nd_review *review = &fleet->review;
	struct nd_error err;

	if (!review->has_listed_output &&
	    nd_tree_list(fleet->store->output, "the output", add_stored_host, fleet, &err) < 0)
		nd_log_warning("%s", err.text);
	review->has_listed_output = true;
	if (!list_hosts(fleet))
		return;
	nd_space_review(fleet);
	for (size_t i = 0; i < review->host_count; i++)
		save_host(fleet, review->hosts[i]);
	free(ND_TAKE(review->hosts));
}

static void begin_review(struct nd_fleet *fleet)
{
	fleet->is_due = fleet->is_reviewing;
	if (fleet->is_reviewing || fleet->is_closed)
		return;
	fleet->is_reviewing = true;
	fleet->review.limits = fleet->limits;
	nd_disk_queue_run(fleet->worker, &fleet->review.job, fleet->loop);
}

static void review_ended(struct nd_task *task)
{
	struct nd_fleet *fleet = ND_CONTAINER_OF(task, struct nd_fleet, review.job.done);

	fleet->is_reviewing = false;
	if (!fleet->is_closed)
		nd_loop_set_timer(fleet->loop, &fleet->timer, fleet->is_due ? 0 : REVIEW_PERIOD);
}

static void time_to_review(struct nd_timer *timer)
{
	begin_review(ND_CONTAINER_OF(timer, struct nd_fleet, timer));
}

static void review_requested(struct nd_task *task)
{
	struct nd_fleet *fleet = ND_CONTAINER_OF(task, struct nd_fleet, request);

	fleet->is_requested = false;
	begin_review(fleet);
}

int nd_fleet_init(struct nd_fleet *fleet, struct nd_engine *engine, struct nd_loop *loop,
		  const struct nd_store *store, struct nd_error *err)
{
	*fleet = (struct nd_fleet){
		.engine = engine,
		.loop = loop,
		.store = store,
		.limits = engine->plan->service.collect.limits,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.place = {.name = "nd-space", .cpus = nd_drain_cpus(engine->drains[0])},
		.timer.expire = time_to_review,
		.request.run = review_requested,
		.review.job = {.work = review, .done.run = review_ended},
	};
	if (nd_disk_queue_new(&fleet->worker, loop, &fleet->place, "", err) < 0)
		return err->code;
	nd_loop_set_timer(loop, &fleet->timer, 0);
	return 0;
}

void nd_fleet_close(struct nd_fleet *fleet)
{
	fleet->is_closed = true;
	if (fleet->loop)
		nd_loop_cancel_timer(fleet->loop, &fleet->timer);
}

void nd_fleet_deinit(struct nd_fleet *fleet)
{
	if (fleet->worker)
		nd_disk_queue_free(fleet->worker);
	for (size_t i = 0; i < fleet->host_count; i++) {
		save_host(fleet, fleet->hosts[i]);
		free_host(fleet, fleet->hosts[i]);
	}
	free(fleet->hosts);
	free(fleet->disks);
}

void nd_fleet_set_limits(struct nd_fleet *fleet, const struct nd_space_limits *limits)
{
	fleet->limits = *limits;
	begin_review(fleet);
}

struct nd_fleet_host *nd_fleet_join(struct nd_fleet *fleet, const char *name, const char *address,
				    time_t certificate_expires, struct nd_error *err)
{
	pthread_mutex_lock(&fleet->lock);

	struct nd_fleet_host *host = find_or_add(fleet, name);
	if (host) {
		if (!host->has_come)
			nd_log_info("%s has connected from %s", name, address);
		host->has_come = true;
		host->connections++;
		host->last_seen = time(NULL);
		host->certificate_expires = certificate_expires;
	} else if (fleet->host_count == MAX_HOSTS) {
		nd_reject(err, -EUSERS, "a collector takes %d hosts at most", MAX_HOSTS);
	} else {
		nd_fail(err, -ENOMEM, "welcoming it");
	}
	pthread_mutex_unlock(&fleet->lock);
	return host;
}

void nd_fleet_leave(struct nd_fleet *fleet, struct nd_fleet_host *host)
{
	pthread_mutex_lock(&fleet->lock);
	host->connections--;
	log_departure(host);
	pthread_mutex_unlock(&fleet->lock);
}

int nd_fleet_admit(struct nd_fleet *fleet, struct nd_fleet_host *host, struct nd_error *err)
{
	const char *must_wait = host->must_wait;

	if (must_wait && !atomic_exchange(&host->is_waiting, true))
		nd_log_warning("%s must wait, and spools: %s", host->name, must_wait);
	if (must_wait)
		return nd_reject(err, -EDQUOT, "%s, so it must wait", must_wait);
	if (host->room > 0 && fleet->room > 0)
		return 1;
	if (!atomic_exchange(&fleet->is_requested, true))
		nd_loop_post(fleet->loop, &fleet->request);
	return 0;
}

void nd_fleet_charge(struct nd_fleet *fleet, struct nd_fleet_host *host, uint64_t bytes)
{
	host->undurable_bytes += bytes;
	host->room -= (int64_t)bytes;
	fleet->room -= (int64_t)bytes;
}

static void describe_host(const struct nd_fleet_host *host, struct nd_host_status *status)
{
	*status = (struct nd_host_status){
		.connected = is_connected(host),
		.last_seen = host->last_seen,
		.certificate_expires = host->certificate_expires,
		.delivered_bytes = host->delivered_bytes,
		.stored_bytes = host->stored_bytes,
		.lost = {host->lost_events, host->lost_packets},
		.has_told_spool = host->has_told_spool,
		.spool_bytes = host->spool_bytes,
		.spool_limit = host->spool_limit,
		.must_wait = host->is_waiting && is_connected(host) ? host->must_wait : NULL,
	};
	stpcpy(status->name, host->name);
}

int nd_fleet_describe(struct nd_fleet *fleet, struct nd_status *status, struct nd_error *err)
{
	pthread_mutex_lock(&fleet->lock);
	status->hosts = calloc(fleet->host_count + 1, sizeof(*status->hosts));
	status->disks = calloc(fleet->disk_count + 1, sizeof(*status->disks));
	for (; status->hosts && status->host_count < fleet->host_count; status->host_count++)
		describe_host(fleet->hosts[status->host_count], &status->hosts[status->host_count]);
	for (; status->disks && status->disk_count < fleet->disk_count; status->disk_count++)
		status->disks[status->disk_count] = fleet->disks[status->disk_count];
	pthread_mutex_unlock(&fleet->lock);
	return status->hosts && status->disks ? 0 : nd_fail(err, -ENOMEM, "listing the hosts");
}
