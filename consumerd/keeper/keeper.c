/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/keeper/keeper.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <string.h>

enum {
	WATCH_ENGINE = 2 * ND_CONVERSATIONS,
	WATCH_LIFELINE,
	WATCH_ALSO,
	WATCH_COUNT = WATCH_ALSO + 2,
	EXIT_TIMEOUT_MS = 1000,
};

void nd_keeper_init(struct nd_keeper *keeper, int commands, int metadata)
{
	*keeper = (struct nd_keeper){.engine = -1, .lifeline = -1, .error_socket = -1};
	nd_relay_init(&keeper->relays[ND_COMMANDS], commands);
	nd_relay_init(&keeper->relays[ND_METADATA_REQUESTS], metadata);
}

static void detach(struct nd_keeper *keeper)
{
	nd_closep(&keeper->engine);
	nd_closep(&keeper->lifeline);
	keeper->notice_size = 0; /* the next engine carries out that command again */
	for (size_t i = 0; i < ND_CONVERSATIONS; i++)
		nd_relay_disconnect(&keeper->relays[i]);
}

void nd_keeper_deinit(struct nd_keeper *keeper)
{
	detach(keeper);
	for (size_t i = 0; i < ND_CONVERSATIONS; i++)
		nd_relay_deinit(&keeper->relays[i]);
	nd_fd_store_deinit(&keeper->store);
}

static int begin(struct nd_keeper *keeper, struct nd_error *err)
{
	struct nd_keeper_begin begin = {.answered = keeper->answered, .left_at = keeper->left_at};
	const int daemon = keeper->relays[ND_METADATA_REQUESTS].daemon;
	ND_CLEANUP(nd_passed_fds_close) struct nd_passed_fds sockets = {0};

	for (size_t i = 0; i < ND_CONVERSATIONS && daemon >= 0; i++) {
		begin.is_unfinished[i] = nd_relay_is_unfinished(&keeper->relays[i]);
		sockets.fds[i] = nd_relay_connect(&keeper->relays[i], err);
		if (sockets.fds[sockets.count++] < 0)
			return err->code;
	}

	struct nd_passed_fds all = sockets;
	if (daemon >= 0)
		all.fds[all.count++] = daemon;

	int r = nd_fd_store_send(&keeper->store, keeper->engine)
			?: nd_keeper_send(keeper->engine,
					  (struct nd_keeper_head){.kind = ND_KEEPER_BEGIN,
								  .size = sizeof(begin)},
					  &begin, &all);
	return r < 0 ? nd_fail(err, r, "giving the engine what was kept") : 0;
}

int nd_keeper_attach(struct nd_keeper *keeper, int engine, struct nd_error *err)
{
	keeper->engine = engine;
	if (begin(keeper, err) == 0)
		return 0;
	detach(keeper);
	return err->code;
}

static void keep(struct nd_keeper *keeper, struct nd_keeper_message *message)
{
	if (message->passed.truncated ||
	    nd_fd_store_put(&keeper->store, message->head.key, &message->passed) < 0)
		nd_log_error(
			"out of descriptors or memory: some channels will not survive a restart");
}

static void reply(struct nd_keeper *keeper, const struct nd_keeper_message *message)
{
	struct nd_error ignored; /* it shows as the daemon's hanging up */

	nd_relay_reply(&keeper->relays[message->head.key % ND_CONVERSATIONS], message->bytes,
		       message->head.size);
	if (message->head.key != ND_COMMANDS)
		return;
	keeper->answered++;
	if (keeper->notice_size > 0)
		nd_socket_send(keeper->error_socket, keeper->notice, keeper->notice_size, &ignored);
	keeper->notice_size = 0;
}

static enum nd_keeper_event take_message(struct nd_keeper *keeper)
{
	struct nd_keeper_message message;
	struct nd_error ignored; /* an engine that cannot be heard is gone */
	enum nd_keeper_event event = ND_KEEPER_WOKEN;
	struct nd_passed_fds forgotten;

	switch (nd_keeper_receive(keeper->engine, &message, &ignored) < 0 ? 0 : message.head.kind) {
	case ND_KEEPER_LIFELINE:
		if (keeper->lifeline < 0 && message.passed.count > 0)
			keeper->lifeline = nd_take_fd(&message.passed.fds[0]);
		break;
	case ND_KEEPER_KEEP:
		keep(keeper, &message);
		break;
	case ND_KEEPER_FORGET:
		forgotten = nd_fd_store_take(&keeper->store, message.head.key);
		nd_passed_fds_close(&forgotten);
		break;
	case ND_KEEPER_REQUEST:
		nd_relay_request(&keeper->relays[ND_METADATA_REQUESTS], message.bytes,
				 message.head.size);
		break;
	case ND_KEEPER_NOTICE:
		keeper->notice_size = MIN(message.head.size, sizeof(keeper->notice));
		memcpy(keeper->notice, message.bytes, keeper->notice_size);
		break;
	case ND_KEEPER_REPLY:
		reply(keeper, &message);
		break;
	case ND_KEEPER_LET_GO:
		event = message.head.key ? ND_ENGINE_HANDED_OVER : ND_ENGINE_LET_GO;
		break;
	case ND_KEEPER_FINISHED:
		event = ND_ENGINE_FINISHED;
		break;
	default:
		event = ND_ENGINE_DIED;
	}
	nd_passed_fds_close(&message.passed);
	return event;
}

enum nd_keeper_event nd_keeper_wait(struct nd_keeper *keeper, struct pollfd also[2],
				    uint64_t deadline)
{
	const bool had_daemon = !nd_keeper_lost_daemon(keeper);
	enum nd_keeper_event event = ND_KEEPER_WOKEN;
	struct pollfd watched[WATCH_COUNT];

	do {
		const struct timespec left = nd_time_until(deadline);

		for (size_t i = 0; i < ND_CONVERSATIONS; i++)
			nd_relay_watch(&keeper->relays[i], &watched[2 * i]);
		watched[WATCH_ENGINE] = (struct pollfd){.fd = keeper->engine, .events = POLLIN};
		watched[WATCH_LIFELINE] = (struct pollfd){.fd = keeper->lifeline};
		watched[WATCH_ALSO] = (struct pollfd){.fd = also[0].fd, .events = also[0].events};
		watched[WATCH_ALSO + 1] =
			(struct pollfd){.fd = also[1].fd, .events = also[1].events};
		ppoll(watched, WATCH_COUNT, deadline == ND_NEVER ? NULL : &left, NULL);
		also[0] = watched[WATCH_ALSO];
		also[1] = watched[WATCH_ALSO + 1];
		for (size_t i = 0; i < ND_CONVERSATIONS; i++)
			nd_relay_move(&keeper->relays[i], &watched[2 * i]);

		/* An engine's last messages count, so its lifeline is believed only after them. */
		if (watched[WATCH_ENGINE].revents)
			event = take_message(keeper);
		else if (watched[WATCH_LIFELINE].revents && poll(&watched[WATCH_ENGINE], 1, 0) == 0)
			event = ND_ENGINE_DIED;
	} while (event == ND_KEEPER_WOKEN && !also[0].revents && !also[1].revents &&
		 nd_now() < deadline && had_daemon != nd_keeper_lost_daemon(keeper));

	if (event != ND_KEEPER_WOKEN) {
		keeper->left_at = nd_now();
		/* Its other threads can touch slots until it exits. A holder's engine has joined
		 * them. */
		if ((event == ND_ENGINE_LET_GO || event == ND_ENGINE_HANDED_OVER) &&
		    keeper->lifeline >= 0 && keeper->relays[ND_COMMANDS].daemon >= 0)
			poll(&watched[WATCH_LIFELINE], 1, EXIT_TIMEOUT_MS);
		detach(keeper);
	}
	return event;
}
