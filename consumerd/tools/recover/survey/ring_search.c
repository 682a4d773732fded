/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/survey/model.h"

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

/* A folder of rings that has not been attached to its trace yet. */
struct candidate {
	struct nd_ring_folder *rings;
	bool was_written, identified;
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
	ND_LIST(struct candidate) candidates;
};

static void candidate_deinit(struct candidate *candidate)
{
	nd_ring_folder_free(candidate->rings);
	nd_bytes_deinit(&candidate->text);
	free(candidate->session);
	free(candidate->location);
}

static int add_ring(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct candidate *candidate = context;
	struct nd_packet_header header;

	if (entry->type != DT_REG || !nd_is_stream_entry(entry))
		return 0;

	ND_CLEANUP(nd_closep)
	int fd = nd_file_open_regular(entry->folder, entry->name, O_RDONLY, NULL, err);
	if (fd < 0)
		return nd_wrap(err, "%s", candidate->rings->path);
	if (!nd_is_ring(fd))
		return 0;
	nd_names_add(&candidate->rings->rings, entry->name);
	if (candidate->identified)
		return 0;

	const int r = nd_crashed_ring_identify(fd, &header, err);
	candidate->was_written |= r != -ENODATA;
	if (r == 0) {
		uuid_copy(candidate->uuid, header.trace_uuid);
		candidate->identified = true;
	}
	return 0;
}

/* The file may be missing: the session daemon deletes its copy of the metadata on a clean exit. */
static int read_metadata(struct candidate *candidate, struct nd_error *err)
{
	ND_CLEANUP(nd_metadata_deinit) struct nd_metadata metadata;

	if (nd_metadata_read(&metadata, candidate->rings->fd, err) < 0)
		return nd_wrap(err, "%s", candidate->rings->path);
	if (!metadata.ctf.description.has_uuid ||
	    (candidate->identified &&
	     uuid_compare(metadata.ctf.description.uuid, candidate->uuid) != 0))
		return 0;
	uuid_copy(candidate->uuid, metadata.ctf.description.uuid);
	candidate->identified = true;
	nd_bytes_append(&candidate->text, metadata.text.data, metadata.text.size);
	return 0;
}

/* Returns 1 if it has rings. */
static int examine(struct candidate *candidate, struct nd_error *err)
{
	struct nd_ring_folder *rings = candidate->rings;

	if (nd_tree_list(rings->fd, rings->path, add_ring, candidate, err) < 0)
		return err->code;
	if (rings->rings.count == 0)
		return 0;
	if (read_metadata(candidate, err) < 0)
		return err->code;
	if (!candidate->identified && !candidate->was_written)
		return 0;
	if (!candidate->identified)
		return nd_reject(err, -EBADMSG, "%s: its rings are damaged", rings->path);

	candidate->location = nd_allocated(strdup(nd_directory_path(rings->fd).text));
	candidate->usual = strchr(candidate->location, '\0') - nd_place_of(rings->fd).usual_length;
	candidate->session =
		nd_allocated(strndup(candidate->location, candidate->usual - candidate->location));
	return 1;
}

static nd_tree_visitor search_entry;

/* Takes `fd`. */
static void search_folder(struct search *search, int fd, const char *path)
{
	struct candidate candidate = {.rings = nd_allocated(calloc(1, sizeof(*candidate.rings)))};
	struct nd_error err;

	*candidate.rings = (struct nd_ring_folder){.path = nd_allocated(strdup(path)), .fd = fd};
	int r = examine(&candidate, &err);
	if (r < 0)
		nd_recovery_fault(search->recovery, NULL, &err);
	if (r == 1)
		*nd_list_add(&search->candidates) = candidate;
	else
		candidate_deinit(&candidate);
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

/* For a path from a mark, this runs as the owner of the marked folder. */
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

/* The path of the chunk that these rings' session was writing, or NULL. Sets `known` if DIR has any
 * trace of that session. */
static char *find_open_chunk(const struct search *search, const struct candidate *candidate,
			     bool *known)
{
	const char *top = search->recovery->path;

	if (search->marked)
		return nd_chunk_path(search->marked, top);
	for (ND_EACH(other, &search->candidates)) {
		const struct nd_crashed_trace *trace =
			nd_trace_set_find_trace(search->set, other->uuid);

		if (!trace || strcmp(other->session, candidate->session) != 0)
			continue;
		*known = true;
		if (trace->last_chunk)
			return nd_chunk_path(trace->last_chunk, top);
	}
	/* A folder that the crash left empty has only its marks and its path to go by. */
	for (ND_EACH(each, &search->set->folders)) {
		const struct nd_crashed_folder *folder = *each;

		if (!folder->trace && !nd_is_closed(folder) && *candidate->usual &&
		    ends_with(folder->path, candidate->usual) &&
		    (!folder->shm_root ||
		     strcmp(basename(folder->shm_root), basename(candidate->session)) == 0))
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

static int make_last_chunk(const struct search *search, const struct candidate *candidate,
			   bool has_other_traces, struct nd_error *err)
{
	bool known = false;
	ND_CLEANUP(nd_freep) char *chunk = find_open_chunk(search, candidate, &known);
	ND_CLEANUP(nd_freep) char *below = NULL;
	ND_CLEANUP(nd_freep) char *path = NULL;

	if (!chunk && (search->marked || (has_other_traces && !known))) {
		nd_log_warning("%s: left out, as it belongs to no trace under %s",
			       candidate->rings->path, search->recovery->path);
		return 0;
	}
	/* Without a chunk, it gets the name of its session's folder of rings. */
	const char *top = chunk ?: search->recovery->path;
	if (asprintf(&below, "%s%s%s", chunk ? "" : "/", chunk ? "" : basename(candidate->session),
		     candidate->usual) < 0 ||
	    asprintf(&path, "%s%s", top, below) < 0)
		nd_allocated(NULL);

	struct new_folder new = {.below = below};
	bool dry_run = search->recovery->dry_run;
	int r = dry_run ? nd_recovery_enter(search->recovery, path, note_place, &new, err)
			: nd_recovery_enter(search->recovery, top, make_folder, &new, err);
	if (dry_run && r == -ENOENT) {
		nd_recovery_report(search->recovery, path, "made it from the rings in %s",
				   candidate->rings->path);
		search->recovery->traces++;
		return 0;
	}
	if (r < 0)
		return r;

	struct nd_crashed_folder *folder = nd_trace_set_add_folder(search->set, path);
	if (folder->trace || folder->refused || new.place.archived || new.place.snapshot)
		return nd_reject(err, -EEXIST, "left out, as %s cannot take its packets", path);
	folder->place = new.place;
	folder->trace = nd_trace_set_add_trace(search->set, candidate->uuid);
	folder->trace->last_chunk = folder;
	return 0;
}

static void attach_rings(const struct search *search, struct candidate *candidate,
			 bool has_other_traces)
{
	struct nd_crashed_trace *trace = nd_trace_set_find_trace(search->set, candidate->uuid);
	struct nd_error err;

	if (trace && (trace->busy || trace->rings))
		return;
	if ((!trace || !trace->last_chunk) &&
	    make_last_chunk(search, candidate, has_other_traces, &err) < 0)
		nd_recovery_fault(search->recovery, candidate->rings->path, &err);

	trace = nd_trace_set_find_trace(search->set, candidate->uuid);
	if (trace && trace->last_chunk) {
		trace->rings = ND_TAKE(candidate->rings);
		nd_trace_offer_text(trace, &candidate->text);
	}
}

static void search_and_attach(struct search *search)
{
	bool has_other_traces = search->set->traces.count > 0;
	unsigned earlier_faults = search->recovery->faults;
	struct nd_error err;

	if ((search->marked ? nd_recovery_enter(search->recovery, search->marked->path, search_path,
						search, &err)
			    : search_path(-1, search, &err)) < 0)
		nd_recovery_fault(search->recovery, NULL, &err);
	if (search->candidates.count == 0 && search->recovery->faults == earlier_faults)
		nd_log_warning("no rings are left in %s%s", search->path,
			       search->marked ? "; if they have moved, give --shm-path" : "");
	for (ND_EACH(candidate, &search->candidates))
		attach_rings(search, candidate, has_other_traces);
	for (ND_EACH(candidate, &search->candidates))
		candidate_deinit(candidate);
	free(search->candidates.items);
}

void nd_search_rings(struct nd_recovery *recovery, struct nd_trace_set *set)
{
	ND_CLEANUP(nd_names_deinit) nd_names searched = {0};

	if (recovery->shm_path) {
		search_and_attach(&(struct search){
			.recovery = recovery, .set = set, .path = recovery->shm_path});
		return;
	}
	for (size_t i = 0; i < set->folders.count; i++) {
		const struct nd_crashed_folder *folder = set->folders.items[i];

		if (!folder->shm_root || folder->refused || nd_is_closed(folder) ||
		    nd_names_find(&searched, folder->shm_root))
			continue;
		nd_names_add(&searched, folder->shm_root);
		search_and_attach(&(struct search){.recovery = recovery,
						   .set = set,
						   .path = folder->shm_root,
						   .marked = folder});
	}
}
