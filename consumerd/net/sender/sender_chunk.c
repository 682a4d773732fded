/* SPDX-License-Identifier: GPL-2.0-only */
/* A chunk whose files are at the collector. It is named there as the session daemon names it here.
 */
#include "common/cleanup.h"
#include "common/directory.h"
#include "common/log.h"
#include "common/text.h"
#include "consumerd/net/sender/link.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define NOTE "sent-to-collector.txt"

struct time_text {
	char text[32];
};

struct slot {
	char session[ND_RELAY_MAX_NAME + 1]; /* the session daemon may rename the folder since */
	uint32_t collector;		     /* its destination's tag */
	bool link_is_used[ND_RELAY_MAX_LINKS];
};

struct sender_chunk {
	struct nd_trace_chunk base;
	struct nd_sender *sender;
	struct nd_destination *destination;
	int directory; /* here, where nothing is stored */
	uid_t uid;
	gid_t gid;
	struct nd_stream_key key; /* with the next stream's number */
	uint64_t created;
	bool is_snapshot;
	char chunk[NAME_MAX + 1];
	struct slot *slot;
	atomic_uint users; /* its sinks, and its creator until `close` */

	struct nd_chunk_end end;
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

static void finish_part(struct sender_chunk *chunk)
{
	if (--chunk->parts_out > 0)
		return;
	nd_destinations_leave(&chunk->sender->destinations, &chunk->key);
	nd_slot_free(chunk->slot);
	nd_loop_post(chunk->closer, chunk->finished);
	free(chunk);
}

static void part_returned(struct nd_task *task)
{
	struct nd_tx_record *record = ND_CONTAINER_OF(task, struct nd_tx_record, task);
	struct sender_chunk *chunk = record->owner;

	nd_tx_record_free(record);
	finish_part(chunk);
}

/* A session that was cleared and never rotated ends with its trace at the top again. */
static void name_place(const struct sender_chunk *chunk, char path[NAME_MAX + 1])
{
	if (chunk->end.action == ND_CHUNK_ROTATED)
		snprintf(path, NAME_MAX + 1, "archives/%s-%s-%" PRIu64,
			 format_time(chunk->created).text, format_time(chunk->end.time).text,
			 chunk->key.chunk);
	else
		stpcpy(path, chunk->is_snapshot || chunk->end.time == 0 ? chunk->chunk : "");
}

/* The end follows the chunk's records down each link, and the collector waits for all its parts. */
static void send_end(struct nd_task *task)
{
	struct sender_chunk *chunk = ND_CONTAINER_OF(task, struct sender_chunk, sinks_gone);
	char place[NAME_MAX + 1];
	struct nd_record record = {
		.fields = {.start = {.kind = ND_RECORD_CHUNK_END,
				     .flags = chunk->end.action == ND_CHUNK_ERASED
						      ? ND_RECORD_ERASES
						      : 0},
			   .key = chunk->key},
		.names = {chunk->slot->session, chunk->chunk, place, ""},
	};

	if (chunk->sender->destinations.count > 1)
		record.fields.start.flags |= ND_RECORD_ONE_OF_SEVERAL;
	name_place(chunk, place);
	record.fields.key.stream = 0;
	for (size_t i = 0; i < chunk->destination->link_count; i++)
		record.fields.number += chunk->slot->link_is_used[i];

	chunk->parts_out = 1;
	for (size_t i = 0; i < chunk->destination->link_count; i++) {
		if (!chunk->slot->link_is_used[i])
			continue;

		struct nd_tx_record *tx = nd_tx_record_new(&record);
		if (!tx) {
			nd_log_error(
				"%s: the collector is not told that a chunk has ended: out of memory",
				chunk->slot->session);
			break;
		}
		tx->home = chunk->closer;
		tx->returned = part_returned;
		tx->owner = chunk;
		record.fields.key.stream++;
		chunk->parts_out++;
		nd_link_submit(chunk->destination->links[i], tx);
	}
	finish_part(chunk);
}

static void unref_chunk(void *argument)
{
	struct sender_chunk *chunk = argument;

	if (atomic_fetch_sub(&chunk->users, 1) == 1)
		nd_loop_post(chunk->closer, &chunk->sinks_gone);
}

static int make_sink(struct nd_trace_chunk *base, const struct nd_sink_request *request,
		     struct nd_sink **sink, struct nd_error *err)
{
	struct sender_chunk *chunk = ND_CONTAINER_OF(base, struct sender_chunk, base);
	struct nd_link *link = nd_sender_link_for(chunk->sender, chunk->destination, request);
	struct nd_record record = {
		.fields = {.key = chunk->key,
			   .content = request->content,
			   .node = (uint16_t)nd_drain_node(request->drain),
			   .cpu = request->cpu,
			   .packet_size = request->packet_size,
			   .packet_count = request->packet_count,
			   .reserve_size = nd_drain_home(request->drain)->reserve.size,
			   .file_size_limit = request->file_size_limit,
			   .file_count_limit = request->file_count_limit},
		.names = {chunk->slot->session, chunk->chunk, request->directory, request->name},
	};

	if (request->id)
		record.fields.key.stream = (uint32_t)request->id;
	if (nd_record_check(&record, err) < 0)
		return nd_wrap(err, "for a collector");
	*sink = nd_sender_sink_new(&link, &record, request->kept, unref_chunk, chunk);
	if (!*sink)
		return nd_fail(err, -ENOMEM, "preparing %s", request->name);
	chunk->key.stream++;
	chunk->slot->link_is_used[link->number] = true;
	atomic_fetch_add(&chunk->users, 1);
	return 0;
}

/* `lttng rotate` names this folder, so that is where people look. A failure costs only the note. */
static void leave_note(const struct sender_chunk *chunk)
{
	ND_CLEANUP(nd_closep)
	int fd = openat(chunk->directory, NOTE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0660);
	char place[NAME_MAX + 1], *host = strdupa(chunk->sender->hello.name);

	if (fd < 0 || (geteuid() == 0 && fchown(fd, chunk->uid, chunk->gid) < 0))
		return;
	nd_lowercase(host);
	name_place(chunk, place);
	dprintf(fd,
		"numadrain has sent this chunk to the collector at %s, or has it in the spool.\n"
		"Below that collector's output folder, it is\n\n%s/%s/%s/%s\n\n"
		"If an earlier session had the same name, the collector has added .2 or a later number.\n",
		chunk->destination->name.text, host, chunk->slot->session, place,
		nd_domain_names[chunk->key.domain]);
}

static void close_chunk(struct nd_trace_chunk *base, struct nd_chunk_end end, struct nd_loop *home,
			struct nd_task *finished)
{
	struct sender_chunk *chunk = ND_CONTAINER_OF(base, struct sender_chunk, base);

	chunk->end = end;
	chunk->closer = home;
	chunk->finished = finished;
	if (end.action == ND_CHUNK_ROTATED && chunk->key.domain <= ND_DOMAIN_KERNEL)
		leave_note(chunk);
	nd_closep(&chunk->directory);
	unref_chunk(chunk);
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
static void name_session(struct sender_chunk *chunk, const struct nd_chunk_request *request)
{
	struct nd_path_text path = nd_directory_path(request->directory);

	cut_last(path.text);

	const char *name = cut_last(path.text);
	if (strcmp(name, ".tmp_new_chunk") == 0 ||
	    (*chunk->chunk && strcmp(name, chunk->chunk) == 0))
		name = cut_last(path.text);
	snprintf(chunk->slot->session, sizeof(chunk->slot->session), "%.*s", ND_RELAY_MAX_NAME,
		 *name ? name : "trace");
	if (*chunk->slot->session == '.')
		*chunk->slot->session = '_';
}

int nd_sender_chunk_new(struct nd_output *base, const struct nd_chunk_request *request,
			struct nd_trace_chunk **result, struct nd_error *err)
{
	static const struct nd_trace_chunk_ops ops = {.make_sink = make_sink, .close = close_chunk};
	ND_CLEANUP(nd_closep) int directory = request->directory;
	const struct nd_chunk_facts *facts = &request->chunk;
	struct sender_chunk *chunk = malloc(sizeof(*chunk));
	struct slot *slot =
		chunk ? nd_slot_adopt(request->kept, ND_SLOT_SENDER_CHUNK, sizeof(*slot)) : NULL;

	if (!slot) {
		free(chunk);
		return nd_fail(err, -ENOMEM, "taking on a trace's folder");
	}
	*chunk = (struct sender_chunk){
		.base.ops = &ops,
		.sender = ND_CONTAINER_OF(base, struct nd_sender, output),
		.key = {.session = facts->session, .chunk = facts->id},
		.created = facts->created,
		.is_snapshot = *facts->name,
		.slot = slot,
		.uid = request->uid,
		.gid = request->gid,
		.users = 1,
		.sinks_gone.run = send_end,
	};
	for (enum nd_domain domain = 0; domain < ND_DOMAIN_COUNT; domain++)
		if (strcmp(facts->domain, nd_domain_names[domain]) == 0)
			chunk->key.domain = domain;
	memcpy(chunk->key.origin, facts->origin, sizeof(chunk->key.origin));
	chunk->destination =
		nd_destinations_enter(&chunk->sender->destinations, &chunk->key, slot->collector);
	if (!chunk->destination) {
		nd_slot_free(slot);
		free(chunk);
		return nd_fail(err, -ENOMEM, "choosing a collector");
	}
	slot->collector = chunk->destination->tag;
	if (chunk->is_snapshot)
		snprintf(chunk->chunk, sizeof(chunk->chunk), "%s", facts->name);
	else if (facts->id > 0)
		snprintf(chunk->chunk, sizeof(chunk->chunk), "%s-%" PRIu64,
			 format_time(facts->created).text, facts->id);
	if (!*slot->session)
		name_session(chunk, request);
	for (size_t i = chunk->destination->link_count; i < ND_RELAY_MAX_LINKS; i++)
		slot->link_is_used[i % chunk->destination->link_count] |= slot->link_is_used[i];
	chunk->directory = nd_take_fd(&directory);
	*result = &chunk->base;
	return 0;
}
