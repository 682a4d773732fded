/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/resumable.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/tree.h"
#include "consumerd/formats/sidecar/collector_state.h"
#include "consumerd/tools/recover/files.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

struct search {
	struct nd_resumable *resumable;
	const char *session; /* its folder's name */
	const char *chunk;
};

static int lock(int fd, struct nd_error *err)
{
	if (flock(fd, LOCK_EX | LOCK_NB) == 0)
		return 0;
	if (errno == EWOULDBLOCK)
		return nd_reject(err, -EBUSY, "it is still being written, by a collector");
	return nd_fail(err, -errno, "locking the collector's state");
}

struct tombstone {
	char name[NAME_MAX + sizeof(ND_STORE_ENDED)];
};

static struct tombstone tombstone_of(const char *chunk)
{
	struct tombstone tombstone;

	snprintf(tombstone.name, sizeof(tombstone.name), "%s" ND_STORE_ENDED, chunk);
	return tombstone;
}

static int add_checkpoint(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct nd_resumable *resumable = context;

	if (!isdigit((unsigned char)*entry->name))
		return 0;

	ND_CLEANUP(nd_closep)
	int fd = nd_file_open_regular(entry->folder, entry->name, O_RDONLY, NULL, err);
	if (fd < 0 || lock(fd, err) < 0)
		return err->code;
	if (nd_checkpoint_read(fd, nd_list_add(&resumable->checkpoints), err) < 0)
		return nd_wrap(err, "%s", entry->path);
	return 0;
}

static int add_chunk(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	const struct search *search = context;

	if (entry->type != DT_DIR || (search->chunk && strcmp(entry->name, search->chunk) != 0) ||
	    faccessat(entry->folder, tombstone_of(entry->name).name, F_OK, 0) == 0)
		return 0;
	return nd_tree_descend(entry, add_checkpoint, search->resumable, err);
}

static int try_session(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	const struct search *search = context;
	const size_t header = strlen(ND_STORE_NAME_HEADER);
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes name = {0};

	if (entry->type != DT_DIR || search->resumable->lock >= 0)
		return 0;

	ND_CLEANUP(nd_closep) int state = nd_directory_open(entry->folder, entry->name, err);
	if (state >= 0 && !nd_file_exists(state, ND_STORE_NAME_FILE))
		return 0;
	if (state < 0 || nd_read_whole_file(state, ND_STORE_NAME_FILE, &name, err) < 0)
		return nd_wrap(err, "reading the collector's state");
	if (!nd_bytes_start_with(&name, ND_STORE_NAME_HEADER, header) ||
	    strcmp(name.data + header, search->session) != 0)
		return 0;
	if (lock(state, err) < 0)
		return err->code;
	search->resumable->lock = nd_take_fd(&state);
	return nd_tree_list(search->resumable->lock, entry->path, add_chunk, context, err);
}

int nd_resumable_init(struct nd_resumable *resumable, int folder, const char *chunk,
		      struct nd_error *err)
{
	struct nd_path_text path = nd_directory_path(folder);

	*resumable = (struct nd_resumable){.lock = -1};
	for (char *slash; resumable->lock < 0 && (slash = strrchr(path.text, '/'));) {
		char state_path[sizeof(path.text) + sizeof("/" ND_STORE_STATE)];

		*slash = '\0';
		snprintf(state_path, sizeof(state_path), "%s/" ND_STORE_STATE, path.text);
		ND_CLEANUP(nd_closep)
		int state = open(state_path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (state >= 0 &&
		    nd_tree_list(state, state_path, try_session,
				 &(struct search){resumable, slash + 1, chunk}, err) < 0)
			return err->code;
	}
	return 0;
}

void nd_resumable_deinit(struct nd_resumable *resumable)
{
	nd_closep(&resumable->lock);
	free(resumable->checkpoints.items);
}

int nd_resumable_end_chunk(const struct nd_resumable *resumable, const char *chunk,
			   struct nd_error *err)
{
	return nd_replace_whole_file(resumable->lock, tombstone_of(chunk).name,
				     &(struct nd_bytes){0}, err);
}

bool nd_is_checkpoint(const struct nd_resumable *resumable, uint64_t offset, uint64_t time)
{
	for (ND_EACH(checkpoint, &resumable->checkpoints))
		if (checkpoint->stored == offset && checkpoint->receipt.last_time == time)
			return true;
	return false;
}
