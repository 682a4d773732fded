/* SPDX-License-Identifier: GPL-2.0-only */
/* Checks the configured folders, and gives each node its share of them. */
#include "common/cleanup.h"
#include "consumerd/engine/placement/planner.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* Files go under a folder named after the user, which an administrator may have made for them. */
static int check_writable(const char *path, struct nd_error *err)
{
	char own[PATH_MAX + sizeof("/4294967295")];

	snprintf(own, sizeof(own), "%s/%u", path, geteuid());
	if (eaccess(own, W_OK | X_OK) == 0 || eaccess(path, W_OK | X_OK) == 0)
		return 0;
	return nd_fail(err, -errno, "%s is not writable", path);
}

/* A missing folder is never created: its disk may merely be unmounted. */
static int examine_folder(const char *path, struct nd_plan_disk *disk, struct nd_error *err)
{
	struct statfs system;
	struct stat status;

	if (stat(path, &status) < 0 || statfs(path, &system) < 0) {
		if (errno == ENOENT && (strstr(path, " /") || strstr(path, ",/")))
			return nd_reject(err, -ENOENT,
					 "'%s' does not exist; write several folders as [A, B]",
					 path);
		return nd_fail(err, -errno, "%s", path);
	}
	if (S_ISBLK(status.st_mode))
		return nd_reject(err, -ENOTDIR,
				 "%s is a device; name a folder on its mounted file system", path);
	if (!S_ISDIR(status.st_mode))
		return nd_fail(err, -ENOTDIR, "%s", path);
	if (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC)
		return nd_reject(err, -EROFS, "%s is not writable: it cannot hold files", path);
	disk->device = status.st_dev;
	disk->free_bytes = (uint64_t)system.f_bavail * (uint64_t)system.f_frsize;
	return check_writable(path, err);
}

/* Returns the folder's index in plan->disks. */
static int find_or_add_disk(const struct nd_planner *planner, const char *path,
			    struct nd_error *err)
{
	struct nd_plan *plan = planner->plan;
	struct nd_plan_disk disk = {0};

	if (examine_folder(path, &disk, err) < 0)
		return err->code;

	ND_CLEANUP(nd_freep) char *real = realpath(path, NULL);
	if (!real)
		return nd_fail(err, -errno, "%s", path);
	for (size_t i = 0; i < plan->disk_count; i++)
		if (strcmp(plan->disks[i].path, real) == 0)
			return (int)i;

	struct nd_plan_disk *disks = reallocarray(plan->disks, plan->disk_count + 1, sizeof(disk));
	if (!disks)
		return nd_fail(err, -ENOMEM, "%s", path);
	planner->topology->find_storage(&disk.storage, planner->topology->root, real);
	disk.path = ND_TAKE(real);
	plan->disks = disks;
	disks[plan->disk_count] = disk;
	return (int)plan->disk_count++;
}

static bool list_has(const struct nd_plan_disk_list *list, size_t disk)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i] == disk)
			return true;
	return false;
}

static int list_add(struct nd_plan_disk_list *list, size_t disk, struct nd_error *err)
{
	size_t *items = reallocarray(list->items, list->count + 1, sizeof(*items));

	if (!items)
		return nd_fail(err, -ENOMEM, "planning disks");
	list->items = items;
	items[list->count++] = disk;
	return 0;
}

static void list_deinit(struct nd_plan_disk_list *list)
{
	free(list->items);
}

static int list_add_path(const struct nd_planner *planner, struct nd_plan_disk_list *list,
			 const char *path, struct nd_error *err)
{
	int disk = find_or_add_disk(planner, path, err);

	if (disk < 0)
		return disk;
	if (list_has(list, (size_t)disk))
		return nd_reject(err, -EINVAL, "%s is listed twice",
				 planner->plan->disks[disk].path);
	return list_add(list, (size_t)disk, err);
}

static int list_add_paths(const struct nd_planner *planner, struct nd_plan_disk_list *list,
			  const struct nd_config_paths *paths, struct nd_error *err)
{
	for (size_t i = 0; i < paths->count; i++)
		if (list_add_path(planner, list, paths->items[i].path, err) < 0)
			return nd_config_blame(planner->config, &paths->items[i].origin, err);
	return 0;
}

static int choose_disks(const struct nd_planner *planner, struct nd_plan_node *node,
			const struct nd_plan_disk_list *shared, struct nd_error *err)
{
	unsigned best = UINT_MAX;

	for (size_t i = 0; i < shared->count; i++) {
		unsigned rank = nd_planner_rank(
			planner, &planner->plan->disks[shared->items[i]].storage.nodes,
			(unsigned)node->id);

		if (rank < best) {
			best = rank;
			node->disks.count = 0;
		}
		if (rank == best && list_add(&node->disks, shared->items[i], err) < 0)
			return err->code;
	}
	if (shared->count > 0 && best != ND_RANK_LOCAL)
		fprintf(planner->notes,
			"Node %d has no disk of its own and uses %s; nodes.%d.disks overrides that.\n",
			node->id, best == ND_RANK_UNKNOWN ? "those of unknown node" : "the nearest",
			node->id);
	return 0;
}

static void note_idle_disks(const struct nd_planner *planner)
{
	const struct nd_plan *plan = planner->plan;

	for (size_t disk = 0; disk < plan->disk_count; disk++) {
		bool used = false;

		for (size_t i = 0; i < plan->node_count; i++)
			used |= list_has(&plan->nodes[i].disks, disk);
		if (!used)
			fprintf(planner->notes,
				"%s serves no node; list it under nodes.N.disks to use it.\n",
				plan->disks[disk].path);
	}
}

static int route_node(const struct nd_planner *planner, struct nd_plan_node *node,
		      const struct nd_plan_disk_list *shared, struct nd_error *err)
{
	const struct nd_config_node *given = nd_config_node(planner->config, (unsigned)node->id);

	if (given && given->disks.given)
		return list_add_paths(planner, &node->disks, &given->disks, err);
	return choose_disks(planner, node, shared, err);
}

int nd_planner_route_disks(const struct nd_planner *planner, struct nd_error *err)
{
	ND_CLEANUP(list_deinit) struct nd_plan_disk_list shared = {0};

	if (list_add_paths(planner, &shared, &planner->config->disks, err) < 0)
		return err->code;
	for (size_t i = 0; i < planner->plan->node_count; i++)
		if (route_node(planner, &planner->plan->nodes[i], &shared, err) < 0)
			return err->code;
	note_idle_disks(planner);
	return 0;
}
