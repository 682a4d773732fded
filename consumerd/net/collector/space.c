/* SPDX-License-Identifier: GPL-2.0-only */
/* A review of a collector's space (docs/fleet.md): measuring, deleting, and giving out room.
 *
 * Between two measurements, a host is taken to have grown by what it delivered. That is too much if
 * packets were repeats or files were removed, so a host is measured again before it costs anybody a
 * chunk, or is first told to wait. */
#include "consumerd/net/collector/fleet.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/list.h"
#include "common/log.h"

#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

/* With more than this free, nobody is held to a share. */
#define PLENTY (16 * ND_GIB)

/* So that rooms are given out meanwhile, even at the first look at a large store. */
#define MAX_MEASURING ND_SECOND

/* Deleting may be held up for a moment, so a host is held back this long before it must wait. */
#define GRACE (500 * ND_MILLISECOND)

/* A host has no more than this in memory. The rest of an unfinished packet is on the disk already.
 */
#define MAX_UNWRITTEN (64 * ND_MIB)

#define UNLIMITED (INT64_MAX / 64)

enum {
	/* A host may have this many times what is still free. One alone thus leaves a 17th of the
	 * disk, and those that have less go on for longer. */
	DISK_SHARE = 16,
	QUOTA_SHARE = 32,

	/* Of a quota. Deleting begins before anybody has to wait, and then lasts for a while. */
	DELETE_FROM_PERCENT = 95,
	DELETE_TO_PERCENT = 93,

	/* Measuring that nothing has asked for takes at most one part in this many of the time. */
	IDLE_DUTY = 100,
};

struct deletion {
	struct nd_fleet *fleet;
	struct nd_path_text output;
	void *waiting; /* the folders that the archive has yet to upload */
};

static uint64_t estimate(const struct nd_fleet_host *host)
{
	return host->inventory.bytes + host->delivered_bytes - host->delivered_then;
}

static uint64_t estimate_all(const struct nd_review *review)
{
	uint64_t total = 0;

	for (size_t i = 0; i < review->host_count; i++)
		total += estimate(review->hosts[i]);
	return total;
}

static void measure(struct nd_fleet *fleet, struct nd_fleet_host *host)
{
	const uint64_t delivered = host->delivered_bytes;
	struct nd_error err;

	host->has_new_chunk = false;
	if (nd_inventory_take(&host->inventory, fleet->store, host->name, &err) == 0)
		host->delivered_then = delivered;
	else
		nd_log_warning_once("measuring what %s has stored: %s", host->name, err.text);
	host->had_folder |= host->inventory.has_folder;
	host->measured_at = nd_now();
}

static int by_staleness(const void *first, const void *second)
{
	const struct nd_fleet_host *a = *(void *const *)first, *b = *(void *const *)second;

	return ND_COMPARE(a->measured_at, b->measured_at);
}

/* Operators and the archive remove files, and nothing tells us. */
static void measure_in_turn(struct nd_fleet *fleet)
{
	struct nd_review *review = &fleet->review;
	const uint64_t start = nd_now();

	qsort(review->hosts, review->host_count, sizeof(struct nd_fleet_host *), by_staleness);
	for (size_t i = 0; i < review->host_count && nd_now() < start + MAX_MEASURING; i++) {
		struct nd_fleet_host *host = review->hosts[i];
		const uint64_t before = nd_now();
		const bool is_idle_work = host->measured_at > 0;

		if (is_idle_work && (before + ND_SECOND / 2 < review->rests_until ||
				     start < host->measured_at + ND_SECOND / 2))
			return;
		measure(fleet, host);
		if (is_idle_work)
			review->rests_until =
				MAX(review->rests_until, start) + IDLE_DUTY * (nd_now() - before);
	}
}

static bool awaits_upload(const struct deletion *deletion, const struct nd_fleet_host *host,
			  const struct nd_finished_chunk *chunk)
{
	char path[3 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s%s", deletion->output.text, host->name, chunk->path + 1);
	return tfind(path, &deletion->waiting, (comparison_fn_t)strcmp);
}

static struct nd_finished_chunk *oldest_chunk(const struct deletion *deletion,
					      struct nd_fleet_host *host)
{
	for (; host->next_chunk < host->inventory.count; host->next_chunk++) {
		struct nd_finished_chunk *chunk = &host->inventory.chunks[host->next_chunk];

		if (!chunk->is_gone && !awaits_upload(deletion, host, chunk))
			return chunk;
	}
	return NULL;
}

/* False if it is in use just now. No other may then go in its place. */
static bool delete_oldest(const struct deletion *deletion, struct nd_fleet_host *host,
			  const char *key)
{
	struct nd_finished_chunk *chunk = &host->inventory.chunks[host->next_chunk];
	struct nd_error err;
	int r = nd_inventory_delete(&host->inventory, chunk, deletion->fleet->store, host->name,
				    &err);

	if (r == 0)
		nd_log_info("deleted %s%s (%s) for %s", host->name, chunk->path + 1,
			    nd_size_format(chunk->bytes).text, key);
	else if (r != -ENOENT && r != -EWOULDBLOCK)
		nd_log_warning("cannot delete %s%s for %s: %s", host->name, chunk->path + 1, key,
			       err.text);
	if (r == -EWOULDBLOCK)
		host->measured_at = host->full_since = 0;
	return r != -EWOULDBLOCK;
}

static void deletion_deinit(struct deletion *deletion)
{
	tdestroy(deletion->waiting, free);
	deletion->waiting = NULL;
}

/* After measuring: a chunk that counts as finished had joined the archive's queue by then. */
static bool begin_deleting(struct deletion *deletion)
{
	struct nd_fleet *fleet = deletion->fleet;
	struct nd_error err;

	deletion_deinit(deletion);
	for (size_t i = 0; i < fleet->review.host_count; i++)
		fleet->review.hosts[i]->next_chunk = 0;
	return *deletion->output.text &&
	       (!fleet->store->archive ||
		nd_archive_list_waiting(fleet->store->archive, &deletion->waiting, &err) == 0);
}

static bool is_over(uint64_t bytes, uint64_t quota, unsigned percent)
{
	return quota > 0 && bytes > quota / 100 * percent;
}

static bool has_expired(const struct nd_finished_chunk *chunk, uint64_t retention)
{
	return chunk && retention > 0 &&
	       chunk->last_write + (time_t)(retention / ND_SECOND) < time(NULL);
}

static void keep_host_within_limits(const struct deletion *deletion, struct nd_fleet_host *host)
{
	const struct nd_space_limits *limits = &deletion->fleet->review.limits;

	while (has_expired(oldest_chunk(deletion, host), limits->retention))
		if (!delete_oldest(deletion, host, "collect.retention"))
			return;
	if (!is_over(host->inventory.bytes, limits->host_quota, DELETE_FROM_PERCENT))
		return;
	while (is_over(host->inventory.bytes, limits->host_quota, DELETE_TO_PERCENT) &&
	       oldest_chunk(deletion, host))
		if (!delete_oldest(deletion, host, "collect.host_quota"))
			return;
}

static uint64_t measured_in_all(const struct nd_review *review)
{
	uint64_t total = 0;

	for (size_t i = 0; i < review->host_count; i++)
		total += review->hosts[i]->inventory.bytes;
	return total;
}

/* Up to that, a host keeps its chunks. One that never finishes any could otherwise take them all.
 */
static bool has_over_equal_share(const struct nd_review *review, uint64_t bytes)
{
	return is_over(bytes, review->limits.quota / review->host_count, DELETE_TO_PERCENT);
}

static void keep_within_quota(const struct deletion *deletion)
{
	const struct nd_review *review = &deletion->fleet->review;

	while (is_over(measured_in_all(review), review->limits.quota, DELETE_TO_PERCENT)) {
		struct nd_fleet_host *largest = NULL;

		for (size_t i = 0; i < review->host_count; i++) {
			struct nd_fleet_host *host = review->hosts[i];

			if ((!largest || host->inventory.bytes > largest->inventory.bytes) &&
			    has_over_equal_share(review, host->inventory.bytes) &&
			    oldest_chunk(deletion, host))
				largest = host;
		}
		if (!largest || !delete_oldest(deletion, largest, "collect.quota"))
			return;
	}
}

static bool has_spare_chunk(const struct deletion *deletion, struct nd_fleet_host *host)
{
	return host->has_new_chunk || oldest_chunk(deletion, host);
}

static void delete_what_must_go(struct nd_fleet *fleet)
{
	const struct nd_review *review = &fleet->review;
	const struct nd_space_limits *limits = &review->limits;
	ND_CLEANUP(deletion_deinit)
	struct deletion deletion = {.fleet = fleet,
				    .output = nd_directory_path(fleet->store->output)};
	bool is_full = false;

	if (!begin_deleting(&deletion))
		return;
	if (is_over(estimate_all(review), limits->quota, DELETE_FROM_PERCENT))
		for (size_t i = 0; i < review->host_count && !is_full; i++)
			is_full = has_over_equal_share(review, estimate(review->hosts[i])) &&
				  has_spare_chunk(&deletion, review->hosts[i]);
	for (size_t i = 0; i < review->host_count; i++) {
		struct nd_fleet_host *host = review->hosts[i];

		if (is_full || (is_over(estimate(host), limits->host_quota, DELETE_FROM_PERCENT) &&
				has_spare_chunk(&deletion, host)))
			measure(fleet, host);
	}
	if (!begin_deleting(&deletion))
		return;
	for (size_t i = 0; i < review->host_count; i++)
		keep_host_within_limits(&deletion, review->hosts[i]);
	if (is_full && is_over(measured_in_all(review), limits->quota, DELETE_FROM_PERCENT))
		keep_within_quota(&deletion);
}

/* Returns the free space that packets can have: that of `disks`, or without any the output's. */
static int64_t measure_disks(struct nd_fleet *fleet)
{
	struct nd_disk_choice disk;
	struct nd_disk_status *disks = NULL;
	uint64_t for_packets = 0;
	size_t count = 0;

	stpcpy(disk.path, fleet->engine->plan->service.collect.output);
	do {
		struct nd_disk_status *more = reallocarray(disks, count + 1, sizeof(*disks));
		struct statvfs space = {0};
		bool is_counted = false;

		if (!more)
			break;
		disks = more;
		const bool has_failed = (count == 0 ? fstatvfs(fleet->store->output, &space)
						    : statvfs(disk.path, &space)) < 0;
		disks[count] = (struct nd_disk_status){.device = count ? disk.device : 0,
						       .size = space.f_blocks * space.f_frsize,
						       .free = space.f_bavail * space.f_frsize};
		stpcpy(disks[count].path, disk.path);
		for (size_t i = 1; i < count; i++)
			is_counted |= disks[i].device == disk.device;

		/* Some FUSE file systems have no size. */
		const uint64_t room = is_counted || has_failed ? 0
				      : space.f_blocks	       ? disks[count].free
							       : UNLIMITED;
		for_packets = MIN((count == 1 ? 0 : for_packets) + room, UNLIMITED);
	} while (nd_routes_list_disk(&fleet->engine->routes, count++, &disk));

	pthread_mutex_lock(&fleet->lock);
	free(fleet->disks);
	fleet->disks = disks;
	fleet->disk_count = count;
	pthread_mutex_unlock(&fleet->lock);
	return count > 0 ? (int64_t)for_packets : UNLIMITED;
}

/* How much a host can add until it has `share` times what is then left. */
static int64_t room_within(int64_t left, int64_t stored, int64_t share)
{
	return MAX((share * left - stored) / (share + 1), left - (int64_t)PLENTY);
}

struct space {
	int64_t disk, quota; /* what is left of each */
};

/* Sets `room`, and returns why there is none. */
static const char *find_room(const struct nd_review *review, const struct space *left,
			     const struct nd_fleet_host *host, int64_t *room)
{
	const int64_t stored = (int64_t)estimate(host);
	const int64_t own =
		(int64_t)MIN(review->limits.host_quota ?: UNLIMITED, UNLIMITED) - stored;
	const int64_t quota = room_within(left->quota, stored, QUOTA_SHARE);
	const int64_t disk = room_within(left->disk, stored, DISK_SHARE);

	*room = MIN(own, MIN(quota, disk));
	if (own <= 0)
		return "this host has reached collect.host_quota";
	if (quota <= 0)
		return "collect.quota is nearly used up, and this host has its share";
	return disk <= 0 ? "the disk is nearly full, and this host has its share" : NULL;
}

static int64_t unwritten(const struct nd_fleet_host *host)
{
	return (int64_t)MIN(host->undurable_bytes, MAX_UNWRITTEN);
}

static void give_room(struct nd_fleet *fleet, const struct space *left, struct nd_fleet_host *host)
{
	int64_t room;

	if (find_room(&fleet->review, left, host, &room) && !host->must_wait)
		measure(fleet, host);

	const char *must_wait = find_room(&fleet->review, left, host, &room);
	host->stored_bytes = estimate(host);
	host->room = room - unwritten(host);
	host->full_since = must_wait ? host->full_since ?: nd_now() : 0;
	if (!host->must_wait && nd_now() < host->full_since + GRACE)
		must_wait = NULL;
	host->must_wait = must_wait;
	if (!must_wait)
		host->bodiless_records = 0;
	if (!must_wait && atomic_exchange(&host->is_waiting, false))
		nd_log_info("%s may send again", host->name);
}

void nd_space_review(struct nd_fleet *fleet)
{
	const struct nd_review *review = &fleet->review;
	const struct nd_space_limits *limits = &review->limits;
	int64_t undurable = 0;

	measure_in_turn(fleet);
	if (limits->quota || limits->host_quota || limits->retention)
		delete_what_must_go(fleet);

	const struct space left = {measure_disks(fleet),
				   (int64_t)MIN(limits->quota ?: UNLIMITED, UNLIMITED) -
					   (int64_t)estimate_all(review)};
	for (size_t i = 0; i < review->host_count; i++) {
		give_room(fleet, &left, review->hosts[i]);
		undurable += unwritten(review->hosts[i]);
	}
	fleet->room = MIN(left.disk, left.quota) - undurable;
}
