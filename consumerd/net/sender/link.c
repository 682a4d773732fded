/* SPDX-License-Identifier: GPL-2.0-only */
/* A link's thread: its start, its turns and its end. */
#include "consumerd/net/sender/link.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#define BUSY_TICK (100 * ND_MILLISECOND)
#define IDLE_TICK ND_SECOND

/* How long a process that is ending goes on delivering its backlog. */
#define LINGER (5 * ND_SECOND)

/* How long a link to any collector but the first stays connected with nothing to do. */
#define STANDBY_DELAY (10 * ND_SECOND)

static bool stands_by(const struct nd_link *link)
{
	return link->destination != link->sender->destinations.ranked &&
	       nd_loop_now(link->loop) >= link->wanted_until;
}

/* Its collector may be another matter by the time that it is needed again. */
static void stand_by(struct nd_link *link)
{
	nd_link_drop_connection(link, NULL);
	*link->trouble = '\0';
	link->down_since = ND_NEVER;
	link->dial_at = link->dial_pause = link->failed_at = 0;
}

static void publish_status(struct nd_link *link)
{
	int interface = link->connection ? link->interface : link->own_interface;
	struct nd_link_status *status = &link->status;

	link->health = *link->trouble || nd_tx_connection_progress(link->connection).lacks_room
			       ? ND_HEALTH_DOWN
		       : link->connection ? ND_HEALTH_UP
					  : ND_HEALTH_UNKNOWN;
	pthread_mutex_lock(&link->status_lock);
	status->connected = link->connection;
	status->stands_by = stands_by(link);
	stpcpy(status->interface,
	       interface < 0 ? "" : link->sender->engine->plan->interfaces[interface].name);
	stpcpy(status->error, *link->trouble ? link->trouble : link->spool.trouble);
	status->wire_bytes =
		link->wire_bytes + nd_tx_connection_progress(link->connection).wire_bytes;
	status->delivered_bytes = link->delivered_bytes;
	status->memory_bytes = link->memory_bytes;
	status->spool_bytes = link->spool.bytes;
	pthread_mutex_unlock(&link->status_lock);
}

static void describe(struct nd_link_entry *entry, struct nd_link_status *status)
{
	struct nd_link *link = ND_CONTAINER_OF(entry, struct nd_link, entry);

	pthread_mutex_lock(&link->status_lock);
	*status = link->status;
	pthread_mutex_unlock(&link->status_lock);
}

static void wind_down(struct nd_link *link)
{
	bool must_stop = link->down_since != ND_NEVER || nd_loop_now(link->loop) >= link->stop_by;

	if (nd_link_has_backlog(link) && !must_stop)
		return;
	link->stopped = true;
	eventfd_write(link->dial.cancel, 1);
	nd_link_drop_connection(link, NULL);
}

static void take_turn(struct nd_turn *turn)
{
	struct nd_link *link = ND_CONTAINER_OF(turn, struct nd_link, turn);

	nd_link_exchange(link);
	if (link->stop_by && !link->stopped)
		wind_down(link);
	if (link->destination->users > 0 || nd_link_has_backlog(link))
		link->wanted_until = nd_loop_now(link->loop) + STANDBY_DELAY;
	if (stands_by(link))
		stand_by(link);
	else if (!link->stopped)
		nd_link_keep_connected(link);
	nd_spool_queue_advance(&link->spool, link->connection,
			       nd_tx_connection_progress(link->connection).acknowledged);
	nd_link_spill_if_due(link);
	nd_link_give_up_if_stuck(link);
	publish_status(link);

	bool busy = nd_link_has_backlog(link) ||
		    (!link->connection && link->dial_pause < IDLE_TICK && !stands_by(link));
	if (!link->tick.set || (busy && link->tick.due > nd_loop_now(link->loop) + BUSY_TICK))
		nd_loop_set_tick(link->loop, &link->tick, busy ? BUSY_TICK : IDLE_TICK);
}

static void tick(struct nd_timer *timer)
{
	nd_link_wake(ND_CONTAINER_OF(timer, struct nd_link, tick));
}

static void nudged(struct nd_task *task)
{
	struct nd_link *link = ND_CONTAINER_OF(task, struct nd_link, nudge);

	link->is_nudged = false;
	nd_link_wake(link);
}

void nd_link_nudge(struct nd_link *link)
{
	if (!atomic_exchange(&link->is_nudged, true))
		nd_loop_post(link->loop, &link->nudge);
}

static bool is_finished(const struct nd_link *link)
{
	return link->stopped && !link->turn.queued && !link->dialling &&
	       nd_spool_queue_is_idle(&link->spool);
}

static void *run_link(void *argument)
{
	struct nd_link *link = argument;

	nd_thread_pin(pthread_self(), link->workers.cpus);
	nd_link_wake(link);
	while (!is_finished(link))
		nd_loop_step(link->loop);
	return NULL;
}

static void begin_stopping(struct nd_task *task)
{
	struct nd_link *link = ND_CONTAINER_OF(task, struct nd_link, stop);

	link->stop_by = nd_loop_now(link->loop) + LINGER;
	nd_spool_queue_retry_now(&link->spool);
	nd_link_wake(link);
}

static int make_parts(struct nd_link *link, struct nd_error *err)
{
	struct nd_io *io;

	link->dial.cancel = eventfd(0, EFD_CLOEXEC);
	if (link->dial.cancel < 0)
		return nd_fail(err, -errno, "making a link");
	if (nd_io_sync_new(&io, err) < 0 || nd_loop_new(&link->loop, io, err) < 0 ||
	    nd_disk_queue_new(&link->disk_queue, link->loop, &link->workers, "", err) < 0)
		return err->code;
	link->spool.disk_queue = link->disk_queue;
	return 0;
}

int nd_link_new(struct nd_link **result, struct nd_sender *sender,
		struct nd_destination *destination, struct nd_drain *drain, int interface,
		struct nd_error *err)
{
	struct nd_link *link = malloc(sizeof(*link));

	if (!link)
		return nd_fail(err, -ENOMEM, "making a link");
	*link = (struct nd_link){
		.sender = sender,
		.destination = destination,
		.number = (unsigned)destination->link_count,
		.drain = drain,
		.own_interface = interface,
		.sharers = 1,
		.workers.cpus = nd_drain_cpus(drain),
		.turn.run = take_turn,
		.tick.expire = tick,
		.stop.run = begin_stopping,
		.nudge.run = nudged,
		.health = ND_HEALTH_UNKNOWN,
		.sent = CDS_LIST_HEAD_INIT(link->sent),
		.unsent = CDS_LIST_HEAD_INIT(link->unsent),
		.urgent = CDS_LIST_HEAD_INIT(link->urgent),
		.progress_at = nd_now(),
		.dial = {.plan = sender->engine->plan,
			 .to = destination->peer,
			 .tls = &sender->tls,
			 .hello = sender->hello,
			 .own_interface = interface},
		.down_since = ND_NEVER,
		.spool = {&nd_link_spool_ops, &sender->spool, (unsigned)destination->link_count,
			  destination->tag, .turn = &link->turn},
		.entry.describe = describe,
		.status_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	nd_spool_queue_init(&link->spool);
	link->dial.hello.link = (uint16_t)link->number;
	stpcpy(link->status.peer, destination->name.text);
	snprintf(link->workers.name, sizeof(link->workers.name), "nd-spool-%d",
		 nd_drain_node(drain));
	if (make_parts(link, err) < 0) {
		nd_link_free(link);
		return err->code;
	}
	*result = link;
	return 0;
}

static void enter_status(void *argument)
{
	struct nd_link *link = argument;

	cds_list_add_tail(&link->entry.link, &nd_drain_home(link->drain)->links);
}

static void leave_status(void *argument)
{
	cds_list_del(&((struct nd_link *)argument)->entry.link);
}

int nd_link_start(struct nd_link *link, struct nd_error *err)
{
	char name[ND_THREAD_NAME_SIZE];

	link->status.id = (size_t)(link->destination - link->sender->destinations.ranked) *
				  link->destination->link_count +
			  link->number;
	link->status.spool_limit = link->sender->spool.limit;
	publish_status(link);
	snprintf(name, sizeof(name), "nd-link-%d", nd_drain_node(link->drain));
	if (nd_thread_start(&link->thread, name, run_link, link, err) < 0)
		return err->code;
	link->started = true;
	nd_loop_call(nd_drain_loop(link->drain), enter_status, link);
	return 0;
}

void nd_link_ask_to_stop(struct nd_link *link)
{
	if (link->started)
		nd_loop_post(link->loop, &link->stop);
}

static void free_leftovers(struct nd_link *link)
{
	struct nd_tx_record *record;

	if (link->is_refused && nd_link_has_backlog(link))
		nd_log_error("%s has not taken the trace: %s", link->destination->name.text,
			     link->trouble);
	if (link->postponed_count > 0)
		nd_log_error(
			"%s never got %" PRIu64
			" records of metadata, losses or the ends of files, as they could not be spooled",
			link->destination->name.text, link->postponed_count);
	while ((record = nd_link_oldest(link))) {
		nd_link_unqueue(link, record);
		nd_tx_record_free(record);
	}
	nd_spool_queue_deinit(&link->spool);
}

void nd_link_free(struct nd_link *link)
{
	if (link->started) {
		pthread_join(link->thread, NULL);
		nd_loop_call(nd_drain_loop(link->drain), leave_status, link);
	}
	free_leftovers(link);
	if (link->disk_queue)
		nd_disk_queue_free(link->disk_queue);
	nd_loop_free(link->loop);
	nd_closep(&link->dial.cancel);
	free(link);
}
