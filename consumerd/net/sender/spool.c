/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/sender/spool.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/log.h"
#include "consumerd/net/sender/segment.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
	FIRST_NUMBERED_FOLDER = 2,
	ESSENTIAL_SHARE = 16, /* one part in this many */
};

struct nd_segment_name nd_segment_name(const struct nd_segment *segment)
{
	struct nd_segment_name name;
	char tag[16] = "";

	if (segment->collector)
		snprintf(tag, sizeof(tag), "-%08" PRIx32, segment->collector);
	snprintf(name.text, sizeof(name.text), "%016" PRIx64 "-%u%.9s.spool", segment->number,
		 segment->link_number, tag);
	return name;
}

static bool parse_name(const char *name, struct nd_segment *segment)
{
	char *dash;

	segment->number = strtoull(name, &dash, 16);
	segment->link_number = *dash == '-' ? (unsigned)strtoul(dash + 1, &dash, 10) : 0;
	segment->collector = *dash == '-' ? (uint32_t)strtoul(dash + 1, NULL, 16) : 0;
	return strcmp(nd_segment_name(segment).text, name) == 0;
}

static int take_over(struct nd_spool *spool, const char *name, struct cds_list_head *left,
		     struct nd_error *err)
{
	struct nd_segment found = {.inherited = true, .sealed = true};
	struct stat status;

	if (!parse_name(name, &found))
		return 0;
	if (fstatat(spool->folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return nd_fail(err, -errno, "examining %s", name);
	found.size = (uint64_t)status.st_size;
	spool->used += found.size;
	spool->next_number = found.number + 1;
	if (nd_segment_is_of_later_version(spool, &found)) {
		nd_log_error("%s/%s needs a later numadrain, and stays there", spool->path, name);
		return 0;
	}

	struct nd_segment *segment = malloc(sizeof(*segment));
	if (!segment)
		return nd_fail(err, -ENOMEM, "listing it");
	*segment = found;
	cds_list_add_tail(&segment->link, left);
	return 0;
}

/* A segment of another folder goes behind ours. Its streams are another process's, so only its
 * order among its neighbours matters. */
static int adopt(struct nd_spool *spool, int folder, const char *name, struct cds_list_head *left,
		 struct nd_error *err)
{
	struct nd_segment segment;

	if (!parse_name(name, &segment))
		return 0;
	segment.number = spool->next_number;
	if (renameat(folder, name, spool->folder, nd_segment_name(&segment).text) < 0)
		return nd_fail(err, -errno, "taking over %s", name);
	return take_over(spool, nd_segment_name(&segment).text, left, err);
}

static int list_segments(struct nd_spool *spool, int folder, struct cds_list_head *left,
			 struct nd_error *err)
{
	ND_CLEANUP(nd_freep) struct dirent **entries = NULL;
	int count = scandirat(folder, ".", &entries, NULL, alphasort), r = 0;

	if (count < 0)
		return nd_fail(err, -errno, "listing it");
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (r == 0)
			r = folder == spool->folder ? take_over(spool, name, left, err)
						    : adopt(spool, folder, name, left, err);
		free(entries[i]);
	}
	return r;
}

/* Adopts the segments in the numbered folders of processes that have exited. */
static int list_numbered_folders(struct nd_spool *spool, struct cds_list_head *left,
				 struct nd_error *err)
{
	for (unsigned number = FIRST_NUMBERED_FOLDER;; number++) {
		char name[16];

		snprintf(name, sizeof(name), "%u", number);
		ND_CLEANUP(nd_closep) int folder = nd_directory_open(spool->folder, name, err);
		if (folder < 0)
			return folder == -ENOENT ? 0 : folder;
		if (flock(folder, LOCK_EX | LOCK_NB) == 0 &&
		    list_segments(spool, folder, left, err) < 0)
			return err->code;
	}
}

static void make_with_parents(const char *path)
{
	char *partial = strdupa(path);

	for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(partial, 0755);
	}
	mkdir(path, 0700);
}

/* Returns 0 if another process has it. */
static int take_folder(struct nd_spool *spool, struct nd_error *err)
{
	make_with_parents(spool->path);

	int refusal = errno;
	ND_CLEANUP(nd_closep) int folder = open(spool->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0 || eaccess(spool->path, W_OK) < 0)
		return nd_fail(err, errno == ENOENT ? -refusal : -errno, "the spool, %s",
			       spool->path);
	if (flock(folder, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK ? 0 : nd_fail(err, -errno, "locking %s", spool->path);
	spool->folder = nd_take_fd(&folder);
	return 1;
}

int nd_spool_open(struct nd_spool *spool, const struct nd_spool_settings *settings, bool awaits,
		  struct cds_list_head *left, struct nd_error *err)
{
	int r;

	*spool = (struct nd_spool){.folder = -1, .limit = settings->limit};
	if (settings->limit == 0)
		return 0;

	snprintf(spool->path, sizeof(spool->path), "%s", settings->path);
	for (unsigned number = FIRST_NUMBERED_FOLDER; (r = take_folder(spool, err)) == 0 && !awaits;
	     number++)
		snprintf(spool->path, sizeof(spool->path), "%.4000s/%u", settings->path, number);
	if (r <= 0)
		return r ?: nd_reject(err, -EBUSY, "the last engine still has the spool");
	if (strcmp(spool->path, settings->path) != 0)
		nd_log_warning("the spool belongs to another numadrain, so this one uses %s",
			       spool->path);
	if (list_segments(spool, spool->folder, left, err) < 0 ||
	    list_numbered_folders(spool, left, err) < 0)
		return nd_wrap(err, "the spool, %s", spool->path);
	return 0;
}

void nd_spool_close(struct nd_spool *spool)
{
	nd_closep(&spool->folder);
}

bool nd_spool_claim(struct nd_spool *spool, uint64_t size, bool essential)
{
	uint64_t limit = spool->limit - (essential ? 0 : spool->limit / ESSENTIAL_SHARE);

	for (uint64_t used = spool->used; used + size <= limit;)
		if (atomic_compare_exchange_weak(&spool->used, &used, used + size))
			return true;
	return false;
}

void nd_spool_release(struct nd_spool *spool, uint64_t size)
{
	spool->used -= size;
}
