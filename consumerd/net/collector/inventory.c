/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/collector/inventory.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/list.h"
#include "consumerd/formats/sidecar/collector_state.h"
#include "consumerd/sinks/file/routing/routed.h"
#include "consumerd/sinks/file/usage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define TRASH ".trash"

/* BEGIN-END-N, where each time is as in 20260314T091500+0100. */
#define TIME_PATTERN "+([0-9])T+([0-9])[-+]+([0-9])"
#define ARCHIVED_PATTERN TIME_PATTERN "-" TIME_PATTERN "-+([0-9])"

struct survey {
	struct nd_inventory found;
	const struct nd_inventory *earlier; /* sorted by path, as `found` is once it is listed */
	struct nd_usage rest;
	int host;

	/* The session that is being listed. */
	const char *state_path;
	int state;
	char name[NAME_MAX + 1];
};

static int by_path(const void *first, const void *second)
{
	const struct nd_finished_chunk *a = first, *b = second;

	return strcmp(a->path, b->path);
}

static int by_age(const void *first, const void *second)
{
	const struct nd_finished_chunk *a = first, *b = second;

	return ND_COMPARE(a->last_write, b->last_write) ?: strverscmp(a->state, b->state);
}

static void sort(struct nd_inventory *inventory, comparison_fn_t compare)
{
	if (inventory->count > 0)
		qsort(inventory->chunks, inventory->count, sizeof(*inventory->chunks), compare);
}

static struct nd_finished_chunk *find(const struct nd_inventory *inventory, const char *path)
{
	return inventory->count > 0 ? bsearch(&(struct nd_finished_chunk){.path = (char *)path},
					      inventory->chunks, inventory->count,
					      sizeof(*inventory->chunks), by_path)
				    : NULL;
}

static int refuse_open_chunk(const struct nd_tree_entry *entry, void *ending, struct nd_error *err)
{
	const char *dash = strchr(entry->name, '-');

	return entry->type == DT_DIR && dash && strcmp(dash, ending) == 0 ? -EWOULDBLOCK : 0;
}

/* A chunk has its state until the archive has it. Any chunk may end at its session's top. */
static bool is_open(int state, const char *chunk)
{
	struct nd_error ignored;

	return *chunk == '-'
		       ? nd_tree_list(state, "", refuse_open_chunk, (void *)chunk, &ignored) < 0
		       : nd_file_exists(state, chunk);
}

static int add_chunk(struct survey *survey, const char *place, const char *id, const char *domain,
		     struct nd_error *err)
{
	struct nd_inventory *found = &survey->found;
	struct nd_path_text path, state;

	snprintf(path.text, sizeof(path.text), "./%s/%s%s%s", survey->name, place,
		 *place ? "/" : "", domain);
	snprintf(state.text, sizeof(state.text), "%s/%s-%s", survey->state_path, id, domain);
	if (!nd_file_exists(survey->host, path.text) ||
	    is_open(survey->state, strrchr(state.text, '/') + 1))
		return 0;
	if ((found->count & (found->count - 1)) == 0) {
		struct nd_finished_chunk *more =
			reallocarray(found->chunks, 2 * found->count + 1, sizeof(*more));

		if (!more)
			return nd_fail(err, -ENOMEM, "listing its chunks");
		found->chunks = more;
	}

	struct nd_finished_chunk *chunk = &found->chunks[found->count++];
	*chunk = (struct nd_finished_chunk){strdup(path.text), strdup(state.text), .is_gone = true};
	return chunk->path && chunk->state ? 0 : nd_fail(err, -ENOMEM, "listing its chunks");
}

static int add_domains(struct survey *survey, const char *place, const char *id,
		       struct nd_error *err)
{
	for (enum nd_domain domain = 0; domain < ND_DOMAIN_COUNT; domain++)
		if (add_chunk(survey, place, id, nd_domain_names[domain], err) < 0)
			return err->code;
	return 0;
}

static int add_archived(const struct nd_tree_entry *entry, void *survey, struct nd_error *err)
{
	if (entry->type != DT_DIR || fnmatch(ARCHIVED_PATTERN, entry->name, FNM_EXTMATCH) != 0)
		return 0;
	return add_domains(survey, entry->path, strrchr(entry->name, '-') + 1, err);
}

static int add_placed(const struct nd_tree_entry *entry, void *survey, struct nd_error *err)
{
	char *rest = strdupa(entry->name), place[ND_RELAY_MAX_PATH + 1];
	const char *id = strsep(&rest, "-"), *domain = strsep(&rest, ".");

	if (!rest || strcmp(rest, &ND_STORE_PLACE[1]) != 0 ||
	    nd_store_read_text(entry->folder, entry->name, ND_STORE_PLACE_HEADER, place,
			       sizeof(place), err) < 0)
		return 0;
	return add_chunk(survey, place, id, domain, err);
}

/* A session whose state cannot be read has no chunk that is known to be finished. */
static int add_session(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct survey *survey = context;
	ND_CLEANUP(nd_closep) int state = nd_store_open_state(entry, survey->name);
	char path[NAME_MAX + sizeof("/archives")];

	if (state < 0)
		return 0;
	survey->state = state;
	survey->state_path = entry->path;
	snprintf(path, sizeof(path), "%s/archives", survey->name);

	ND_CLEANUP(nd_closep) int archives = nd_directory_open(survey->host, path, err);
	int r = add_domains(survey, "", "", err)
			?: nd_tree_list(state, "", add_placed, survey, err);
	if (r == 0 && archives >= 0)
		r = nd_tree_list(archives, "archives", add_archived, survey, err);
	return r == -ENOMEM ? r : 0;
}

static void measure_chunk(struct nd_finished_chunk *chunk, const struct nd_finished_chunk *earlier,
			  const struct nd_tree_entry *entry)
{
	struct stat status;

	if (fstatat(entry->folder, entry->name, &status, 0) < 0)
		return;

	const bool is_known =
		earlier && !earlier->is_gone &&
		memcmp(&earlier->changed, &status.st_ctim, sizeof(earlier->changed)) == 0;
	const struct nd_usage usage = is_known
					      ? (struct nd_usage){.bytes = earlier->bytes,
								  .last_write = earlier->last_write}
					      : nd_usage_measure(entry);
	chunk->bytes = usage.bytes;
	chunk->last_write = usage.last_write ?: status.st_mtime;
	chunk->changed = status.st_ctim;
	chunk->is_gone = false;
}

/* A chunk that this walk does not reach, as behind a link, stays marked as gone. */
static int measure(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct survey *survey = context;
	struct nd_finished_chunk *chunk =
		entry->type == DT_DIR ? find(&survey->found, entry->path) : NULL;

	if (chunk) {
		measure_chunk(chunk, find(survey->earlier, entry->path), entry);
		survey->found.bytes += chunk->bytes;
		return 0;
	}
	if (entry->type == DT_DIR)
		nd_tree_descend(entry, measure, survey, err); /* it may just have been moved */
	nd_usage_add(&survey->rest, entry);
	return 0;
}

static int remove_or_leave(const struct nd_tree_entry *entry, void *failure, struct nd_error *err)
{
	nd_routed_remove(entry, NULL, failure);
	return 0;
}

/* What cannot be removed, as on a failed disk, is tried again next time. */
static int empty_trash(int host, struct nd_error *err)
{
	const struct nd_tree_entry trash = {host, TRASH, TRASH, DT_DIR, 0};
	struct nd_error ignored;

	nd_fail(err, -ENOTEMPTY, "emptying " TRASH);
	nd_tree_descend(&trash, remove_or_leave, err, &ignored);
	return unlinkat(host, TRASH, AT_REMOVEDIR) == 0 || errno == ENOENT ? 0 : err->code;
}

int nd_inventory_take(struct nd_inventory *inventory, const struct nd_store *store,
		      const char *host, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int folder = nd_directory_open(store->output, host, err);
	struct survey survey = {.found.has_folder = true, .earlier = inventory, .host = folder};

	if (folder == -ENOENT)
		nd_inventory_deinit(inventory);
	if (folder < 0)
		return folder == -ENOENT ? 0 : folder;
	empty_trash(folder, err); /* of a collector that was killed; what stays is counted */

	ND_CLEANUP(nd_closep) int states = nd_directory_open(folder, ND_STORE_STATE, err);
	int r = states < 0 ? 0 : nd_tree_list(states, ND_STORE_STATE, add_session, &survey, err);
	sort(inventory, by_path);
	if (r == 0) {
		sort(&survey.found, by_path);
		r = nd_tree_list(folder, ".", measure, &survey, err);
	}
	nd_inventory_deinit(r == 0 ? inventory : &survey.found);
	if (r == 0) {
		*inventory = survey.found;
		inventory->bytes += survey.rest.bytes;
	}
	sort(inventory, by_age);
	return r;
}

void nd_inventory_deinit(struct nd_inventory *inventory)
{
	for (size_t i = 0; i < inventory->count; i++) {
		free(inventory->chunks[i].path);
		free(inventory->chunks[i].state);
	}
	free(inventory->chunks);
	*inventory = (struct nd_inventory){0};
}

/* One rename, so that a kill leaves no half of a trace, and the session is not locked for long. */
static int move_to_trash(const struct nd_finished_chunk *chunk, int host, struct nd_error *err)
{
	char *state_path = strdupa(chunk->state), *name = strrchr(state_path, '/');
	char *parent_path = strdupa(chunk->path + strlen("./")),
	     *domain = strrchr(parent_path, '/');
	char place[NAME_MAX + sizeof(ND_STORE_PLACE)];
	struct stat status;

	*name++ = *domain++ = '\0';

	ND_CLEANUP(nd_closep) int state = nd_directory_open(host, state_path, err);
	ND_CLEANUP(nd_closep)
	int parent = state < 0 ? state : nd_directory_open(host, parent_path, err);
	if (parent < 0)
		return parent;
	if (fstatat(parent, domain, &status, 0) < 0)
		return nd_fail(err, -errno, "examining it");
	/* A state that has lost its folder's name has lost it to a later session. */
	if (flock(state, LOCK_EX | LOCK_NB) < 0 || is_open(state, name) ||
	    !nd_file_exists(state, ND_STORE_NAME_FILE) ||
	    memcmp(&chunk->changed, &status.st_ctim, sizeof(chunk->changed)) != 0)
		return nd_reject(err, -EWOULDBLOCK, "it is in use");

	ND_CLEANUP(nd_closep) int trash = nd_directory_make(host, TRASH, 0700, err);
	if (trash < 0) /* as on a full disk */
		return nd_routed_remove(
			&(struct nd_tree_entry){parent, domain, chunk->path, DT_DIR, 0}, NULL, err);
	snprintf(place, sizeof(place), "%llu", (unsigned long long)status.st_ino);
	if (renameat(parent, domain, trash, place) < 0)
		return nd_fail(err, -errno, "moving it to " TRASH);
	snprintf(place, sizeof(place), "%s" ND_STORE_PLACE, name);
	unlinkat(state, place, 0);
	/* The session's own folder stays, or a later session would be given its name. */
	if (strchr(parent_path, '/'))
		unlinkat(host, parent_path, AT_REMOVEDIR);
	return 0;
}

int nd_inventory_delete(struct nd_inventory *inventory, struct nd_finished_chunk *chunk,
			const struct nd_store *store, const char *host, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int folder = nd_directory_open(store->output, host, err);
	int r = folder < 0 ? folder : move_to_trash(chunk, folder, err) ?: empty_trash(folder, err);

	chunk->is_gone = r != -EWOULDBLOCK;
	if (r == 0 || r == -ENOENT)
		inventory->bytes -= chunk->bytes;
	return r;
}
