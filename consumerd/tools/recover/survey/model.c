/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/survey/model.h"

#include "common/cleanup.h"

#include <string.h>

struct nd_ring_folder *nd_rings_for(const struct nd_crashed_folder *folder)
{
	return nd_is_last_chunk(folder) ? folder->trace->rings : NULL;
}

struct nd_marked_stream *nd_find_mark(const struct nd_crashed_folder *folder, const char *stream)
{
	for (ND_EACH(marked, &folder->unfinished))
		if (strcmp(marked->name, stream) == 0)
			return marked;
	return NULL;
}

struct nd_crashed_trace *nd_trace_set_find_trace(const struct nd_trace_set *set, const uuid_t uuid)
{
	for (ND_EACH(trace, &set->traces))
		if (memcmp((*trace)->uuid, uuid, sizeof(uuid_t)) == 0)
			return *trace;
	return NULL;
}

struct nd_crashed_trace *nd_trace_set_add_trace(struct nd_trace_set *set, const uuid_t uuid)
{
	struct nd_crashed_trace *trace = nd_trace_set_find_trace(set, uuid);

	if (!trace) {
		*nd_list_add(&set->traces) = trace = nd_allocated(calloc(1, sizeof(*trace)));
		uuid_copy(trace->uuid, uuid);
	}
	return trace;
}

struct nd_crashed_folder *nd_trace_set_add_folder(struct nd_trace_set *set, const char *path)
{
	for (ND_EACH(known, &set->folders))
		if (strcmp((*known)->path, path) == 0)
			return *known;

	struct nd_crashed_folder *folder = nd_allocated(calloc(1, sizeof(*folder)));
	folder->path = nd_allocated(strdup(path));
	return *nd_list_add(&set->folders) = folder;
}

char *nd_chunk_path(const struct nd_crashed_folder *folder, const char *top)
{
	size_t usual = folder->place.usual_length, length = strlen(folder->path);

	if (usual == 0 || length < strlen(top) + usual)
		return NULL;
	return nd_allocated(strndup(folder->path, length - usual));
}

void nd_trace_offer_text(struct nd_crashed_trace *trace, const struct nd_bytes *text)
{
	if (text->size <= trace->text.size)
		return;
	nd_bytes_deinit(&trace->text);
	nd_bytes_append(&trace->text, text->data, text->size);
}

void nd_ring_folder_free(struct nd_ring_folder *rings)
{
	if (!rings)
		return;
	nd_closep(&rings->fd);
	nd_names_deinit(&rings->rings);
	free(rings->path);
	free(rings);
}

void nd_trace_set_deinit(struct nd_trace_set *set)
{
	for (ND_EACH(trace, &set->traces)) {
		nd_bytes_deinit(&(*trace)->text);
		nd_ring_folder_free((*trace)->rings);
		free((*trace)->stored.items);
		free(*trace);
	}
	for (ND_EACH(folder, &set->folders)) {
		for (ND_EACH(marked, &(*folder)->unfinished))
			free(marked->name);
		free((*folder)->unfinished.items);
		free((*folder)->shm_root);
		free((*folder)->path);
		free(*folder);
	}
	free(set->traces.items);
	free(set->folders.items);
}
