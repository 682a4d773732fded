/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/routing/metadata_copy.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/log.h"
#include "common/thread.h"
#include "common/tree.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/sinks/file/routing/layout.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

#define CTF_METADATA "metadata"
#define DRAFT_PREFIX ".metadata."

enum {
	BLOCK = 16384
};

/* One pass over the links of a directory. */
struct round {
	const struct nd_route *route;
	void *disks; /* those already visited, as a tsearch tree */
};

static const char *metadata_name(const struct nd_route *route)
{
	return strcmp(route->directory, ND_DAT_WORK_FOLDER) == 0 ? ND_DAT_DESCRIPTION
								 : CTF_METADATA;
}

bool nd_is_metadata_copy(const char *name)
{
	return fnmatch("@(" CTF_METADATA "|" ND_DAT_DESCRIPTION "|" DRAFT_PREFIX "+([0-9]))", name,
		       FNM_EXTMATCH) == 0;
}

static bool begins_with(int source, int copy, uint64_t size)
{
	char ours[BLOCK], theirs[BLOCK];
	struct nd_error ignored;

	for (uint64_t at = 0; at < size; at += BLOCK) {
		size_t length = MIN(size - at, BLOCK);

		if (nd_file_read_at(source, ours, length, at, &ignored) < 0 ||
		    nd_file_read_at(copy, theirs, length, at, &ignored) < 0 ||
		    memcmp(ours, theirs, length) != 0)
			return false;
	}
	return true;
}

/* After a failure the copy is as it was, as readers refuse half a declaration. */
static int extend(int copy, int source, uint64_t from, uint64_t to, struct nd_error *err)
{
	off_t offset = (off_t)from;
	ssize_t sent = lseek(copy, offset, SEEK_SET) < 0 ? -1 : 1;

	while (sent > 0 && (uint64_t)offset < to)
		sent = sendfile(copy, source, &offset, to - (uint64_t)offset);
	if (sent >= 0)
		return 0;
	nd_fail(err, -errno, "writing it");
	return ftruncate(copy, (off_t)from) < 0 ? nd_wrap(err, "it stays torn") : err->code;
}

static int write_anew(int routed, const char *name, int source, uint64_t size, bool replaces,
		      struct nd_error *err)
{
	char draft[32];

	snprintf(draft, sizeof(draft), DRAFT_PREFIX "%d", gettid());
	ND_CLEANUP(nd_closep)
	int copy = nd_directory_replace_file(routed, draft, ND_TRACE_FILE_MODE, err);
	int r = copy < 0 ? copy : extend(copy, source, 0, size, err);

	if (r == 0 && (replaces ? renameat : nd_file_rename_new)(routed, draft, routed, name) < 0 &&
	    errno != EEXIST)
		r = nd_fail(err, -errno, "naming it");
	unlinkat(routed, draft, 0);
	return r;
}

/* Only the copier changes a copy that exists. Metadata grows, unless it is regenerated. */
static int copy_metadata(int folder, int routed, const char *name, bool is_copier,
			 struct nd_error *err)
{
	uint64_t size = 0, copied = 0;
	ND_CLEANUP(nd_closep) int source = nd_file_open_regular(folder, name, O_RDONLY, &size, err);

	if (source < 0 || size == 0)
		return source >= 0 || source == -ENOENT ? 0 : source;

	ND_CLEANUP(nd_closep) int copy = nd_file_open_regular(routed, name, O_RDWR, &copied, err);
	if (copy >= 0 && !is_copier)
		return 0;
	if (copy >= 0 && begins_with(source, copy, copied))
		return extend(copy, source, copied, size, err);
	return write_anew(routed, name, source, size, is_copier, err);
}

static void warn(const struct nd_route *route, const char *disk, const struct nd_error *err)
{
	if (err->code != -ENOENT) /* its files have been gathered or deleted */
		nd_log_warning_once("%s: the copy of its metadata on %s is behind: %s",
				    route->home->label, disk, err->text);
}

void nd_metadata_copy_first(const struct nd_route *route, int link_directory, int routed)
{
	struct nd_error err;

	if (copy_metadata(link_directory, routed, metadata_name(route), false, &err) < 0)
		warn(route, route->disk, &err);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

static int copy_to_disk_of(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct round *round = context;
	const struct nd_route *route = round->route;
	char disk[PATH_MAX], below[2 * PATH_MAX];

	if (entry->type != DT_LNK || !nd_route_read_link(route, entry->folder, entry->name, disk) ||
	    tfind(disk, &round->disks, compare_names))
		return 0;

	char *seen = strdup(disk);
	if (seen && !tsearch(seen, &round->disks, compare_names))
		free(seen);
	snprintf(below, sizeof(below), "%u/%s/%s", route->home->owner.uid, route->home->route,
		 route->directory);

	ND_CLEANUP(nd_closep) int top = open(disk, O_PATH | O_DIRECTORY | O_CLOEXEC);
	ND_CLEANUP(nd_closep)
	int routed =
		top < 0 ? nd_fail(err, -errno, "opening it") : nd_directory_open(top, below, err);
	if (routed < 0 || copy_metadata(entry->folder, routed, metadata_name(route), true, err) < 0)
		warn(route, disk, err);
	return 0;
}

static int copy_to_each_disk(void *argument, struct nd_error *err)
{
	struct round round = {.route = ((struct nd_metadata_copier *)argument)->route};
	ND_CLEANUP(nd_closep)
	int folder = nd_directory_open(round.route->home->directory, round.route->directory, err);
	int r = folder < 0 ? folder
			   : nd_tree_list(folder, "its folder", copy_to_disk_of, &round, err);

	tdestroy(round.disks, free);
	return r;
}

static void *run(void *argument)
{
	struct nd_metadata_copier *copier = argument;
	const struct nd_route *route = copier->route;
	void (*done)(const struct nd_route *route) = copier->done;
	struct nd_error err;
	unsigned served;

	/* It was started by a drain thread, which may have a real-time priority. */
	pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){0});
	if (copier->has_previous)
		pthread_join(copier->previous, NULL);
	do {
		served = atomic_load(&copier->requests);
		if (nd_identity_run(&route->home->owner, copy_to_each_disk, copier, &err) < 0)
			warn(route, "each disk", &err);
	} while (atomic_fetch_sub(&copier->requests, served) != served);
	done(route);
	return NULL;
}

void nd_metadata_copier_run(struct nd_metadata_copier *copier, const struct nd_route *route,
			    void (*done)(const struct nd_route *route))
{
	struct nd_error err;
	pthread_t thread;

	if (atomic_fetch_add(&copier->requests, 1) == 0) {
		copier->route = route;
		copier->done = done;
		copier->previous = copier->thread;
		copier->has_previous = copier->has_thread;
		if (nd_thread_start(&thread, "nd-copy", run, copier, &err) == 0) {
			copier->thread = thread;
			copier->has_thread = true;
			return;
		}
		atomic_store(&copier->requests, 0);
		warn(route, "each disk", &err);
	}
	done(route);
}

void nd_metadata_copier_deinit(struct nd_metadata_copier *copier)
{
	if (copier->has_thread)
		pthread_join(copier->thread, NULL);
}

static int refuse_other(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	return nd_is_metadata_copy(entry->name) || strcmp(entry->name, ND_ORIGIN_FILE) == 0
		       ? 0
		       : -ENOTEMPTY;
}

static int remove_copy(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	if (nd_is_metadata_copy(entry->name))
		unlinkat(entry->folder, entry->name, 0);
	return 0;
}

void nd_metadata_copy_remove_if_alone(int routed)
{
	struct nd_error ignored; /* it holds no events */

	if (nd_tree_list(routed, "", refuse_other, NULL, &ignored) == 0)
		nd_tree_list(routed, "", remove_copy, NULL, &ignored);
}
