/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/repair/steps.h"

#include "common/cleanup.h"
#include "consumerd/tools/recover/repair/change.h"
#include "consumerd/tools/recover/survey/scan.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/survey/names.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct listing {
	const struct nd_repair_ctx *ctx;
	nd_repair_streams *streams; /* at first, those with a mark or a ring */
	ND_LIST(struct nd_repair_file) files;
	nd_names unusable;
};

void nd_repair_file_init(struct nd_repair_file *file, const struct nd_repair_ctx *ctx,
			 const char *name)
{
	*file = (struct nd_repair_file){.name = nd_allocated(strdup(name)),
					.path = nd_path_join(ctx->folder->path, name)};
}

static void file_deinit(struct nd_repair_file *file)
{
	free(file->name);
	free(file->path);
	free(file->packets.items);
	free(file->rejected.items);
}

/* For a file with no packet to identify it: the stream whose name is the longest prefix of `name`,
 * followed only by numeric suffixes. */
static struct nd_repair_stream *find_by_file_name(const nd_repair_streams *streams,
						  const char *name)
{
	struct nd_repair_stream *best = NULL;

	for (ND_EACH(stream, streams)) {
		size_t length = strlen(stream->name);

		if (strncmp(name, stream->name, length) == 0 && strchr("-_", name[length]) &&
		    !name[length + strspn(name + length, "-_0123456789")] &&
		    (!best || length > strlen(best->name)))
			best = stream;
	}
	return best;
}

/* A routed file's link is created before the file, so a power cut can leave only the link. */
static int remove_link(const struct nd_repair_ctx *ctx, const struct nd_tree_entry *entry,
		       struct nd_error *err)
{
	if (nd_index_remove(ctx, entry->name, err) < 0 ||
	    nd_change_remove(ctx, entry->folder, entry->name, err) < 0)
		return err->code;
	nd_recovery_report(ctx->recovery, entry->path,
			   "removed the link, as its disk has no such file");
	return 0;
}

static int scan_entry(struct listing *listing, const struct nd_tree_entry *entry,
		      struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int fd = nd_stream_file_open(entry->folder, entry->name, O_RDONLY, err);
	bool crashed = find_by_file_name(listing->streams, entry->name);
	struct nd_repair_file file;

	if (fd == -ENOENT && crashed)
		return remove_link(listing->ctx, entry, err);
	if (fd == -ENOENT)
		return nd_reject(
			err, fd,
			"its disk has no such file, and nothing tells of a crash; delete the link to do without");
	if (fd < 0)
		return fd;
	nd_repair_file_init(&file, listing->ctx, entry->name);
	file.crashed = crashed;
	if (nd_scan_file(listing->ctx, &file, fd, err) < 0) {
		file_deinit(&file);
		return err->code;
	}
	*nd_list_add(&listing->files) = file;
	return 0;
}

static int add_entry(const struct nd_tree_entry *entry, void *context, struct nd_error *err)
{
	struct listing *listing = context;

	if (nd_is_stream_entry(entry) && scan_entry(listing, entry, err) < 0) {
		nd_recovery_fault(listing->ctx->recovery, entry->path, err);
		nd_names_add(&listing->unusable, entry->name);
	}
	return 0;
}

static struct nd_repair_stream *stream_named(nd_repair_streams *streams, const char *name)
{
	for (ND_EACH(stream, streams))
		if (strcmp(stream->name, name) == 0)
			return stream;

	struct nd_repair_stream *stream = nd_list_add(streams);
	stream->name = nd_allocated(strdup(name));
	return stream;
}

static struct nd_repair_stream *stream_by_file_name(nd_repair_streams *streams, const char *name)
{
	return find_by_file_name(streams, name) ?: stream_named(streams, name);
}

static void sort_files_with_packets(struct listing *listing, nd_repair_streams *streams)
{
	ND_LIST(struct nd_report_file) named = {0};

	for (ND_EACH(file, &listing->files))
		if (file->packets.count > 0)
			*nd_list_add(&named) = (struct nd_report_file){
				.path = file->name,
				.cpu = (uint32_t)file->packets.items->header.instance,
				.stream_class = file->packets.items->header.stream_class,
				.sequence = (uint64_t)(file - listing->files.items),
			};
	if (named.count > 0)
		nd_name_channels(named.items, named.count);
	for (ND_EACH(each, &named)) {
		char name[NAME_MAX + 16];

		snprintf(name, sizeof(name), "%s_%u", each->channel, each->cpu);

		struct nd_repair_stream *stream = stream_named(streams, name);
		*nd_list_add(&stream->files) = listing->files.items[each->sequence];
		free(each->channel);
	}
	free(named.items);
}

int nd_streams_gather(const struct nd_repair_ctx *ctx, nd_repair_streams *streams,
		      struct nd_error *err)
{
	const struct nd_crashed_folder *folder = ctx->folder;
	const struct nd_ring_folder *rings = nd_rings_for(folder);
	struct listing listing = {.ctx = ctx, .streams = streams};

	for (ND_EACH(marked, &folder->unfinished))
		stream_named(streams, marked->name)->crashed = true;
	if (rings)
		for (ND_EACH(name, &rings->rings))
			stream_named(streams, *name)->crashed = true;

	int r = nd_tree_list(ctx->fd, folder->path, add_entry, &listing, err);
	sort_files_with_packets(&listing, streams);
	for (ND_EACH(file, &listing.files))
		if (file->packets.count == 0) {
			struct nd_repair_stream *stream = stream_by_file_name(streams, file->name);

			*nd_list_add(&stream->files) = *file;
		}
	for (ND_EACH(name, &listing.unusable))
		stream_by_file_name(streams, *name)->incomplete = true;
	for (ND_EACH(stream, streams)) {
		nd_stream_sort_files(stream);
		for (ND_EACH(file, &stream->files))
			stream->crashed |= file->crashed;
	}
	free(listing.files.items);
	nd_names_deinit(&listing.unusable);
	return r;
}

void nd_streams_deinit(nd_repair_streams *streams)
{
	for (ND_EACH(stream, streams)) {
		for (ND_EACH(file, &stream->files))
			file_deinit(file);
		free(stream->files.items);
		free(stream->name);
	}
	free(streams->items);
	*streams = (nd_repair_streams){0};
}

static int by_first_packet(const void *first, const void *second)
{
	const struct nd_repair_file *a = first, *b = second;

	if (a->packets.count > 0 && b->packets.count > 0)
		return nd_by_sequence(a->packets.items, b->packets.items);
	return ND_COMPARE(b->packets.count, a->packets.count) ?: strverscmp(a->name, b->name);
}

void nd_stream_sort_files(struct nd_repair_stream *stream)
{
	nd_list_sort(&stream->files, by_first_packet);
}
