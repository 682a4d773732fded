/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/collector/metadata_copy.h"

#include "common/cleanup.h"
#include "common/tree.h"
#include "consumerd/formats/dat/names.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>
#include <uuid/uuid.h>

/* The copy holds a checkpoint, then the metadata bytes that the checkpoint counts. */
#define COPY_NAME ".copy"

static const char *metadata_name(const struct nd_store_stream *stream)
{
	return stream->record->fields.key.domain == ND_DOMAIN_FTRACE ? ND_DAT_DESCRIPTION
								     : "metadata";
}

static bool is_metadata(const struct nd_store_stream *stream)
{
	return stream->record->fields.content == ND_CONTENT_METADATA &&
	       strcmp(stream->record->names.stream, metadata_name(stream)) == 0;
}

static struct nd_path_text path_of(const char *host, const struct nd_stream_key *key,
				   const char *directory, const char *name)
{
	char origin[UUID_STR_LEN];
	struct nd_path_text path;

	uuid_unparse_lower(key->origin, origin);
	snprintf(path.text, sizeof(path.text),
		 ND_METADATA_COPIES "/%s/%s-%" PRIu64 "-%" PRIu64 "-%s/%s/%s", host, origin,
		 key->session, key->chunk, nd_domain_names[key->domain], directory, name);
	return path;
}

static struct nd_path_text copy_path(const struct nd_store_stream *stream, const char *name)
{
	return path_of(stream->host, &stream->record->fields.key, stream->record->names.directory,
		       name);
}

/* `*copy` is -1, and `saved` counts no bytes, if there is none. */
static int open_copy(const struct nd_store_stream *stream, int *copy, struct nd_checkpoint *saved,
		     struct nd_error *err)
{
	*saved = (struct nd_checkpoint){0};
	*copy = openat(stream->store->output, copy_path(stream, COPY_NAME).text,
		       O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	if (*copy < 0)
		return errno == ENOENT ? 0 : nd_fail(err, -errno, "opening the metadata's copy");
	return nd_checkpoint_read(*copy, saved, err) < 0 ? nd_wrap(err, "the metadata's copy") : 0;
}

/* Copies, and syncs the destination. */
static int copy_bytes(int to, uint64_t to_offset, int from, uint64_t from_offset, uint64_t size,
		      struct nd_error *err)
{
	const off_t end = (off_t)(from_offset + size);

	if (lseek(to, (off_t)to_offset, SEEK_SET) < 0)
		return nd_fail(err, -errno, "copying the metadata");
	for (off_t at = (off_t)from_offset; at < end;) {
		ssize_t copied = sendfile(to, from, &at, (size_t)(end - at));

		if (copied <= 0)
			return nd_fail(err, copied < 0 ? -errno : -ENODATA, "copying the metadata");
	}
	return fdatasync(to) < 0 ? nd_fail(err, -errno, "copying the metadata") : 0;
}

static uint64_t size_in_trace(const struct nd_store_stream *stream)
{
	struct stat status;

	if (fstatat(stream->store->output, nd_store_path(stream, metadata_name(stream)).text,
		    &status, 0) < 0)
		return errno == ENOENT ? 0 : UINT64_MAX;
	return (uint64_t)status.st_size;
}

/* Several streams may do this at once. If that replaces a file which is being written, its stream
 * notices at its next checkpoint, and opens again. */
static int put_back(const struct nd_store_stream *stream, int copy, uint64_t size,
		    struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int folder = nd_directory_open(stream->store->output, nd_store_path(stream, "").text, err);
	char name[32];

	if (folder < 0)
		return folder;
	snprintf(name, sizeof(name), ".restoring-%d", gettid());

	ND_CLEANUP(nd_closep)
	int fd = nd_directory_replace_file(folder, name, ND_TRACE_FILE_MODE, err);
	int r = fd < 0 ? fd : copy_bytes(fd, 0, copy, sizeof(struct nd_checkpoint), size, err);
	if (r == 0 && renameat(folder, name, folder, metadata_name(stream)) < 0)
		r = nd_fail(err, -errno, "putting the metadata back");
	if (r < 0)
		unlinkat(folder, name, 0);
	else
		nd_log_warning("%s was gone, and has been put back",
			       nd_store_path(stream, metadata_name(stream)).text);
	return r;
}

int nd_metadata_copy_resume(const struct nd_store_stream *stream, int checkpoint,
			    struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int copy = -1;
	struct nd_checkpoint saved, own;

	if (!is_metadata(stream))
		return 0;
	if (open_copy(stream, &copy, &saved, err) < 0)
		return err->code;
	if (saved.stored == 0)
		return 0;
	if (nd_checkpoint_read(checkpoint, &own, err) < 0 ||
	    (own.receipt.records == 0 && nd_checkpoint_write(checkpoint, &saved, err) < 0))
		return err->code;
	return size_in_trace(stream) < saved.stored ? put_back(stream, copy, saved.stored, err) : 0;
}

static int create_copy(const struct nd_store_stream *stream, struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int folder = nd_directory_make(stream->store->output, copy_path(stream, "").text,
				       ND_TRACE_FOLDER_MODE, err);

	return folder < 0 ? folder
			  : nd_directory_replace_file(folder, COPY_NAME, ND_TRACE_FILE_MODE, err);
}

/* Metadata only grows, except that a checkpoint of no bytes comes before it is regenerated. */
static int save(const struct nd_store_stream *stream, const struct nd_checkpoint *checkpoint,
		struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int copy = -1;
	struct nd_checkpoint saved;

	if (open_copy(stream, &copy, &saved, err) < 0)
		return err->code;
	if (saved.stored == checkpoint->stored)
		return 0;
	if (copy < 0 && (copy = create_copy(stream, err)) < 0)
		return copy;
	if (checkpoint->stored > saved.stored) {
		ND_CLEANUP(nd_closep)
		int file = nd_file_open_regular(stream->store->output,
						nd_store_path(stream, metadata_name(stream)).text,
						O_RDONLY, NULL, err);

		if (file < 0 || copy_bytes(copy, sizeof(saved) + saved.stored, file, saved.stored,
					   checkpoint->stored - saved.stored, err) < 0)
			return err->code;
	}
	return nd_checkpoint_write(copy, checkpoint, err);
}

int nd_metadata_copy_sync(const struct nd_store_stream *stream,
			  const struct nd_checkpoint *checkpoint, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int copy = -1;
	struct nd_checkpoint saved;

	if (is_metadata(stream))
		return save(stream, checkpoint, err);
	if (size_in_trace(stream) > 0)
		return 0;
	if (open_copy(stream, &copy, &saved, err) < 0)
		return err->code;
	return saved.stored > 0 ? put_back(stream, copy, saved.stored, err) : 0;
}

int nd_metadata_copy_remove(const struct nd_store *store, const char *host,
			    const struct nd_stream_key *key, struct nd_error *err)
{
	const struct nd_path_text path = path_of(host, key, "", "");
	const struct nd_tree_entry top = {store->output, path.text, path.text, DT_DIR, 0};

	return faccessat(store->output, path.text, F_OK, 0) < 0 ? 0
								: nd_tree_remove(&top, NULL, err);
}
