/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/salvage.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/stall/packet_check.h"
#include "consumerd/sources/lttng/stall/stall_workers.h"
#include "consumerd/sources/lttng/ust/metadata_cache.h"

#include <errno.h>
#include <string.h>

/* A session daemon that does not answer for its metadata must not hold up a stop for ever. */
#define SALVAGE_TIMEOUT (15 * ND_SECOND)

/* Self-contained, so that a salvage can be freed without waiting for its job. */
struct nd_salvage_job {
	struct nd_job job;
	struct nd_salvage *salvage; /* the drain thread's; NULL once abandoned */
	struct nd_timer *notify;

	struct nd_decoder_input input;
	struct nd_decoding result;
	struct iovec extent;
	uint8_t packet[];
};

static struct nd_packet_header *header_of(const struct nd_salvage *salvage)
{
	return (struct nd_packet_header *)salvage->copy.bytes;
}

struct nd_packet_header nd_salvage_header(const struct nd_salvage *salvage)
{
	struct nd_packet_header header = *header_of(salvage);

	header.content_bits = salvage->copy.whole * 8;
	header.packet_bits = nd_packet_padded_size(salvage->copy.whole) * 8;
	return header;
}

static void decode(struct nd_job *base)
{
	struct nd_salvage_job *job = ND_CONTAINER_OF(base, struct nd_salvage_job, job);

	nd_stall_worker_drop_priority();
	nd_decode_packets(&job->input, &job->result);
}

static void abandon_job(struct nd_salvage *salvage)
{
	if (salvage->job)
		ND_TAKE(salvage->job)->salvage = NULL;
}

/* `rejection` has been set. */
static void keep_nothing(struct nd_salvage *salvage)
{
	abandon_job(salvage);
	salvage->copy.whole = salvage->copy.header_size;
	salvage->copy.intact = false;
}

static void decoded(struct nd_task *task)
{
	ND_CLEANUP(nd_freep)
	struct nd_salvage_job *job = ND_CONTAINER_OF(task, struct nd_salvage_job, job.done);
	struct nd_salvage *salvage = job->salvage;

	nd_metadata_cache_unref(job->input.metadata);
	if (!salvage)
		return;
	salvage->job = NULL;
	if (job->result.error.code < 0) {
		salvage->rejection = job->result.error;
		keep_nothing(salvage);
	} else if (!salvage->copy.has_end) {
		header_of(salvage)->end = job->result.last_time;
	}
	nd_loop_set_timer(job->job.home, job->notify, 0);
}

static int start_job(struct nd_salvages *salvages, struct nd_salvage *salvage, struct nd_error *err)
{
	struct nd_channel *channel = salvages->stream->channel;
	struct nd_stall_workers *stall_workers = channel->channels->stall_workers;
	struct nd_metadata_cache *metadata = channel->metadata;
	struct nd_loop *loop = salvages->stream->base.loop;
	struct nd_packet_header header = nd_salvage_header(salvage);
	struct nd_ring_clock now = {.time = header.end};

	if (!metadata)
		return nd_reject(err, -ENODATA, "its trace has no metadata");
	if (!salvage->copy.has_end &&
	    salvages->ring->ops->read_clock(salvages->ring, &now, err) < 0)
		return err->code;

	struct nd_salvage_job *job = calloc(1, sizeof(*job) + header.packet_bits / 8);
	if (!job)
		return nd_fail(err, -ENOMEM, "copying it for the decoder");
	job->job = (struct nd_job){.work = decode, .done.run = decoded};
	job->salvage = salvage;
	job->notify = salvages->notify;
	job->extent = (struct iovec){job->packet, header.packet_bits / 8};
	job->input = (struct nd_decoder_input){
		.metadata = nd_metadata_cache_ref(metadata),
		.requester = stall_workers->requester,
		.packets = &job->extent,
		.count = 1,
		.deadline = nd_loop_now(loop) + SALVAGE_TIMEOUT,
	};
	header.end = now.time;
	memcpy(job->packet, salvage->copy.bytes, salvage->copy.whole);
	memcpy(job->packet, &header, salvage->copy.header_size);

	salvage->job = job;
	salvage->deadline = job->input.deadline;
	nd_disk_queue_run(stall_workers->decoders, &job->job, loop);
	return 0;
}

static void free_salvage(struct nd_salvage *salvage)
{
	abandon_job(salvage);
	cds_list_del(&salvage->link);
	free(salvage->copy.bytes);
	free(salvage);
}

struct nd_salvage *nd_salvages_next(struct nd_salvages *salvages, uint64_t position)
{
	struct nd_salvage *salvage;

	cds_list_for_each_entry(salvage, &salvages->all, link)
		if (salvage->original.position >= position)
			return salvage;
	return NULL;
}

static int begin(struct nd_salvages *salvages, const struct nd_unfinished *packet,
		 struct nd_salvage **result)
{
	struct nd_ring *ring = salvages->ring;
	struct nd_salvage *next = nd_salvages_next(salvages, packet->position);
	struct nd_salvage *salvage = calloc(1, sizeof(*salvage));

	if (!salvage)
		return -ENOMEM;
	salvage->original = *packet;
	salvage->copy.header_size = ring->header_size;
	salvage->copy.bytes = malloc(ring->packet_size);
	cds_list_add_tail(&salvage->link, next ? &next->link : &salvages->all);
	if (!salvage->copy.bytes || !ring->repair_ops->copy(ring, packet, &salvage->copy)) {
		int code = salvage->copy.bytes ? -EAGAIN : -ENOMEM;

		free_salvage(salvage);
		return code;
	}
	if (salvage->copy.whole > salvage->copy.header_size && !salvage->copy.intact &&
	    start_job(salvages, salvage, &salvage->rejection) < 0)
		keep_nothing(salvage);
	*result = salvage;
	return 0;
}

int nd_salvages_get(struct nd_salvages *salvages, const struct nd_unfinished *packet,
		    struct nd_salvage **result)
{
	struct nd_salvage *old = nd_salvages_next(salvages, packet->position);

	if (old && old->original.position == packet->position) {
		if (old->replaces_original || old->original.committed == packet->committed) {
			*result = old;
			return 0;
		}
		free_salvage(old);
	}
	return begin(salvages, packet, result);
}

void nd_salvages_forget_before(struct nd_salvages *salvages, uint64_t position)
{
	struct nd_salvage *salvage, *next;

	cds_list_for_each_entry_safe(salvage, next, &salvages->all, link)
		if (salvage->original.position < position)
			free_salvage(salvage);
}

bool nd_salvage_is_ready(struct nd_salvage *salvage, uint64_t now)
{
	if (salvage->job && now >= salvage->deadline) {
		nd_reject(&salvage->rejection, -ETIMEDOUT, "it could not be decoded in time");
		keep_nothing(salvage);
	}
	return !salvage->job;
}

int nd_salvage_make_packet(struct nd_salvage *salvage, uint64_t time, uint64_t discarded,
			   struct nd_packet *packet, struct nd_error *err)
{
	const struct nd_packet_copy *copy = &salvage->copy;

	if (copy->whole > salvage->copy.header_size && header_of(salvage)->begin < time) {
		nd_reject(&salvage->rejection, -EBADMSG, "it begins before the last packet ended");
		keep_nothing(salvage);
	}

	struct nd_packet_header header = nd_salvage_header(salvage);
	size_t copied = copy->whole > salvage->copy.header_size ? copy->whole : copy->used;
	size_t size = nd_packet_padded_size(copied);
	uint8_t *bytes = aligned_alloc((size_t)getpagesize(), size);
	if (!bytes)
		return nd_fail(err, -ENOMEM, "copying what is left of it");

	header.begin = copy->has_begin ? MAX(header.begin, time) : time ?: header.begin;
	header.end = MAX(header.begin, header.end);
	header.discarded = discarded;
	nd_packet_header_read(&header, size, packet);
	header.packet_bits = size * 8;
	memcpy(bytes, copy->bytes, copied);
	memcpy(bytes, &header, salvage->copy.header_size);
	memset(bytes + copied, 0, size - copied);
	packet->data = packet->copy = bytes;
	packet->size = size;
	return 0;
}
