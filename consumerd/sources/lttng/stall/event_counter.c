/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/event_counter.h"

#include "common/cleanup.h"
#include "common/units.h"
#include "consumerd/engine/reserve/allowance.h"
#include "consumerd/formats/ctf/packet_header.h"
#include "consumerd/sources/lttng/control/channel.h"
#include "consumerd/sources/lttng/stall/packet_check.h"
#include "consumerd/sources/lttng/stall/stall_workers.h"
#include "consumerd/sources/lttng/ust/metadata_cache.h"

#include <errno.h>

/* The decoder gets a copy of its batch. */
#define BATCH_SIZE (8 * ND_MIB)

/* For all streams together. No more would decode in a few seconds. */
#define MAX_WAITING (256 * ND_MIB)

/* About what a decoder needs beside its batch. */
#define DECODER_MEMORY (16 * ND_MIB)

#define UNANSWERED INT64_MIN

struct packet {
	struct cds_list_head link;
	struct iovec bytes; /* the job has them while it runs */
	uint64_t deadline;
	int64_t events;
};

/* Self-contained, so that a counter can end without waiting for its job. */
struct nd_counting_job {
	struct nd_job job;
	struct nd_event_counter *counter; /* the drain thread's; NULL once abandoned */
	struct nd_decoder_input input;
	struct iovec packets[ND_DECODER_MAX_COUNTS];
	struct nd_decoding result;
};

static _Atomic uint64_t waiting_bytes;

static struct packet *oldest(const struct nd_event_counter *counter)
{
	return cds_list_first_entry(&counter->packets, struct packet, link);
}

static void free_packet(struct packet *packet)
{
	waiting_bytes -= packet->bytes.iov_len;
	cds_list_del(&packet->link);
	free(packet->bytes.iov_base);
	free(packet);
}

static void abandon_job(struct nd_event_counter *counter)
{
	if (counter->job)
		ND_TAKE(counter->job)->counter = NULL;
}

static void decode(struct nd_job *base)
{
	struct nd_counting_job *job = ND_CONTAINER_OF(base, struct nd_counting_job, job);

	nd_stall_worker_drop_priority();
	if (nd_now() < job->input.deadline)
		nd_decode_packets(&job->input, &job->result);
	else
		job->result.error.code = -ETIMEDOUT;
}

/* The packets after one that failed go back to wait for the next job. The library refuses a whole
 * batch for one bad header, so its first packet is not blamed until it has failed alone. */
static void take_result(struct nd_event_counter *counter, struct nd_counting_job *job)
{
	const struct nd_decoding *result = &job->result;
	struct packet *packet;
	size_t i = 0;

	cds_list_for_each_entry(packet, &counter->packets, link) {
		if (i == job->input.count)
			break;
		if (i < result->whole)
			packet->events = (int64_t)MIN(result->events[i], packet->bytes.iov_len);
		else if (i == result->whole && (i > 0 || job->input.count == 1))
			packet->events = result->error.code;
		else
			packet->bytes.iov_base = ND_TAKE(job->packets[i].iov_base);
		i++;
	}
	counter->one_by_one = result->whole == 0 && job->input.count > 1;
	counter->job = NULL;
	nd_loop_set_timer(counter->loop, &counter->timer, 0);
}

static void decoded(struct nd_task *task)
{
	ND_CLEANUP(nd_freep)
	struct nd_counting_job *job = ND_CONTAINER_OF(task, struct nd_counting_job, job.done);

	if (job->counter)
		take_result(job->counter, job);
	for (size_t i = 0; i < job->input.count; i++)
		free(job->packets[i].iov_base);
	nd_metadata_cache_unref(job->input.metadata);
}

static int start_job(struct nd_event_counter *counter)
{
	struct nd_stall_workers *stall_workers = counter->channel->channels->stall_workers;
	size_t most = counter->one_by_one ? 1 : ND_DECODER_MAX_COUNTS, size = 0;
	struct nd_counting_job *job = calloc(1, sizeof(*job));
	struct packet *packet;

	if (!job)
		return -ENOMEM;
	job->job = (struct nd_job){.work = decode, .done.run = decoded};
	job->counter = counter;
	job->input = (struct nd_decoder_input){
		.metadata = nd_metadata_cache_ref(counter->channel->metadata),
		.requester = stall_workers->requester,
		.packets = job->packets,
		/* A little early, so that what it has counted by then arrives in time. */
		.deadline = oldest(counter)->deadline - counter->budget / 16,
	};
	cds_list_for_each_entry(packet, &counter->packets, link) {
		if (job->input.count == most || size >= BATCH_SIZE)
			break;
		job->packets[job->input.count++] = packet->bytes;
		packet->bytes.iov_base = NULL;
		size += packet->bytes.iov_len;
	}
	counter->job = job;
	nd_disk_queue_run(stall_workers->decoders, &job->job, counter->loop);
	return 0;
}

/* Sets the oldest packet's `events`, or has a job work on it. */
static void attend_to_oldest(struct nd_event_counter *counter)
{
	struct packet *packet = oldest(counter);
	bool went_with_abandoned_job = !packet->bytes.iov_base && !counter->job;

	if (packet->events != UNANSWERED)
		return;
	if (went_with_abandoned_job || nd_loop_now(counter->loop) >= packet->deadline) {
		abandon_job(counter);
		packet->events = -ETIMEDOUT;
	} else if (!counter->job && start_job(counter) < 0) {
		packet->events = -ENOMEM;
	}
}

/* One answer at a time, as the last thing done, since an answer may end the counter. */
static void step(struct nd_timer *timer)
{
	struct nd_event_counter *counter = ND_CONTAINER_OF(timer, struct nd_event_counter, timer);

	attend_to_oldest(counter);

	const struct packet packet = *oldest(counter);
	if (packet.events == UNANSWERED) {
		nd_loop_set_timer(counter->loop, timer,
				  packet.deadline - nd_loop_now(counter->loop));
		return;
	}
	free_packet(oldest(counter));
	if (!cds_list_empty(&counter->packets))
		nd_loop_set_timer(counter->loop, timer, 0);
	counter->counted(counter, packet.events);
}

void nd_event_counter_init(struct nd_event_counter *counter, struct nd_channel *channel,
			   struct nd_loop *loop, uint64_t budget, nd_events_counted *counted)
{
	*counter = (struct nd_event_counter){
		.channel = channel,
		.loop = loop,
		.budget = budget,
		.counted = counted,
		.packets = CDS_LIST_HEAD_INIT(counter->packets),
		.timer.expire = step,
	};
}

void nd_event_counter_end(struct nd_event_counter *counter)
{
	struct packet *packet, *next;

	abandon_job(counter);
	cds_list_for_each_entry_safe(packet, next, &counter->packets, link)
		free_packet(packet);
	nd_loop_cancel_timer(counter->loop, &counter->timer);
}

bool nd_event_counter_add(struct nd_event_counter *counter, void *bytes, size_t size)
{
	struct nd_packet_header *header = bytes;
	bool can_decode = counter->channel->metadata && size >= sizeof(*header) &&
			  header->content_bits <= size * 8;
	bool has_room = waiting_bytes + size <= MAX_WAITING &&
			waiting_bytes + size + DECODER_MEMORY <= nd_allowance_last_spare() / 2;
	struct packet *packet = can_decode && has_room ? malloc(sizeof(*packet)) : NULL;

	if (!packet) {
		free(bytes);
		return false;
	}
	waiting_bytes += size;
	header->packet_bits = size * 8; /* the next of its batch follows at once */
	*packet = (struct packet){
		.bytes = {bytes, size},
		.deadline = nd_loop_now(counter->loop) + counter->budget,
		.events = UNANSWERED,
	};
	cds_list_add_tail(&packet->link, &counter->packets);
	if (!counter->timer.set)
		nd_loop_set_timer(counter->loop, &counter->timer, 0);
	return true;
}
