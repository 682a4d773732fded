/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/routed/links.h"

#include "common/cleanup.h"
#include "consumerd/sinks/file/routing/routed.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

/* One search, kept for its result. */
struct search {
	struct nd_links *links;
	enum nd_reach reach;
	struct nd_error error; /* the first; code 0 for none */
	char place[];
};

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

static int compare_searches(const void *a, const void *b)
{
	const struct search *left = a, *right = b;

	return strcmp(left->place, right->place) ?: (int)left->reach - (int)right->reach;
}

bool nd_links_lead_to(const struct nd_links *links, const char *routed_folder)
{
	return tfind(routed_folder, &links->linked, compare_names);
}

static int note_link(struct nd_links *links, const struct nd_tree_entry *entry,
		     struct nd_error *err)
{
	struct nd_routed_link link;

	if (!nd_routed_link_read(entry, &link) || nd_links_lead_to(links, link.folder))
		return 0;

	char *name = strdup(link.folder);
	if (name && tsearch(name, &links->linked, compare_names))
		return 0;
	free(name);
	return nd_fail(err, -ENOMEM, "reading %s", entry->path);
}

/* Another user's folder without subfolders (st_nlink is 2), such as lost+found, holds no trace. */
static bool holds_no_trace(const struct nd_tree_entry *entry)
{
	struct stat status;

	return fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       status.st_uid != geteuid() && status.st_nlink == 2;
}

/* A subvolume of btrfs has a device number of its own, but is no mount. */
static bool is_mount_point(const struct nd_tree_entry *entry)
{
	const int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
	struct statx status;

	if (statx(entry->folder, entry->name, flags, 0, &status) == 0 &&
	    (status.stx_attributes_mask & STATX_ATTR_MOUNT_ROOT))
		return status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
	return nd_tree_is_mount(entry);
}

static int search_entry(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct search *search = context;

	if (entry->type == DT_LNK)
		return note_link(search->links, entry, err);
	if (entry->type != DT_DIR || (search->reach != ND_REACH_ALL && is_mount_point(entry)))
		return 0;

	int r = nd_tree_descend(entry, search_entry, search, err);
	if (r == 0 || (r == -ENOENT && search->reach == ND_REACH_MOUNT) ||
	    (r == -EACCES && holds_no_trace(entry)))
		return 0;
	if (!search->error.code)
		search->error = *err;
	return 0;
}

int nd_links_search_folder(struct nd_links *links, int folder, const char *label,
			   struct nd_error *err)
{
	struct search search = {.links = links, .reach = ND_REACH_NEARBY};

	if (nd_tree_list(folder, label, search_entry, &search, err) == 0)
		*err = search.error;
	return err->code;
}

static void run(struct search *search)
{
	ND_CLEANUP(nd_closep) int folder = open(search->place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct nd_error err;

	if (folder < 0)
		nd_fail(&search->error, -errno, "reading %s", search->place);
	else if (nd_tree_list(folder, search->place, search_entry, search, &err) < 0)
		search->error = err;
}

int nd_links_search(struct nd_links *links, const char *place, enum nd_reach reach,
		    struct nd_error *err)
{
	ND_CLEANUP(nd_freep) struct search *search = malloc(sizeof(*search) + strlen(place) + 1);

	if (!search)
		return nd_fail(err, -ENOMEM, "searching %s", place);
	*search = (struct search){.links = links, .reach = reach};
	strcpy(search->place, place);

	struct search **known = tsearch(search, &links->searched, compare_searches);
	if (!known)
		return nd_fail(err, -ENOMEM, "searching %s", place);
	if (*known == search)
		run(ND_TAKE(search));
	*err = (*known)->error;
	return err->code;
}

void nd_links_deinit(struct nd_links *links)
{
	tdestroy(links->linked, free);
	tdestroy(links->searched, free);
	*links = (struct nd_links){0};
}
