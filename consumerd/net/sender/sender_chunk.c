/* SPDX-License-Identifier: GPL-2.0-only */
/* A chunk whose files are at the collector. It is named there as the session daemon names it here.
 */
#include "common/cleanup.h"
#include "common/directory.h"
#include "common/log.h"
#include "consumerd/net/sender/link.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct time_text {
	char text[32];
};

struct relay_folder {
	struct nd_folder folder;
	struct nd_relay *relay;
	struct nd_stream_key key; /* with the next stream's number */
	uint64_t created;
	bool is_snapshot;
	char session[ND_RELAY_MAX_NAME + 1], chunk[NAME_MAX + 1];
	bool link_is_used[ND_RELAY_MAX_LINKS];
	atomic_uint users; /* its sinks, and its maker until `close` */

	struct nd_folder_end end;
	struct nd_loop *closer;
	struct nd_task *finished, sinks_gone;
	unsigned parts_out;
};

static struct time_text format_time(uint64_t seconds)
{
	struct time_text result = {""};
	struct tm local;

	if (localtime_r(&(time_t){(time_t)seconds}, &local))
		strftime(result.text, sizeof(result.text), "%Y%m%dT%H%M%S%z", &local);
	return result;
}

static void finish_part(struct relay_folder *folder)
{
	if (--folder->parts_out > 0)
		return;
	nd_loop_post(folder->closer, folder->finished);
	free(folder);
}

static void part_returned(struct nd_task *task)
{
	struct nd_shipment *shipment = ND_CONTAINER_OF(task, struct nd_shipment, task);
	struct relay_folder *folder = shipment->owner;

	nd_shipment_free(shipment);
	finish_part(folder);
}

/* A session that was cleared and never rotated ends with its trace at the top again. */
static void name_destination(const struct relay_folder *folder, char path[NAME_MAX + 1])
{
	if (folder->end.fate == ND_FATE_ROTATED)
		snprintf(path, NAME_MAX + 1, "archives/%s-%s-%" PRIu64,
			 format_time(folder->created).text, format_time(folder->end.time).text,
			 folder->key.chunk);
	else
		stpcpy(path, folder->is_snapshot || folder->end.time == 0 ? folder->chunk : "");
}

/* The end follows the chunk's records down each link, and the collector waits for all its parts. */
static void send_end(struct nd_task *task)
{
	struct relay_folder *folder = ND_CONTAINER_OF(task, struct relay_folder, sinks_gone);
	char destination[NAME_MAX + 1];
	struct nd_record record = {
		.fields = {.start = {.kind = ND_RECORD_CHUNK_END,
				     .flags = folder->end.fate == ND_FATE_ERASED ? ND_RECORD_ERASES
										 : 0},
			   .key = folder->key},
		.names = {folder->session, folder->chunk, destination, ""},
	};

	name_destination(folder, destination);
	record.fields.key.stream = 0;
	for (size_t i = 0; i < folder->relay->link_count; i++)
		record.fields.number += folder->link_is_used[i];

	folder->parts_out = 1;
	for (size_t i = 0; i < folder->relay->link_count; i++) {
		if (!folder->link_is_used[i])
			continue;

		struct nd_shipment *shipment = nd_shipment_new(&record);
		if (!shipment) {
			nd_log_error(
				"%s: the collector is not told that a chunk has ended: out of memory",
				folder->session);
			break;
		}
		shipment->home = folder->closer;
		shipment->returned = part_returned;
		shipment->owner = folder;
		record.fields.key.stream++;
		folder->parts_out++;
		nd_link_ship(folder->relay->links[i], shipment);
	}
	finish_part(folder);
}

static void let_go(void *argument)
{
	struct relay_folder *folder = argument;

	if (atomic_fetch_sub(&folder->users, 1) == 1)
		nd_loop_post(folder->closer, &folder->sinks_gone);
}

static int make_sink(struct nd_folder *base, const struct nd_sink_request *request,
		     struct nd_sink **sink, struct nd_error *err)
{
	struct relay_folder *folder = ND_CONTAINER_OF(base, struct relay_folder, folder);
	struct nd_link *link = nd_relay_link_for(folder->relay, request);
	const struct nd_record record = {
		.fields = {.key = folder->key,
			   .content = request->content,
			   .node = (uint16_t)nd_drain_node(request->drain),
			   .cpu = request->cpu,
			   .packet_size = request->packet_size,
			   .packet_count = request->packet_count,
			   .reserve_size = nd_drain_home(request->drain)->reserve.size,
			   .file_size_limit = request->file_size_limit,
			   .file_count_limit = request->file_count_limit},
		.names = {folder->session, folder->chunk, request->directory, request->name},
	};

	if (nd_record_check(&record, err) < 0)
		return nd_wrap(err, "for a collector");
	*sink = nd_relay_sink_new(link, &record, let_go, folder);
	if (!*sink)
		return nd_fail(err, -ENOMEM, "preparing %s", request->name);
	folder->key.stream++;
	folder->link_is_used[link->number] = true;
	atomic_fetch_add(&folder->users, 1);
	return 0;
}

static void close_folder(struct nd_folder *base, struct nd_folder_end end, struct nd_loop *home,
			 struct nd_task *finished)
{
	struct relay_folder *folder = ND_CONTAINER_OF(base, struct relay_folder, folder);

	folder->end = end;
	folder->closer = home;
	folder->finished = finished;
	let_go(folder);
}

/* Cuts the last part off `path`, and returns it. */
static const char *cut_last(char *path)
{
	char *slash = strrchr(path, '/');

	if (!slash)
		return "";
	*slash = '\0';
	return slash + 1;
}

/* The directory is SESSION/DOMAIN for the first chunk, and may be SESSION/CHUNK/DOMAIN for others.
 */
static void name_session(struct relay_folder *folder, const struct nd_folder_request *request)
{
	struct nd_path_text path = nd_directory_path(request->directory);

	cut_last(path.text);

	const char *name = cut_last(path.text);
	if (strcmp(name, ".tmp_new_chunk") == 0 ||
	    (*folder->chunk && strcmp(name, folder->chunk) == 0))
		name = cut_last(path.text);
	snprintf(folder->session, sizeof(folder->session), "%.*s", ND_RELAY_MAX_NAME,
		 *name ? name : "trace");
	if (*folder->session == '.')
		*folder->session = '_';
}

int nd_relay_folder_new(struct nd_folder_maker *maker, const struct nd_folder_request *request,
			struct nd_folder **result, struct nd_error *err)
{
	static const struct nd_folder_ops ops = {.make_sink = make_sink, .close = close_folder};
	ND_CLEANUP(nd_closep) int directory = request->directory;
	const struct nd_chunk_facts *chunk = &request->chunk;
	struct relay_folder *folder = malloc(sizeof(*folder));

	if (!folder)
		return nd_fail(err, -ENOMEM, "taking on a trace's folder");
	*folder = (struct relay_folder){
		.folder.ops = &ops,
		.relay = ND_CONTAINER_OF(maker, struct nd_relay, folders),
		.key = {.session = chunk->session, .chunk = chunk->id},
		.created = chunk->created,
		.is_snapshot = *chunk->name,
		.users = 1,
		.sinks_gone.run = send_end,
	};
	for (enum nd_domain domain = 0; domain < ND_DOMAIN_COUNT; domain++)
		if (strcmp(chunk->domain, nd_domain_names[domain]) == 0)
			folder->key.domain = domain;
	memcpy(folder->key.origin, chunk->origin, sizeof(folder->key.origin));
	if (folder->is_snapshot)
		snprintf(folder->chunk, sizeof(folder->chunk), "%s", chunk->name);
	else if (chunk->id > 0)
		snprintf(folder->chunk, sizeof(folder->chunk), "%s-%" PRIu64,
			 format_time(chunk->created).text, chunk->id);
	name_session(folder, request);
	*result = &folder->folder;
	return 0;
}
