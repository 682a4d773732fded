/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/upload.h"

#include "common/cleanup.h"
#include "common/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* With several streams, a file that is cut short would have holes. */
#define COPY_OPTIONS "--copy-links", "--multi-thread-streams=0"

struct transfer {
	const struct nd_rclone *rclone;
	const struct nd_staging *staging;
	const char *remote;

	/* From the last check: a line for each file, "= PATH" if it matches and "* PATH" if not. */
	struct nd_rclone_output report;
	bool compared_hashes;
};

struct comparison {
	int file;
	off_t offset;
};

static struct nd_rclone_call call_on_staging(const struct transfer *transfer,
					     const char *const *words)
{
	return (struct nd_rclone_call){
		.words = words,
		.source = transfer->staging->path.text,
		.destination = transfer->remote,
		.files = transfer->staging->descriptors,
		.file_count = transfer->staging->count,
	};
}

static int copy_missing(const struct transfer *transfer, struct nd_error *err)
{
	static const char *const words[] = {"copy", "--ignore-existing", COPY_OPTIONS, NULL};
	struct nd_rclone_call call = call_on_staging(transfer, words);

	return nd_rclone_run(transfer->rclone, &call, err);
}

/* rclone 1.63 and later upload under a temporary name, which a kill leaves behind. A reader would
 * take such a file for a torn stream, and refuse the whole trace. */
static int delete_leftovers(const struct transfer *transfer, struct nd_error *err)
{
	static const char *const words[] = {"delete", "--include=" ND_PARTIAL_UPLOADS, NULL};
	struct nd_rclone_call call = {.words = words, .source = transfer->remote};

	return nd_rclone_run(transfer->rclone, &call, err);
}

static size_t count_marked(const struct transfer *transfer, char mark)
{
	size_t count = 0;

	for (size_t i = 0; i < transfer->report.size; i++)
		count += transfer->report.text[i] == mark &&
			 (i == 0 || transfer->report.text[i - 1] == '\n');
	return count;
}

/* Success alone proves nothing: rclone may have passed over some files. */
static int check(struct transfer *transfer, bool by_download, struct nd_error *err)
{
	const char *const words[] = {"check",
				     "--one-way",
				     "--copy-links",
				     "--combined=-",
				     by_download ? "--download" : NULL,
				     NULL};
	struct nd_rclone_call call = call_on_staging(transfer, words);

	call.take_output = nd_rclone_collect;
	call.context = &transfer->report;
	transfer->report.size = 0;
	if (nd_rclone_run(transfer->rclone, &call, err) < 0)
		return err->code;
	transfer->compared_hashes = call.compared_hashes;

	size_t matches = count_marked(transfer, '=');
	if (matches != transfer->staging->count)
		return nd_reject(err, -EREMOTEIO, "rclone checked %zu of %zu files", matches,
				 transfer->staging->count);
	return 0;
}

static int reject_as_different(const char *path, struct nd_error *err)
{
	return nd_reject(err, -EEXIST, "the remote has a different %s, which is not overwritten",
			 path);
}

static int compare(void *context, const char *bytes, size_t size, struct nd_error *err)
{
	struct comparison *comparison = context;
	ND_CLEANUP(nd_freep) char *ours = malloc(size);
	ssize_t got = ours ? pread(comparison->file, ours, size, comparison->offset) : -1;

	if (got < 0)
		return nd_fail(err, -errno, "comparing a file");
	if ((size_t)got != size || memcmp(ours, bytes, size) != 0)
		return nd_fail(err, -EEXIST, "comparing a file");
	comparison->offset += got;
	return 0;
}

/* Where uploads are not atomic, as on a local or SFTP remote, an interrupted one leaves the start
 * of the file. Replacing that loses nothing. */
static int complete_file(const struct transfer *transfer, size_t index, struct nd_error *err)
{
	static const char *const copy_words[] = {"copyto", "--ignore-times", COPY_OPTIONS, NULL};
	const struct nd_staging *staging = transfer->staging;
	const struct nd_content_file *file = staging->files[index];
	struct comparison comparison = {.file = staging->descriptors[index]};
	char ours[2 * PATH_MAX], theirs[ND_REMOTE_PATH_MAX + PATH_MAX];
	struct nd_rclone_call call = {.words = (const char *[]){"cat", NULL},
				      .source = theirs,
				      .take_output = compare,
				      .context = &comparison};

	snprintf(ours, sizeof(ours), "%s/%s", staging->path.text, file->path);
	snprintf(theirs, sizeof(theirs), "%s/%s", transfer->remote, file->path);
	if (nd_rclone_run(transfer->rclone, &call, err) < 0)
		return err->code == -EEXIST ? reject_as_different(file->path, err) : err->code;
	if (comparison.offset == file->status.st_size)
		return 0;

	call = call_on_staging(transfer, copy_words);
	call.source = ours;
	call.destination = theirs;
	return nd_rclone_run(transfer->rclone, &call, err);
}

static int complete_named(const struct transfer *transfer, const char *path, struct nd_error *err)
{
	for (size_t i = 0; i < transfer->staging->count; i++)
		if (strcmp(transfer->staging->files[i]->path, path) == 0)
			return complete_file(transfer, i, err);
	return reject_as_different(path, err);
}

static int complete_differing(struct transfer *transfer, struct nd_error *err)
{
	char *rest = transfer->report.text;

	for (const char *line; (line = strsep(&rest, "\n"));)
		if (nd_starts_with(line, "* ") && complete_named(transfer, line + 2, err) < 0)
			return err->code;
	return 0;
}

static int verify(struct transfer *transfer, struct nd_error *err)
{
	int r = check(transfer, false, err);

	if (r == 0 && !transfer->compared_hashes)
		r = check(transfer, true, err);
	if (r != -EREMOTEIO || count_marked(transfer, '*') == 0)
		return r;
	return complete_differing(transfer, err) < 0 ? err->code : check(transfer, true, err);
}

int nd_transfer(const struct nd_rclone *rclone, const struct nd_staging *staging,
		const char *remote, bool delete_partials, struct nd_error *err)
{
	struct transfer transfer = {.rclone = rclone, .staging = staging, .remote = remote};

	if (copy_missing(&transfer, err) < 0 ||
	    (delete_partials && delete_leftovers(&transfer, err) < 0))
		return err->code;

	int r = verify(&transfer, err);
	free(transfer.report.text);
	return r;
}
