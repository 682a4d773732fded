/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/ftrace_output.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/log.h"
#include "common/tree.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/service/dated_folder.h"
#include "consumerd/sinks/file/dat_folder.h"
#include "consumerd/sinks/file/home.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <uuid/uuid.h>

#define MICROSECONDS 1000000

static bool is_relayed(const struct nd_ftrace_output *output)
{
	return output->plan->service.relay.collector_count > 0;
}

/* If not, there is most likely only one chunk, which goes directly in the output folder. */
static bool has_chunk_folders(const struct nd_ftrace_output *output)
{
	return output->settings->rotate.size > 0 || output->settings->rotate.time > 0 ||
	       *output->plan->service.archive.to || is_relayed(output);
}

static void finish_leftover(const struct nd_ftrace_output *output, int folder, const char *path)
{
	ND_CLEANUP(nd_dat_work_deinit) struct nd_dat_work work;
	struct nd_error err;
	int files = nd_dat_work_init(&work, folder, &err);

	if (files == 1)
		files = nd_dat_work_check_idle(&work, &err) ?: nd_dat_work_recover(&work, &err);
	if (files > 0)
		nd_log_warning("%s: finished %s", path,
			       work.was_cut
				       ? "a recording that had been cut short; what was still in "
					 "memory then is missing from its end"
				       : "an earlier recording");
	else if (files < 0 && output->chunk_count == 0)
		nd_log_warning("%s: an earlier recording stays unfinished: %s", path, err.text);
}

static int finish_earlier_chunk(const struct nd_tree_entry *entry, void *context,
				struct nd_error *err)
{
	const struct nd_ftrace_output *output = context;
	char path[NAME_MAX + sizeof("/" ND_FTRACE_DOMAIN)];

	if (entry->type != DT_DIR || !nd_is_chunk_name(entry->name) ||
	    strcmp(entry->name, output->open_chunk) == 0)
		return 0;
	snprintf(path, sizeof(path), "%s/" ND_FTRACE_DOMAIN, entry->name);

	ND_CLEANUP(nd_closep) int folder = nd_directory_open(entry->folder, path, err);
	if (folder >= 0)
		finish_leftover(output, folder, entry->path);
	return 0;
}

static int set_aside(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	int *earlier = context;
	char name[ND_CHUNK_NAME_SIZE];

	if (!nd_dat_is_file(entry->name) && !nd_dat_is_sidecar(entry->name) &&
	    strcmp(entry->name, ND_DAT_WORK_FOLDER) != 0)
		return 0;
	if (*earlier < 0) {
		*earlier = nd_dated_folder_make(entry->folder, "before-", time(NULL), 0, name, err);
		if (*earlier < 0)
			return *earlier;
		nd_log_info("moving the earlier recording to %s", nd_directory_path(*earlier).text);
	}
	if (renameat(entry->folder, entry->name, *earlier, entry->name) < 0)
		return nd_fail(err, -errno, "moving %s", entry->path);
	return 0;
}

static int handle_earlier_run(struct nd_ftrace_output *output, struct nd_error *err)
{
	const char *path = output->settings->output;
	ND_CLEANUP(nd_closep) int earlier = -1;

	finish_leftover(output, output->top, path);
	if (nd_tree_list(output->top, path, finish_earlier_chunk, output, err) < 0)
		return err->code;
	return nd_tree_list(output->top, path, set_aside, &earlier, err);
}

/* The new chunk will hold its pages, a head on each disk and its description. It ends a little
 * after it is full, and so may the last one. */
static int make_room(const struct nd_ftrace_output *output, uint64_t head_size,
		     struct nd_error *err)
{
	const struct nd_ftrace_settings *settings = output->settings;
	uint64_t needed = settings->rotate.size + settings->rotate.size / 2 +
			  head_size * (1 + MAX(output->plan->disk_count, 1));

	if (settings->quota == 0 || is_relayed(output))
		return 0;
	if (output->chunk_count == 0 && settings->quota < 2 * needed)
		return nd_reject(
			err, -EINVAL,
			"the quota must be at least %s, as each file has %s of symbols and formats",
			nd_size_format(2 * needed).text, nd_size_format(head_size).text);
	nd_quota_enforce(output->top, settings->output,
			 settings->quota - MIN(needed, settings->quota), output->open_chunk);
	return 0;
}

/* Returns the folder for the chunk's files. Sets `name` to its dated parent, if it has one. */
static int make_folders(const struct nd_ftrace_output *output, time_t time,
			char name[ND_CHUNK_NAME_SIZE], struct nd_error *err)
{
	bool at_top = output->chunk_count == 0 && !has_chunk_folders(output);
	ND_CLEANUP(nd_closep)
	int chunk = at_top ? -1
			   : nd_dated_folder_make(output->top, "", time, output->chunk_count, name,
						  err);

	if (!at_top && chunk < 0)
		return chunk;

	ND_CLEANUP(nd_closep)
	int folder = at_top ? nd_directory_open(output->top, "", err)
			    : nd_directory_make(chunk, ND_FTRACE_DOMAIN, ND_TRACE_FOLDER_MODE, err);
	if (folder < 0 || is_relayed(output))
		return nd_take_fd(&folder);

	ND_CLEANUP(nd_closep)
	int work = nd_directory_make(folder, ND_DAT_WORK_FOLDER, ND_TRACE_FOLDER_MODE, err);
	return work < 0 ? work : nd_take_fd(&folder);
}

static void remove_if_empty(const struct nd_ftrace_output *output, const char *name)
{
	char path[ND_CHUNK_NAME_SIZE + sizeof("/" ND_FTRACE_DOMAIN)];

	snprintf(path, sizeof(path), "%s/" ND_FTRACE_DOMAIN, name);
	if (*name) {
		unlinkat(output->top, path, AT_REMOVEDIR);
		unlinkat(output->top, name, AT_REMOVEDIR);
	}
}

/* An output is one session, whichever process records into it. A collector keeps its chunks
 * together. */
static int make_chunk(const struct nd_ftrace_output *output, uint64_t id, const char *name,
		      int directory, struct nd_trace_chunk **chunk, struct nd_error *err)
{
	const char *path = output->settings->output;
	char origin[UUID_STR_LEN], identity[128];
	struct nd_chunk_request request = {
		.chunk = {.id = id,
			  .created = id / MICROSECONDS,
			  .name = name,
			  .domain = ND_FTRACE_DOMAIN},
		.directory = directory,
		.uid = geteuid(),
		.gid = getegid(),
		.identity = identity,
	};

	uuid_generate_sha1(request.chunk.origin, *uuid_get_template("url"), path, strlen(path));
	uuid_unparse_lower(request.chunk.origin, origin);
	snprintf(identity, sizeof(identity), "%s/0/%" PRIu64 "/" ND_FTRACE_DOMAIN, origin, id);
	return output->chunks->make(output->chunks, &request, chunk, err);
}

static int open_chunk(struct nd_ftrace_store *store, uint64_t id, uint64_t head_size,
		      struct nd_trace_chunk **chunk, struct nd_error *err)
{
	struct nd_ftrace_output *output = ND_CONTAINER_OF(store, struct nd_ftrace_output, store);
	char name[ND_CHUNK_NAME_SIZE] = "";

	if (make_room(output, head_size, err) < 0)
		return err->code;
	/* A full disk may have left earlier chunks unfinished. */
	if (output->chunk_count > 0)
		nd_tree_list(output->top, output->settings->output, finish_earlier_chunk, output,
			     err);

	int directory = make_folders(output, (time_t)(id / MICROSECONDS), name, err);
	int r = directory < 0 ? directory : make_chunk(output, id, name, directory, chunk, err);
	remove_if_empty(output, name); /* with a collector, the folders only supplied a name */
	if (r < 0)
		return nd_wrap(err, "%s", output->settings->output);
	output->chunk_count++;
	stpcpy(output->open_chunk, name);
	return 0;
}

int nd_ftrace_output_open(struct nd_ftrace_output *output, const struct nd_plan *plan,
			  const struct nd_ftrace_settings *settings, struct nd_output *chunks,
			  struct nd_error *err)
{
	const char *path = settings->output;

	*output = (struct nd_ftrace_output){{open_chunk}, plan, settings, chunks, .top = -1};
	output->top = nd_output_folder_claim(path, err);
	if (output->top < 0)
		return err->code;
	return handle_earlier_run(output, err);
}

void nd_ftrace_output_close(struct nd_ftrace_output *output)
{
	if (output->settings)
		nd_closep(&output->top);
}
