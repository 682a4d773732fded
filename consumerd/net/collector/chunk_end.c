/* SPDX-License-Identifier: GPL-2.0-only */
/* What the session daemon does with a chunk that has ended, done at the collector. The tombstone is
 * made first and the chunk's state removed last, so a repeat finishes what a crash cut short. */
#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "common/tree.h"
#include "consumerd/net/collector/metadata_copy.h"
#include "consumerd/sinks/file/dat_folder.h"
#include "consumerd/sinks/file/home.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <uuid/uuid.h>

struct ending {
	const struct nd_store *store;
	const char *host, *domain;
	const struct nd_record *record;
	struct nd_store_session *session;
};

/* Any other failure to look is left for the call that follows to report. */
static bool is_absent(int folder, const char *name)
{
	return !nd_file_exists(folder, name) && errno == ENOENT;
}

static int make_mark(int folder, const char *name, struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int fd = openat(folder, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
			ND_TRACE_FILE_MODE);

	return fd < 0 || fsync(folder) < 0 ? nd_fail(err, -errno, "creating %s", name) : 0;
}

/* Returns 1 if all the parts have come. */
static int note_part(const struct ending *ending, struct nd_error *err)
{
	const struct nd_record_fields *fields = &ending->record->fields;
	ND_CLEANUP(nd_closep)
	int chunk = nd_directory_make(ending->session->state, ending->session->chunk,
				      ND_TRACE_FOLDER_MODE, err);
	char name[32];

	if (chunk < 0)
		return chunk;
	for (uint64_t part = 0; part < fields->number; part++) {
		snprintf(name, sizeof(name), "end-%" PRIu64, part);
		if (part != fields->key.stream && !nd_file_exists(chunk, name)) {
			snprintf(name, sizeof(name), "end-%u", fields->key.stream);
			return make_mark(chunk, name, err);
		}
	}
	return make_mark(ending->session->state, ending->session->tombstone, err) ?: 1;
}

static int remove_tree(int folder, const char *name, nd_tree_visitor *remove, void *context,
		       struct nd_error *err)
{
	const struct nd_tree_entry top = {folder, name, name, DT_DIR, 0};

	return is_absent(folder, name) ? 0 : remove(&top, context, err);
}

/* Senders cannot make links, so each leads to this chunk's own folder on some disk. */
static int remove_routed(const struct nd_tree_entry *link, const char *route, struct nd_error *err)
{
	char target[PATH_MAX] = "";
	char *end = readlinkat(link->folder, link->name, target, sizeof(target) - 1) < 0
			    ? NULL
			    : strstr(target, route);

	if (!end)
		return 0;
	end[strlen(route)] = '\0';
	if (remove_tree(AT_FDCWD, target, nd_tree_remove, NULL, err) < 0)
		return err->code;
	rmdir(dirname(target));
	return 0;
}

static int erase_entry(const struct nd_tree_entry *entry, void *route, struct nd_error *err)
{
	if ((entry->type == DT_LNK && remove_routed(entry, route, err) < 0) ||
	    (entry->type == DT_DIR && nd_tree_descend(entry, erase_entry, route, err) < 0))
		return err->code;
	return nd_tree_remove(entry, NULL, err);
}

static int erase(const struct ending *ending, int chunk, struct nd_error *err)
{
	struct nd_route_text route = nd_store_route(ending->host, &ending->record->fields.key);

	return remove_tree(chunk, ending->domain, erase_entry, route.text, err);
}

/* Only a transient error may fail a chunk's end, as the sender repeats it, and all its later
 * records wait behind it. */
static bool is_transient(int code)
{
	return code == -ENOSPC || code == -EDQUOT || code == -EMFILE || code == -ENFILE ||
	       code == -ENOMEM;
}

/* Returns 1 if it stays where it is. */
static int move(const struct ending *ending, int chunk, struct nd_error *err)
{
	const struct nd_record_names *names = &ending->record->names;

	if (strcmp(names->chunk, names->directory) == 0 || is_absent(chunk, ending->domain))
		return 0;

	ND_CLEANUP(nd_closep)
	int to = nd_directory_make(ending->session->folder, names->directory, ND_TRACE_FOLDER_MODE,
				   err);
	if (to >= 0 && nd_file_rename_new(chunk, ending->domain, to, ending->domain) == 0)
		return fsync(to) < 0 ? nd_fail(err, -errno, "making that durable") : 0;
	if (to >= 0)
		nd_fail(err, -errno, "moving it to %s", *names->directory ? names->directory : ".");
	if (is_transient(err->code))
		return err->code;
	nd_log_error("%s, %s: a chunk stays in %s/%s: %s", ending->host, ending->session->name,
		     *names->chunk ? names->chunk : ".", ending->domain, err->text);
	return 1;
}

/* Collectors that share a remote do not know which names the others have given to sessions. */
static struct nd_path_text name_on_remote(const struct ending *ending, const char *rest)
{
	const struct nd_record_fields *fields = &ending->record->fields;
	struct nd_path_text name;
	char origin[UUID_STR_LEN];

	uuid_unparse_lower(fields->key.origin, origin);
	if (fields->start.flags & ND_RECORD_ONE_OF_SEVERAL)
		snprintf(name.text, sizeof(name.text), "%s/%s-%.8s%.4s-%" PRIu64 "/%.1024s",
			 ending->host, ending->record->names.session, origin, origin + 9,
			 fields->key.session, rest);
	else
		snprintf(name.text, sizeof(name.text), "%s/%s/%.1024s", ending->host,
			 ending->session->name, rest);
	return name;
}

static int hand_to_archive(const struct ending *ending, const char *place, struct nd_error *err)
{
	char rest[PATH_MAX], path[3 * PATH_MAX];

	snprintf(rest, sizeof(rest), "%s%s%s", place, *place ? "/" : "", ending->domain);
	if (!ending->store->archive || is_absent(ending->session->folder, rest))
		return 0;
	snprintf(path, sizeof(path), "%s/%s", nd_directory_path(ending->session->folder).text,
		 rest);
	return nd_archive_add(ending->store->archive, path, name_on_remote(ending, rest).text, err);
}

/* So that a quota can tell a finished chunk from an open one, and from somebody's copy. */
static int note_place(const struct ending *ending, const char *place, struct nd_error *err)
{
	char name[NAME_MAX + 1];

	if (!*place || nd_starts_with(place, "archives/"))
		return 0;
	snprintf(name, sizeof(name), "%s" ND_STORE_PLACE, ending->session->chunk);
	return nd_store_write_text(ending->session->state, name, ND_STORE_PLACE_HEADER, place, err);
}

static int finish_recording(const struct ending *ending, int chunk, struct nd_error *err)
{
	if (ending->record->fields.key.domain != ND_DOMAIN_FTRACE ||
	    is_absent(chunk, ending->domain))
		return 0;

	ND_CLEANUP(nd_closep) int folder = nd_directory_open(chunk, ending->domain, err);
	if (folder >= 0 && nd_dat_folder_finish(folder, err) >= 0)
		return 0;
	if (is_transient(err->code))
		return err->code;
	nd_log_error("%s, %s: chunk %s stays unfinished: %s", ending->host, ending->session->name,
		     ending->record->names.chunk, err->text);
	return 0;
}

static int carry_out(const struct ending *ending, struct nd_error *err)
{
	const struct nd_record_names *names = &ending->record->names;
	bool erases = ending->record->fields.start.flags & ND_RECORD_ERASES;
	ND_CLEANUP(nd_closep)
	int chunk = nd_directory_open(ending->session->folder, names->chunk, err);
	int r = chunk == -ENOENT ? 0 : chunk;

	if (chunk >= 0)
		r = erases ? erase(ending, chunk, err) : finish_recording(ending, chunk, err) ?: move(ending, chunk, err);
	if (r < 0)
		return r;
	if (*names->chunk) /* succeeds only if it is empty now */
		unlinkat(ending->session->folder, names->chunk, AT_REMOVEDIR);
	if (fsync(ending->session->folder) < 0)
		return nd_fail(err, -errno, "making that durable");

	const char *place = r ? names->chunk : names->directory;
	return erases ? 0 : hand_to_archive(ending, place, err) ?: note_place(ending, place, err);
}

static int end_chunk(const struct ending *ending, struct nd_error *err)
{
	struct nd_store_session *session = ending->session;
	int due = nd_file_exists(session->state, session->tombstone)
			  ? nd_file_exists(session->state, session->chunk)
			  : note_part(ending, err);

	if (due <= 0)
		return due;
	if (nd_store_open_folder(session, ending->record->names.session, err) < 0 ||
	    carry_out(ending, err) < 0 ||
	    nd_metadata_copy_remove(ending->store, ending->host, &ending->record->fields.key, err) <
		    0 ||
	    remove_tree(session->state, session->chunk, nd_tree_remove, NULL, err) < 0)
		return err->code;
	return fsync(session->state) < 0 ? nd_fail(err, -errno, "making that durable") : 0;
}

int nd_store_end_chunk(const struct nd_store *store, const char *host,
		       const struct nd_record *record, struct nd_error *err)
{
	ND_CLEANUP(nd_store_leave) struct nd_store_session session;
	const struct ending ending = {store, host, nd_domain_names[record->fields.key.domain],
				      record, &session};

	if (nd_store_enter(&session, store, host, &record->fields.key, LOCK_EX, err) < 0 ||
	    end_chunk(&ending, err) < 0)
		return nd_wrap(err, "cannot end chunk %" PRIu64 " of %s", record->fields.key.chunk,
			       record->names.session);
	return 0;
}
