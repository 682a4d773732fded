/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/relayd/control.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/sinks/relayd/gather.h"
#include "consumerd/sinks/relayd/session.h"

#include <netinet/tcp.h>
#include <string.h>

enum {
	CHECKS_PER_TIMEOUT = 10
};

static struct nd_relayd_request *first_of(struct cds_list_head *list)
{
	return ND_FIRST(list, struct nd_relayd_request, link);
}

static void complete(struct nd_relayd_request *request, bool succeeded)
{
	request->succeeded = succeeded;
	nd_loop_post(request->home, &request->done);
}

static void fail(struct nd_relayd_control *control, const struct nd_error *err)
{
	nd_relayd_session_fail(control->session, err);
	nd_relayd_control_close(control);
}

static void check_silence(struct nd_timer *timer)
{
	struct nd_relayd_control *control =
		ND_CONTAINER_OF(timer, struct nd_relayd_control, watchdog);

	if (control->silent_since == ND_NEVER)
		return;
	nd_relayd_session_note_silence(control->session, control->silent_since);
	nd_loop_set_timer(control->loop, timer,
			  control->session->silence_timeout / CHECKS_PER_TIMEOUT);
}

static void note_progress(struct nd_relayd_control *control)
{
	bool idle = cds_list_empty(&control->unsent) && cds_list_empty(&control->unanswered);

	control->silent_since = idle ? ND_NEVER : nd_loop_now(control->loop);
}

static void note_sent(struct nd_relayd_control *control, size_t size)
{
	struct nd_relayd_request *request;

	control->sent += size;
	while ((request = first_of(&control->unsent)) &&
	       control->sent >= request->message.size + request->message.text_size) {
		control->sent -= request->message.size + request->message.text_size;
		cds_list_del(&request->link);
		cds_list_add_tail(&request->link, &control->unanswered);
	}
}

static int send_requests(struct nd_relayd_control *control, struct nd_error *err)
{
	while (!cds_list_empty(&control->unsent)) {
		struct nd_relayd_gather gather = {.skip = control->sent};
		struct nd_relayd_request *request;

		cds_list_for_each_entry(request, &control->unsent, link) {
			const struct nd_relayd_message *message = &request->message;

			nd_relayd_gather_add(&gather, message->bytes, message->text_at);
			nd_relayd_gather_add(&gather, message->text, message->text_size);
			nd_relayd_gather_add(&gather, message->bytes + message->text_at,
					     message->size - message->text_at);
			if (nd_relayd_gather_is_full(&gather))
				break;
		}

		ssize_t sent = nd_relayd_gather_send(&gather, control->socket);
		if (sent < 0)
			return sent == -EAGAIN ? 0 : nd_fail(err, (int)sent, "sending a command");
		note_sent(control, (size_t)sent);
	}
	return 0;
}

/* A request's first commands can be answered while its last is still unsent. */
static ssize_t take_reply(struct nd_relayd_control *control, const uint8_t *bytes, size_t size,
			  struct nd_error *err)
{
	struct nd_relayd_request *whole = first_of(&control->unanswered);
	struct nd_relayd_request *request = whole ?: first_of(&control->unsent);

	if (!whole && (!request || request->answer.count + 1 == request->message.asked_count))
		return nd_reject(err, -EBADMSG, "it answers a command that was not sent");

	ssize_t taken = nd_relayd_take_reply(&request->message, bytes, size, &request->answer, err);
	if (request->answer.count == request->message.asked_count) {
		cds_list_del(&request->link);
		complete(request, true);
	}
	return taken;
}

static int take_replies(struct nd_relayd_control *control, struct nd_error *err)
{
	size_t used = 0;

	while (used < control->received_size) {
		ssize_t taken = take_reply(control, control->received + used,
					   control->received_size - used, err);

		if (taken < 0)
			return (int)taken;
		if (taken == 0)
			break;
		used += (size_t)taken;
		note_progress(control);
	}
	control->received_size -= used;
	memmove(control->received, control->received + used, control->received_size);
	return 0;
}

static int receive_replies(struct nd_relayd_control *control, struct nd_error *err)
{
	for (;;) {
		ssize_t size =
			recv(control->socket, control->received + control->received_size,
			     sizeof(control->received) - control->received_size, MSG_DONTWAIT);

		if (size == 0)
			return nd_reject(err, -ECONNRESET, "it closed the connection");
		if (size < 0 && errno != EAGAIN)
			return nd_fail(err, -errno, "receiving a reply");
		if (size < 0)
			break;
		control->received_size += (size_t)size;
		if (take_replies(control, err) < 0)
			return err->code;
	}
	/* lttng-relayd holds each small reply back until the one before is acknowledged. */
	if (control->silent_since != ND_NEVER)
		setsockopt(control->socket, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
	return 0;
}

static void socket_ready(struct nd_watch *watch, uint32_t events)
{
	struct nd_relayd_control *control = ND_CONTAINER_OF(watch, struct nd_relayd_control, watch);
	struct nd_error err;

	if (receive_replies(control, &err) < 0 || send_requests(control, &err) < 0)
		fail(control, &err);
}

static void flush(struct nd_turn *turn)
{
	struct nd_relayd_control *control = ND_CONTAINER_OF(turn, struct nd_relayd_control, flush);
	struct nd_error err;

	if (send_requests(control, &err) < 0)
		fail(control, &err);
}

void nd_relayd_control_init(struct nd_relayd_control *control, struct nd_relayd_session *session,
			    struct nd_loop *loop, int socket)
{
	*control = (struct nd_relayd_control){
		.session = session,
		.loop = loop,
		.socket = socket,
		.watch.ready = socket_ready,
		.flush.run = flush,
		.unsent = CDS_LIST_HEAD_INIT(control->unsent),
		.unanswered = CDS_LIST_HEAD_INIT(control->unanswered),
		.watchdog.expire = check_silence,
		.silent_since = ND_NEVER,
	};
	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	nd_relayd_keep_alive(socket);
}

void nd_relayd_control_start(struct nd_relayd_control *control)
{
	struct nd_error err;

	if (nd_loop_watch(control->loop, &control->watch, control->socket,
			  EPOLLIN | EPOLLOUT | EPOLLET, &err) < 0)
		fail(control, &err);
}

void nd_relayd_control_send(struct nd_relayd_control *control, struct nd_relayd_request *request)
{
	if (control->socket < 0 || request->message.size == 0) {
		complete(request, control->socket >= 0);
		return;
	}
	request->answer.count = 0;
	cds_list_add_tail(&request->link, &control->unsent);
	nd_loop_ask_turn(control->loop, &control->flush);
	if (control->silent_since == ND_NEVER)
		note_progress(control);
	if (!control->watchdog.set)
		check_silence(&control->watchdog);
}

static void fail_requests(struct cds_list_head *list)
{
	struct nd_relayd_request *request;

	while ((request = first_of(list))) {
		cds_list_del(&request->link);
		complete(request, false);
	}
}

void nd_relayd_control_close(struct nd_relayd_control *control)
{
	nd_loop_cancel_watch(control->loop, &control->watch);
	nd_loop_cancel_timer(control->loop, &control->watchdog);
	nd_loop_cancel_turn(&control->flush);
	nd_closep(&control->socket);
	fail_requests(&control->unanswered);
	fail_requests(&control->unsent);
}
