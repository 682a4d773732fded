/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/survey/survey.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/log.h"
#include "consumerd/formats/ctf/index.h"
#include "consumerd/sinks/file/home.h"
#include "consumerd/tools/recover/survey/metadata.h"
#include "consumerd/tools/recover/survey/ring.h"
#include "consumerd/tools/recover/survey/scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* A folder of rings, on its way to its trace. */
struct find {
	struct nd_ring_folder *rings;
	bool identified;
	uuid_t uuid;
	struct nd_bytes text;
	char *session;	   /* the path of the folder above its "ust" */
	const char *usual; /* the rest; points into `location` */
	char *location;
};

struct search {
	struct nd_recovery *recovery;
	struct nd_trace_set *set;
	const char *path;
	const struct nd_crashed_folder *marked; /* NULL for the command line's path */
	ND_LIST(struct find) finds;
};

static void find_deinit(struct find *find)
{
	nd_ring_folder_free(find->rings);
	nd_bytes_deinit(&find->text);
	free(find->session);
	free(find->location);
}

static int add_ring(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct find *find = context;
	struct nd_packet_header header;

	if (entry->type != DT_REG || !nd_is_stream_entry(entry))
		return 0;

	ND_CLEANUP(nd_closep)
	int fd = nd_file_open_regular(entry->folder, entry->name, O_RDONLY, NULL, err);
	if (fd < 0)
		return nd_wrap(err, "%s", find->rings->path);
	if (!nd_is_ring(fd))
		return 0;
	nd_names_add(&find->rings->rings, entry->name);
	if (!find->identified && nd_left_ring_identify(fd, &header, err) == 0) {
		uuid_copy(find->uuid, header.trace_uuid);
		find->identified = true;
	}
	return 0;
}

/* The session daemon takes its copy of the metadata away when it ends in good order. */
static int read_metadata(struct find *find, struct nd_error *err)
{
	ND_CLEANUP(nd_metadata_deinit) struct nd_metadata metadata;

	if (nd_metadata_read(&metadata, find->rings->fd, err) < 0)
		return nd_wrap(err, "%s", find->rings->path);
	if (!metadata.ctf.has_uuid ||
	    (find->identified && uuid_compare(metadata.ctf.uuid, find->uuid) != 0))
		return 0;
	uuid_copy(find->uuid, metadata.ctf.uuid);
	find->identified = true;
	nd_bytes_append(&find->text, metadata.text.data, metadata.text.size);
	return 0;
}

/* Returns 1 if it has rings. */
static int examine(struct find *find, struct nd_error *err)
{
	struct nd_ring_folder *rings = find->rings;

	if (nd_tree_list(rings->fd, rings->path, add_ring, find, err) < 0)
		return err->code;
	if (rings->rings.count == 0)
		return 0;
	if (read_metadata(find, err) < 0)
		return err->code;
	if (!find->identified)
		return nd_reject(err, -EBADMSG, "%s: its rings are damaged", rings->path);

	find->location = nd_allocated(strdup(nd_directory_path(rings->fd).text));
	find->usual = strchr(find->location, '\0') - nd_place_of(rings->fd).usual_length;
	find->session = nd_allocated(strndup(find->location, find->usual - find->location));
	return 1;
}

static nd_tree_visitor search_entry;

/* Takes `fd`. */
static void search_folder(struct search *search, int fd, const char *path)
{
	struct find find = {.rings = nd_allocated(calloc(1, sizeof(*find.rings)))};
	struct nd_error err;

	*find.rings = (struct nd_ring_folder){.path = nd_allocated(strdup(path)), .fd = fd};
	int r = examine(&find, &err);
	if (r < 0)
		nd_recovery_fault(search->recovery, NULL, &err);
	if (r == 1)
		*nd_list_add(&search->finds) = find;
	else
		find_deinit(&find);
}

static int search_entry(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct search *search = context;

	if (entry->type != DT_DIR || strcmp(entry->name, "lost+found") == 0)
		return 0;

	int fd = nd_directory_open(entry->folder, entry->name, err);
	if (fd >= 0)
		search_folder(search, fd, entry->path);
	if (fd < 0 || nd_tree_descend(entry, search_entry, search, err) < 0)
		nd_recovery_fault(search->recovery, search->path, err);
	return 0;
}

/* As the owner of the trace that asks for it. */
static int search_path(int trace_folder, void *context, struct nd_error *err)
{
	struct search *search = context;
	int top = open(search->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (top < 0)
		return errno == ENOENT ? 0 : nd_fail(err, -errno, "opening %s", search->path);

	int r = nd_tree_list(top, search->path, search_entry, search, err);
	search_folder(search, top, search->path);
	return r;
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && strcmp(strchr(text, '\0') - strlen(end), end) == 0;
}

/* The chunk that was being written of the session that these rings belong to, or NULL. Sets `known`
 * if DIR has anything of that session. */
static char *find_open_chunk(const struct search *search, const struct find *find, bool *known)
{
	const char *top = search->recovery->path;

	if (search->marked)
		return nd_chunk_path(search->marked, top);
	for (ND_EACH(other, &search->finds)) {
		const struct nd_crashed_trace *trace =
			nd_trace_set_find_trace(search->set, other->uuid);

		if (!trace || strcmp(other->session, find->session) != 0)
			continue;
		*known = true;
		if (trace->last_chunk)
			return nd_chunk_path(trace->last_chunk, top);
	}
	/* A folder that the crash left empty has only its marks and its path to go by. */
	for (ND_EACH(each, &search->set->folders)) {
		const struct nd_crashed_folder *folder = *each;

		if (!folder->trace && !nd_is_closed(folder) && *find->usual &&
		    ends_with(folder->path, find->usual) &&
		    (!folder->shm_root ||
		     strcmp(basename(folder->shm_root), basename(find->session)) == 0))
			return nd_chunk_path(folder, top);
	}
	return NULL;
}

struct new_folder {
	const char *below;
	struct nd_place place;
};

static int note_place(int folder, void *context, struct nd_error *err)
{
	struct new_folder *new = context;

	new->place = nd_place_of(folder);
	return 0;
}

static int make_folder(int top, void *context, struct nd_error *err)
{
	struct new_folder *new = context;
	ND_CLEANUP(nd_closep)
	int fd = nd_directory_make(top, new->below, ND_TRACE_FOLDER_MODE, err);
	ND_CLEANUP(nd_closep)
	int index = fd < 0 ? fd : nd_directory_make(fd, ND_INDEX_FOLDER, ND_TRACE_FOLDER_MODE, err);

	return index < 0 ? index : note_place(fd, new, err);
}

static int make_last_chunk(const struct search *search, const struct find *find, bool others_there,
			   struct nd_error *err)
{
	bool known = false;
	ND_CLEANUP(nd_freep) char *chunk = find_open_chunk(search, find, &known);
	ND_CLEANUP(nd_freep) char *below = NULL;
	ND_CLEANUP(nd_freep) char *path = NULL;

	if (!chunk && (search->marked || (others_there && !known))) {
		nd_log_warning("%s: left out, as it belongs to no trace under %s",
			       find->rings->path, search->recovery->path);
		return 0;
	}
	/* Without a chunk, it gets the name of its session's folder of rings. */
	const char *top = chunk ?: search->recovery->path;
	if (asprintf(&below, "%s%s%s", chunk ? "" : "/", chunk ? "" : basename(find->session),
		     find->usual) < 0 ||
	    asprintf(&path, "%s%s", top, below) < 0)
		nd_allocated(NULL);

	struct new_folder new = {.below = below};
	bool dry_run = search->recovery->dry_run;
	int r = dry_run ? nd_recovery_enter(search->recovery, path, note_place, &new, err)
			: nd_recovery_enter(search->recovery, top, make_folder, &new, err);
	if (dry_run && r == -ENOENT) {
		nd_recovery_tell(search->recovery, path, "made it from the rings in %s",
				 find->rings->path);
		search->recovery->traces++;
		return 0;
	}
	if (r < 0)
		return r;

	struct nd_crashed_folder *folder = nd_trace_set_add_folder(search->set, path);
	if (folder->trace || folder->refused || new.place.archived || new.place.snapshot)
		return nd_reject(err, -EEXIST, "left out, as %s cannot take its packets", path);
	folder->place = new.place;
	folder->trace = nd_trace_set_add_trace(search->set, find->uuid);
	folder->trace->last_chunk = folder;
	return 0;
}

static void hand_over(const struct search *search, struct find *find, bool others_there)
{
	struct nd_crashed_trace *trace = nd_trace_set_find_trace(search->set, find->uuid);
	struct nd_error err;

	if (trace && (trace->busy || trace->rings))
		return;
	if ((!trace || !trace->last_chunk) && make_last_chunk(search, find, others_there, &err) < 0)
		nd_recovery_fault(search->recovery, find->rings->path, &err);

	trace = nd_trace_set_find_trace(search->set, find->uuid);
	if (trace && trace->last_chunk) {
		trace->rings = ND_TAKE(find->rings);
		nd_trace_offer_text(trace, &find->text);
	}
}

static void search_and_hand_over(struct search *search)
{
	bool others_there = search->set->traces.count > 0;
	unsigned earlier_faults = search->recovery->faults;
	struct nd_error err;

	if ((search->marked ? nd_recovery_enter(search->recovery, search->marked->path, search_path,
						search, &err)
			    : search_path(-1, search, &err)) < 0)
		nd_recovery_fault(search->recovery, NULL, &err);
	if (search->finds.count == 0 && search->recovery->faults == earlier_faults)
		nd_log_warning("no rings are left in %s%s", search->path,
			       search->marked ? "; if they have moved, give --shm-path" : "");
	for (ND_EACH(find, &search->finds))
		hand_over(search, find, others_there);
	for (ND_EACH(find, &search->finds))
		find_deinit(find);
	free(search->finds.items);
}

void nd_search_rings(struct nd_recovery *recovery, struct nd_trace_set *set)
{
	ND_CLEANUP(nd_names_deinit) nd_names searched = {0};

	if (recovery->shm_path) {
		search_and_hand_over(&(struct search){
			.recovery = recovery, .set = set, .path = recovery->shm_path});
		return;
	}
	for (size_t i = 0; i < set->folders.count; i++) {
		const struct nd_crashed_folder *folder = set->folders.items[i];

		if (!folder->shm_root || folder->refused || nd_is_closed(folder) ||
		    nd_names_have(&searched, folder->shm_root))
			continue;
		nd_names_add(&searched, folder->shm_root);
		search_and_hand_over(&(struct search){.recovery = recovery,
						      .set = set,
						      .path = folder->shm_root,
						      .marked = folder});
	}
}
