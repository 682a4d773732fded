/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/collector/store.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/log.h"
#include "common/text.h"
#include "common/tree.h"
#include "consumerd/formats/ctf/index.h"
#include "consumerd/sinks/file/home.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libmount.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <uuid/uuid.h>

/* The output is never created: its disk may merely be unmounted. */
int nd_store_open(struct nd_store *store, const char *path, struct nd_archive *archive,
		  struct nd_error *err)
{
	*store = (struct nd_store){open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), archive};
	if (store->output < 0 || eaccess(path, W_OK | X_OK) < 0)
		return nd_fail(err, -errno, "output: %s", path);
	return 0;
}

void nd_store_close(struct nd_store *store)
{
	nd_closep(&store->output);
}

int nd_store_disk_queue(const struct nd_store *store, struct nd_drain *drain,
			struct nd_disk_queue **disk_queue, struct nd_error *err)
{
	const struct nd_path_text path = nd_directory_path(store->output);
	ND_CLEANUP(nd_freep) char *mount_point = mnt_get_mountpoint(path.text);
	struct stat status;

	if (fstat(store->output, &status) < 0)
		return nd_fail(err, -errno, "examining the output");
	return nd_drain_disk_queue(drain, (struct nd_disk_queue_key){status.st_dev, status.st_dev},
				   mount_point ?: path.text, disk_queue, err);
}

struct nd_route_text nd_store_route(const char *host, const struct nd_stream_key *key)
{
	char text[UUID_STR_LEN];
	struct nd_route_text route;
	uuid_t own;

	uuid_generate_sha1(own, key->origin, host, strlen(host));
	uuid_unparse_lower(own, text);
	snprintf(route.text, sizeof(route.text), "%s/%" PRIu64 "/%" PRIu64 "/%s", text,
		 key->session, key->chunk, nd_domain_names[key->domain]);
	return route;
}

int nd_store_enter(struct nd_store_session *session, const struct nd_store *store, const char *host,
		   const struct nd_stream_key *key, int lock, struct nd_error *err)
{
	char origin[UUID_STR_LEN], state[128];

	*session = (struct nd_store_session){.host_name = host, .state = -1, .folder = -1};
	snprintf(session->chunk, sizeof(session->chunk), "%" PRIu64 "-%.8s", key->chunk,
		 nd_domain_names[key->domain]);
	snprintf(session->tombstone, sizeof(session->tombstone), "%s" ND_STORE_ENDED,
		 session->chunk);
	uuid_unparse_lower(key->origin, origin);
	snprintf(state, sizeof(state), ND_STORE_STATE "/%s-%" PRIu64, origin, key->session);

	session->host = nd_directory_make(store->output, host, ND_TRACE_FOLDER_MODE, err);
	if (session->host < 0)
		return err->code;
	session->state = nd_directory_make(session->host, state, ND_TRACE_FOLDER_MODE, err);
	if (session->state < 0)
		return err->code;

	/* Naming the session's folder needs the exclusive lock. */
	if (faccessat(session->state, ND_STORE_NAME_FILE, F_OK, 0) < 0)
		lock = LOCK_EX;
	return flock(session->state, lock) < 0 ? nd_fail(err, -errno, "locking %s", state) : 0;
}

void nd_store_leave(struct nd_store_session *session)
{
	nd_closep(&session->folder);
	nd_closep(&session->state);
	nd_closep(&session->host);
}

int nd_store_read_text(int folder, const char *name, const char *format, char *text, size_t size,
		       struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	char file[2 * ND_RELAY_MAX_PATH] = "";

	if (fd < 0 || read(fd, file, sizeof(file) - 1) < 0)
		return nd_fail(err, -errno, "reading its state");

	const char *rest = file + strlen(format);
	if (!nd_starts_with(file, format) || !*rest || strlen(rest) >= size)
		return nd_reject(err, -EBADMSG, "its state is damaged, or of a later version");
	stpcpy(text, rest);
	return 0;
}

int nd_store_write_text(int folder, const char *name, const char *format, const char *text,
			struct nd_error *err)
{
	char draft[NAME_MAX + 1];

	snprintf(draft, sizeof(draft), "%s.new", name);

	ND_CLEANUP(nd_closep)
	int fd = nd_directory_replace_file(folder, draft, ND_TRACE_FILE_MODE, err);
	if (fd < 0)
		return fd;
	if (dprintf(fd, "%s%s", format, text) < 0 || fsync(fd) < 0 ||
	    renameat(folder, draft, folder, name) < 0 || fsync(folder) < 0)
		return nd_fail(err, -errno, "writing its state");
	return 0;
}

int nd_store_open_state(const struct nd_tree_entry *entry, char name[NAME_MAX + 1])
{
	struct nd_error ignored;
	ND_CLEANUP(nd_closep)
	int state = entry->type == DT_DIR ? nd_directory_open(entry->folder, entry->name, &ignored)
					  : -1;

	if (state < 0 || nd_store_read_text(state, ND_STORE_NAME_FILE, ND_STORE_NAME_HEADER, name,
					    NAME_MAX + 1, &ignored) < 0)
		return -1;
	return nd_take_fd(&state);
}

static int drop_claim(const struct nd_tree_entry *entry, void *name, struct nd_error *err)
{
	char claimed[NAME_MAX + 1];
	ND_CLEANUP(nd_closep) int state = nd_store_open_state(entry, claimed);

	if (state < 0 || strcmp(claimed, name) != 0)
		return 0;
	return unlinkat(state, ND_STORE_NAME_FILE, 0) < 0 || fsync(state) < 0
		       ? nd_fail(err, -errno, "writing its state")
		       : 0;
}

/* The name may be free because an earlier session's folder was removed. That session must not go on
 * in it, nor have the new one's chunks count as its own finished ones. */
static int drop_earlier_claims(struct nd_store_session *session, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int states = nd_directory_open(session->host, ND_STORE_STATE, err);

	return states < 0 ? states
			  : nd_tree_list(states, ND_STORE_STATE, drop_claim, session->name, err);
}

/* Two sessions of one name never share a folder. */
static int give_name(struct nd_store_session *session, const char *wanted, struct nd_error *err)
{
	snprintf(session->name, sizeof(session->name), "%s", wanted);
	for (unsigned next = 2; mkdirat(session->host, session->name, ND_TRACE_FOLDER_MODE) < 0;
	     next++) {
		if (errno != EEXIST)
			return nd_fail(err, -errno, "creating folder %s", session->name);
		snprintf(session->name, sizeof(session->name), "%s.%u", wanted, next);
	}
	fchmodat(session->host, session->name, ND_TRACE_FOLDER_MODE, 0); /* whatever the umask */

	if (drop_earlier_claims(session, err) < 0 ||
	    nd_store_write_text(session->state, ND_STORE_NAME_FILE, ND_STORE_NAME_HEADER,
				session->name, err) < 0) {
		unlinkat(session->host, session->name, AT_REMOVEDIR);
		return err->code;
	}
	nd_log_info("%s begins the session %s/%s", session->host_name, session->host_name,
		    session->name);
	return 0;
}

int nd_store_open_folder(struct nd_store_session *session, const char *wanted, struct nd_error *err)
{
	int r = nd_store_read_text(session->state, ND_STORE_NAME_FILE, ND_STORE_NAME_HEADER,
				   session->name, sizeof(session->name), err);

	if ((r == -ENOENT ? give_name(session, wanted, err) : r) < 0)
		return err->code;
	session->folder =
		nd_directory_make(session->host, session->name, ND_TRACE_FOLDER_MODE, err);
	return MIN(session->folder, 0);
}

static int lock_checkpoint(const struct nd_store_session *session, uint32_t stream,
			   struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int chunk = nd_directory_make(session->state, session->chunk, ND_TRACE_FOLDER_MODE, err);
	char name[16];

	if (chunk < 0)
		return chunk;
	snprintf(name, sizeof(name), "%u", stream);
	ND_CLEANUP(nd_closep)
	int fd = openat(chunk, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, ND_TRACE_FILE_MODE);
	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
		return nd_fail(err, -errno, "opening its checkpoint");
	return nd_take_fd(&fd);
}

static int make_domain(const struct nd_store_session *session, const struct nd_record *record,
		       struct nd_error *err)
{
	bool indexed = record->fields.content == ND_CONTENT_INDEXED_PACKETS;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", record->names.chunk,
		 nd_domain_names[record->fields.key.domain]);
	ND_CLEANUP(nd_closep)
	int domain = nd_directory_make(session->folder, path, ND_TRACE_FOLDER_MODE, err);
	if (domain < 0)
		return domain;

	snprintf(path, sizeof(path), "%s/%s", record->names.directory,
		 indexed ? ND_INDEX_FOLDER : "");
	ND_CLEANUP(nd_closep)
	int innermost = nd_directory_make(domain, path, ND_TRACE_FOLDER_MODE, err);
	return innermost < 0 ? innermost : nd_take_fd(&domain);
}

int nd_store_open_stream(const struct nd_store *store, const char *host,
			 const struct nd_record *record, int *checkpoint, char name[NAME_MAX + 1],
			 struct nd_error *err)
{
	ND_CLEANUP(nd_store_leave) struct nd_store_session session;

	if (nd_store_enter(&session, store, host, &record->fields.key, LOCK_SH | LOCK_NB, err) < 0)
		return err->code;
	if (faccessat(session.state, session.tombstone, F_OK, 0) == 0)
		return fsync(session.state) < 0
			       ? nd_fail(err, -errno, "making its chunk's end durable")
			       : nd_reject(err, -EALREADY, "its chunk has ended");
	*checkpoint = lock_checkpoint(&session, record->fields.key.stream, err);
	if (*checkpoint < 0 || nd_store_open_folder(&session, record->names.session, err) < 0)
		return err->code;
	stpcpy(name, session.name);
	return make_domain(&session, record, err);
}

struct nd_path_text nd_store_path(const struct nd_store_stream *stream, const char *name)
{
	const struct nd_record_names *names = &stream->record->names;
	struct nd_path_text path;

	snprintf(path.text, sizeof(path.text), "%s/%s/%s/%s/%s/%s", stream->host, stream->session,
		 names->chunk, nd_domain_names[stream->record->fields.key.domain], names->directory,
		 name);
	return path;
}
