/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/packets.h"

#include "common/cleanup.h"
#include "consumerd/formats/ctf/index.h"
#include "consumerd/formats/sidecar/ending.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <uuid/uuid.h>

static void note_index_fault(struct nd_packet_list *list, const char *fault)
{
	if (fault && !list->being_written)
		list->index_fault = fault;
}

void nd_packet_list_use_index(struct nd_packet_list *list, const struct nd_report_file *file)
{
	char name[sizeof(ND_INDEX_FOLDER "/" ND_INDEX_SUFFIX) + NAME_MAX];
	struct nd_error ignored; /* packet headers are read instead */
	uint64_t size;

	if (!file->folder->indexed)
		return;
	snprintf(name, sizeof(name), ND_INDEX_FOLDER "/%s" ND_INDEX_SUFFIX, basename(file->path));
	ND_CLEANUP(nd_freep) char *path = nd_path_join(file->folder->path, name);
	list->index = nd_input_open(path, &size, &ignored);
	if (list->index)
		nd_ctf_walk_use_index(&list->walk, list->index, size);
	else
		note_index_fault(list, ignored.code == -ENOENT ? "is missing" : "cannot be read");
}

int nd_packet_list_next(struct nd_packet_list *list, struct nd_report_packet *packet,
			struct nd_error *err)
{
	struct nd_ctf_packet found;
	const struct nd_packet_facts *facts = &found.facts;
	int r = nd_ctf_walk_next(&list->walk, &found, err);

	note_index_fault(list, list->walk.index_fault);
	if (list->being_written && (r == -ENODATA || r == -EBADMSG))
		return 0;
	if (r <= 0)
		return r;

	const uint64_t header_size = nd_ctf_header_size(list->walk.layout, facts->stream_class);
	*packet = (struct nd_report_packet){
		.offset = found.offset,
		.size = found.size,
		.content = facts->content_bits / 8,
		.event_bytes = MAX(facts->content_bits / 8, header_size) - header_size,
		.begin = nd_trace_time(list->metadata, facts->begin),
		.end = nd_trace_time(list->metadata, MAX(facts->begin, facts->end)),
		.sequence = facts->sequence,
		.discarded = facts->discarded,
		.stream_class = facts->stream_class,
		.cpu = facts->instance,
	};
	return 1;
}

int nd_packet_list_init(struct nd_packet_list *list, const struct nd_report_file *file,
			struct nd_error *err)
{
	*list = (struct nd_packet_list){.metadata = &file->folder->metadata};
	list->data = nd_input_open(file->path, NULL, err);
	if (!list->data)
		return err->code;

	/* In this order, as a writer may finish at any moment. */
	int fd = fileno(list->data);
	list->being_written = nd_has_writer(fd);
	off_t size = lseek(fd, 0, SEEK_END);
	if (size < 0)
		return nd_fail(err, -errno, "finding its size");
	list->walk = (struct nd_ctf_walk){
		.layout = &list->metadata->layout, .data = fd, .size = (uint64_t)size};
	/* Reading ahead of a header would fetch the events. */
	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	return 0;
}

void nd_packet_list_deinit(struct nd_packet_list *list)
{
	nd_input_closep(&list->data);
	nd_input_closep(&list->index);
}

int nd_report_identify_file(struct nd_report_file *file, struct nd_error *err)
{
	ND_CLEANUP(nd_packet_list_deinit) struct nd_packet_list list;
	struct nd_report_packet first = {0};
	uuid_t uuid;

	if (nd_packet_list_init(&list, file, err) < 0)
		return err->code;
	if (uuid_parse(list.metadata->uuid, uuid) == 0 && nd_ctf_walk_is_foreign(&list.walk, uuid))
		return nd_reject(err, -EXDEV,
				 "it belongs to another trace than its folder's metadata");

	int r = nd_packet_list_next(&list, &first, err);
	if (r == 1) {
		file->cpu = first.cpu;
		file->stream_class = first.stream_class;
		file->sequence = first.sequence;
	}
	return r;
}

bool nd_report_file_is_per_channel(const struct nd_report_file *file)
{
	return nd_ctf_is_per_channel(&file->folder->metadata.layout, file->stream_class);
}
