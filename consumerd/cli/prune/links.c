/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/prune/links.h"

#include "common/cleanup.h"
#include "consumerd/sinks/file/routed.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

enum {
	NEARBY_NAMES = 2000000
};

/* One search, kept for its result. */
struct search {
	struct nd_links *links;
	enum nd_reach reach;
	unsigned long names;
	struct nd_error doubt; /* the first; code 0 for none */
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

/* Such as lost+found, or most of /tmp. This user cannot have moved a trace there. */
static bool is_closed_to_us(const struct nd_tree_entry *entry)
{
	struct stat status;

	return fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       status.st_uid != geteuid() &&
	       faccessat(entry->folder, entry->name, W_OK | X_OK, AT_EACCESS) < 0;
}

static int search_entry(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct search *search = context;
	bool nearby = search->reach == ND_REACH_NEARBY;

	if (nearby && ++search->names > NEARBY_NAMES)
		return nd_reject(err, -E2BIG, "%s holds over %d names, too many to search",
				 search->place, NEARBY_NAMES);
	if (entry->type == DT_LNK)
		return note_link(search->links, entry, err);
	if (entry->type != DT_DIR || (nearby && nd_tree_is_mount(entry)))
		return 0;

	int r = nd_tree_descend(entry, search_entry, search, err);
	if (r == 0 || r == -E2BIG)
		return r;
	/* A folder that has vanished is a doubt too: a rotation may have just renamed it. */
	if (!search->doubt.code && !(r == -EACCES && is_closed_to_us(entry)))
		search->doubt = *err;
	return 0;
}

static void run(struct search *search)
{
	ND_CLEANUP(nd_closep) int folder = open(search->place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct nd_error err;

	if (folder < 0)
		nd_fail(&search->doubt, -errno, "reading %s", search->place);
	else if (nd_tree_list(folder, search->place, search_entry, search, &err) < 0)
		search->doubt = err;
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
	*err = (*known)->doubt;
	return err->code;
}

void nd_links_deinit(struct nd_links *links)
{
	tdestroy(links->linked, free);
	tdestroy(links->searched, free);
	*links = (struct nd_links){0};
}
