/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/relayd/data.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/sinks/relayd/session.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

/* After sending this much, the node's other work has its turn. */
#define BYTES_PER_TURN ND_MIB

static void fail(struct nd_relayd_data *data, const struct nd_error *err)
{
	nd_relayd_session_fail(data->session, err);
	nd_relayd_data_close(data);
}

static void dequeue(struct nd_relayd_sender *sender)
{
	if (sender->queued)
		cds_list_del(&sender->place);
	sender->queued = false;
}

static void enqueue(struct nd_relayd_data *data, struct nd_relayd_sender *sender)
{
	if (!sender->queued)
		cds_list_add_tail(&sender->place, &data->queue);
	sender->queued = true;
}

static void send_queued(struct nd_relayd_data *data)
{
	uint64_t limit = data->sent + BYTES_PER_TURN;
	struct nd_error err;

	while (data->state == ND_RELAYD_WRITABLE && !cds_list_empty(&data->queue) &&
	       !data->session->failure) {
		struct nd_relayd_sender *sender =
			cds_list_first_entry(&data->queue, struct nd_relayd_sender, place);

		if (data->sent >= limit) {
			nd_loop_ask_turn(data->loop, &data->turn);
			return;
		}

		ssize_t sent = sender->send(sender, data->socket);
		if (sent == -EAGAIN) {
			data->state = ND_RELAYD_FULL;
		} else if (sent < 0) {
			nd_fail(&err, (int)sent, "sending a packet");
			fail(data, &err);
		} else {
			data->sent += (size_t)sent;
			if (!sender->mid_packet)
				dequeue(sender);
			if (sent > 0)
				enqueue(data, sender);
		}
	}
}

static void take_turn(struct nd_turn *turn)
{
	send_queued(ND_CONTAINER_OF(turn, struct nd_relayd_data, turn));
}

static void drop_socket(struct nd_relayd_data *data)
{
	nd_loop_cancel_watch(data->loop, &data->watch);
	nd_loop_cancel_timer(data->loop, &data->connect_deadline);
	nd_closep(&data->socket);
}

static int begin_connecting(struct nd_relayd_data *data, struct nd_error *err)
{
	struct nd_relayd_session *session = data->session;
	int socket = nd_relayd_session_take_spare(session, data->interface);

	if (socket >= 0)
		setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	else
		socket = nd_tcp_begin_connect(&session->address.any, session->address_size,
					      data->interface, err);
	if (socket < 0)
		return socket;
	nd_relayd_keep_alive(socket);
	data->socket = socket;
	data->state = ND_RELAYD_CONNECTING;
	if (data->interface)
		nd_loop_set_timer(data->loop, &data->connect_deadline,
				  session->silence_timeout / 2);
	return nd_loop_watch(data->loop, &data->watch, socket, EPOLLIN | EPOLLOUT | EPOLLET, err);
}

static void cannot_connect(struct nd_relayd_data *data, struct nd_error *err)
{
	drop_socket(data);
	if (data->interface) {
		nd_log_warning("%s: leaving %s's share to the routing table: %s",
			       data->session->label, data->interface, err->text);
		data->interface = NULL;
		if (begin_connecting(data, err) == 0)
			return;
	}
	nd_wrap(err, "making a data connection");
	fail(data, err);
}

static void connecting_took_too_long(struct nd_timer *timer)
{
	struct nd_error err;

	nd_fail(&err, -ETIMEDOUT, "connecting");
	cannot_connect(ND_CONTAINER_OF(timer, struct nd_relayd_data, connect_deadline), &err);
}

/* lttng-relayd never writes here, so a readable socket means that it has closed. */
static void socket_ready(struct nd_watch *watch, uint32_t events)
{
	struct nd_relayd_data *data = ND_CONTAINER_OF(watch, struct nd_relayd_data, watch);
	struct nd_error err;

	if (data->state == ND_RELAYD_CONNECTING && nd_tcp_result(data->socket, &err) < 0) {
		cannot_connect(data, &err);
	} else if (events & (EPOLLIN | EPOLLERR | EPOLLHUP)) {
		nd_reject(&err, -ECONNRESET, "it closed a data connection");
		fail(data, &err);
	} else {
		nd_loop_cancel_timer(data->loop, &data->connect_deadline);
		data->state = ND_RELAYD_WRITABLE;
		send_queued(data);
	}
}

static void session_failed(struct nd_task *task)
{
	nd_relayd_data_close(ND_CONTAINER_OF(task, struct nd_relayd_data, failure));
}

void nd_relayd_data_init(struct nd_relayd_data *data, struct nd_relayd_session *session,
			 struct nd_loop *loop, const char *interface)
{
	*data = (struct nd_relayd_data){
		.session = session,
		.loop = loop,
		.interface = interface,
		.socket = -1,
		.watch.ready = socket_ready,
		.connect_deadline.expire = connecting_took_too_long,
		.turn.run = take_turn,
		.senders = CDS_LIST_HEAD_INIT(data->senders),
		.queue = CDS_LIST_HEAD_INIT(data->queue),
		.failure.run = session_failed,
	};
}

void nd_relayd_data_connect(struct nd_relayd_data *data)
{
	struct nd_error err;

	if (data->state == ND_RELAYD_UNUSED && !data->session->failure &&
	    begin_connecting(data, &err) < 0)
		cannot_connect(data, &err);
}

void nd_relayd_data_close(struct nd_relayd_data *data)
{
	struct nd_relayd_sender *sender;

	data->state = ND_RELAYD_CLOSED;
	drop_socket(data);
	nd_loop_cancel_turn(&data->turn);
	cds_list_for_each_entry(sender, &data->senders, member)
		nd_loop_ask_turn(data->loop, &sender->turn);
}

void nd_relayd_data_join(struct nd_relayd_data *data, struct nd_relayd_sender *sender)
{
	cds_list_add_tail(&sender->member, &data->senders);
}

void nd_relayd_data_leave(struct nd_relayd_sender *sender)
{
	dequeue(sender);
	cds_list_del(&sender->member);
	nd_loop_cancel_turn(&sender->turn);
}

void nd_relayd_data_offer(struct nd_relayd_data *data, struct nd_relayd_sender *sender)
{
	enqueue(data, sender);
	send_queued(data);
}

uint64_t nd_relayd_data_last_delivery(struct nd_relayd_data *data)
{
	int unacknowledged;

	if (data->state != ND_RELAYD_CONNECTING &&
	    ioctl(data->socket, SIOCOUTQ, &unacknowledged) == 0 &&
	    data->sent - (unsigned)unacknowledged != data->delivered) {
		data->delivered = data->sent - (unsigned)unacknowledged;
		data->delivered_at = nd_loop_now(data->loop);
	}
	return data->delivered_at;
}
