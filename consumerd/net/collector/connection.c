/* SPDX-License-Identifier: GPL-2.0-only */
/* A connection's life on its drain thread, and its acknowledgements. */
#include "consumerd/net/collector/connection.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#define HEARTBEAT_PERIOD ND_SECOND
#define MAX_SILENCE (10 * ND_SECOND)

#define MAX_STREAM_IDLENESS (60 * ND_SECOND)

struct title {
	char text[sizeof((struct nd_link_status){0}.peer)];
};

static struct title title_of(const struct nd_caller *caller)
{
	struct title title;

	snprintf(title.text, sizeof(title.text), "%s%s%.60s",
		 caller->welcomed ? caller->hello.name : "", caller->welcomed ? " at " : "",
		 caller->address.text);
	return title;
}

/* The buffer only lacks room if the sender does not read, and then it times out. */
void nd_caller_reply(struct nd_caller *caller, enum nd_relay_reply_kind kind, uint64_t value,
		     const char *text)
{
	const struct nd_relay_reply reply = {kind, (uint32_t)strnlen(text, ND_RELAY_MAX_REASON),
					     value};
	struct nd_error ignored; /* reading fails too */

	nd_transport_send(caller->transport, &reply, sizeof(reply), &ignored);
	if (*text)
		nd_transport_send(caller->transport, text, reply.text_size, &ignored);
	nd_transport_flush(caller->transport, &ignored);
}

static void close_caller(struct nd_caller *caller)
{
	if (caller->closing)
		return;
	caller->closing = true;
	shutdown(caller->socket, SHUT_WR);
	nd_loop_cancel_watch(caller->loop, &caller->watch);
	nd_loop_cancel_timer(caller->loop, &caller->tick);
	nd_loop_cancel_timer(caller->loop, &caller->retry);
	nd_inflows_dismiss(caller);
	nd_caller_wake(caller);
}

void nd_caller_refuse(struct nd_caller *caller, const struct nd_error *why)
{
	struct nd_error told = *why;

	if (caller->closing)
		return;
	nd_wrap(&told, "refusing %s", title_of(caller).text);
	nd_log_warning("%s", told.text);
	nd_engine_note_refusal(caller->collector->engine, &told);
	if (caller->transport && caller->secured)
		nd_caller_reply(caller, ND_REPLY_REFUSAL, 0, why->text);
	close_caller(caller);
}

static struct nd_arrival *oldest_arrival(struct nd_caller *caller)
{
	return caller->arrival_count > 0
		       ? cds_list_first_entry(&caller->arrivals, struct nd_arrival, order)
		       : NULL;
}

static void forget(struct nd_caller *caller, struct nd_arrival *arrival)
{
	cds_list_del(&arrival->order);
	caller->arrival_count--;
	caller->undurable_bytes -= arrival->size;
	nd_share_release_body(caller, arrival);
	free(arrival->head);
	free(arrival);
}

static void end_chunk(struct nd_job *job)
{
	struct nd_caller *caller = ND_CONTAINER_OF(job, struct nd_caller, chunk_job);
	struct nd_error *err = &caller->chunk_error;
	struct nd_record record;

	err->code = nd_record_decode(caller->chunk_end->head, &record, err)
			    ?: nd_shelf_end_chunk(&caller->collector->shelf, caller->hello.name,
						  &record, err);
}

static void chunk_ended(struct nd_task *task)
{
	struct nd_caller *caller = ND_CONTAINER_OF(task, struct nd_caller, chunk_job.done);
	struct nd_arrival *arrival = ND_TAKE(caller->chunk_end);

	free(ND_TAKE(arrival->head));
	arrival->durable = caller->chunk_error.code == 0;
	if (!arrival->durable)
		nd_caller_refuse(caller, &caller->chunk_error);
	nd_caller_wake(caller);
}

/* A chunk ends once all that came before it is durable, and its streams are closed. */
static void count_durable(struct nd_caller *caller)
{
	struct nd_arrival *arrival;

	while ((arrival = oldest_arrival(caller)) && arrival->durable) {
		caller->durable_count += arrival->after == 0;
		caller->durable_bytes += arrival->size;
		caller->reply_due = true;
		forget(caller, arrival);
	}
	if (!arrival || !arrival->head || caller->chunk_end)
		return;

	struct nd_stream_key key;
	memcpy(&key, arrival->head + offsetof(struct nd_record_fields, key), sizeof(key));
	if (!nd_inflows_leave_chunk(caller, &key))
		return;
	caller->chunk_end = arrival;
	caller->chunk_job = (struct nd_job){.work = end_chunk, .done.run = chunk_ended};
	nd_lane_run(caller->node->lane, &caller->chunk_job, caller->loop);
}

static void finish(struct nd_caller *caller)
{
	struct nd_arrival *arrival;

	while ((arrival = oldest_arrival(caller)))
		forget(caller, arrival);
	nd_intake_deinit(caller);
	nd_share_leave(caller);
	nd_transport_free(caller->transport);
	nd_loop_cancel_turn(&caller->turn);
	cds_list_del(&caller->entry.link);
	nd_loop_post(caller->collector->loop, &caller->ended);
}

static void note_departure(struct nd_caller *caller)
{
	if (caller->inflow_count > 0 || caller->intake.arrival)
		nd_log_warning("%s left with streams unfinished; they go on if it comes back",
			       title_of(caller).text);
	else
		nd_log_debug("%s left", title_of(caller).text);
}

static void converse(struct nd_caller *caller)
{
	const char *dismissal = caller->dismissal;
	struct nd_error err;
	int r = dismissal ? nd_reject(&err, -ECANCELED, "%s", dismissal)
			  : nd_intake_read(caller, &err);

	if (r >= 0 && caller->welcomed && (r = nd_transport_flush(caller->transport, &err)) > 0 &&
	    caller->reply_due) {
		caller->reply_due = false;
		nd_caller_reply(caller, ND_REPLY_DURABLE, caller->durable_count, "");
	}
	if (r >= 0)
		return;
	if ((r == -EPIPE || r == -ECONNRESET) && !caller->dismissal)
		note_departure(caller);
	else if (r != -EPIPE && *err.text)
		nd_caller_refuse(caller, &err);
	close_caller(caller);
}

static void take_turn(struct nd_turn *turn)
{
	struct nd_caller *caller = ND_CONTAINER_OF(turn, struct nd_caller, turn);

	count_durable(caller);
	if (!caller->closing)
		converse(caller);
	else if (caller->inflow_count == 0 && !caller->chunk_end)
		finish(caller);
}

static void socket_signalled(struct nd_watch *watch, uint32_t events)
{
	nd_caller_wake(ND_CONTAINER_OF(watch, struct nd_caller, watch));
}

static void retry(struct nd_timer *timer)
{
	nd_caller_wake(ND_CONTAINER_OF(timer, struct nd_caller, retry));
}

static void tick(struct nd_timer *timer)
{
	struct nd_caller *caller = ND_CONTAINER_OF(timer, struct nd_caller, tick);
	uint64_t now = nd_loop_now(caller->loop);
	struct nd_error err;

	if (now > caller->intake.heard_at + MAX_SILENCE) {
		nd_reject(&err, -ETIMEDOUT, "it has sent next to nothing for %" PRIu64 " s",
			  MAX_SILENCE / ND_SECOND);
		nd_caller_refuse(caller, &err);
		return;
	}
	nd_inflows_review(caller, now - MIN(now, MAX_STREAM_IDLENESS));
	caller->reply_due = true;
	nd_loop_set_tick(caller->loop, timer, HEARTBEAT_PERIOD);
	nd_caller_wake(caller);
}

static void describe(struct nd_link_entry *entry, struct nd_link_status *status)
{
	const struct nd_caller *caller = ND_CONTAINER_OF(entry, struct nd_caller, entry);

	*status = (struct nd_link_status){
		.id = caller->id,
		.incoming = true,
		.connected = caller->welcomed && !caller->closing,
		.wire_bytes = caller->transport ? caller->transport->received_bytes : 0,
		.delivered_bytes = caller->durable_bytes,
		.memory_bytes = caller->undurable_bytes,
	};
	stpcpy(status->peer, title_of(caller).text);
}

void nd_caller_begin(struct nd_task *begin)
{
	struct nd_caller *caller = ND_CONTAINER_OF(begin, struct nd_caller, begin);
	struct nd_error err;

	caller->watch.ready = socket_signalled;
	caller->turn.run = take_turn;
	caller->tick.expire = tick;
	caller->retry.expire = retry;
	caller->entry.describe = describe;
	CDS_INIT_LIST_HEAD(&caller->arrivals);
	CDS_INIT_LIST_HEAD(&caller->inflows);
	cds_list_add_tail(&caller->entry.link, &nd_drain_home(caller->drain)->links);
	nd_intake_init(caller);
	nd_loop_set_tick(caller->loop, &caller->tick, HEARTBEAT_PERIOD);

	/* While we are not reading, only our unanswered heartbeats show that the sender is gone. */
	setsockopt(caller->socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
		   &(int){MAX_SILENCE / ND_MILLISECOND}, sizeof(int));
	if (nd_transport_new(&caller->transport, caller->socket, &caller->collector->tls, NULL,
			     &err) < 0 ||
	    nd_loop_watch(caller->loop, &caller->watch, caller->socket,
			  EPOLLIN | EPOLLOUT | EPOLLET, &err) < 0)
		nd_caller_refuse(caller, &err);
}
