/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/sender/dial.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/socket.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>

#define CONNECT_TIMEOUT (3 * ND_SECOND)
#define GREETING_TIMEOUT (10 * ND_SECOND)

enum {
	TLS_ALERT = 21
};

void nd_disconnect(struct nd_transport *transport)
{
	if (transport)
		close(transport->socket);
	nd_transport_free(transport);
}

bool nd_is_refusal(const struct nd_error *failure)
{
	return failure->code == -ECONNABORTED || failure->code == -EPROTO ||
	       failure->code == -EKEYREJECTED;
}

int nd_read_reply(struct nd_transport *transport, struct nd_reply_reader *reader,
		  struct nd_error *err)
{
	const struct nd_relay_reply *reply = &reader->reply;
	int r = nd_transport_fill(transport, &reader->reply, sizeof(*reply), &reader->have, err);

	if (reader->have > 0 && !transport->tls && (uint8_t)reply->kind == TLS_ALERT)
		return nd_reject(err, -EPROTO, "it expects TLS");
	if (r <= 0)
		return r;
	if (reply->kind < ND_REPLY_WELCOME || reply->kind > ND_REPLY_REFUSAL ||
	    reply->text_size > sizeof(reader->text))
		return nd_reject(err, -EPROTO, "it does not answer as a collector does");

	r = nd_transport_fill(transport, reader->text, reply->text_size, &reader->have_text, err);
	if (r <= 0)
		return r;
	reader->have = reader->have_text = 0;
	if (reply->kind == ND_REPLY_REFUSAL)
		return nd_reject(err, reply->value == ND_REFUSAL_WAIT ? -EDQUOT : -ECONNABORTED,
				 "it refuses: %.*s", (int)reply->text_size, reader->text);
	return 1;
}

static int await(const struct nd_dial *dial, int socket, short events, uint64_t deadline,
		 struct nd_error *err)
{
	struct pollfd watched[] = {{.fd = socket, .events = events},
				   {.fd = dial->cancel, .events = POLLIN}};
	struct timespec left = nd_time_until(deadline);

	if (TEMP_FAILURE_RETRY(ppoll(watched, ND_ARRAY_SIZE(watched), &left, NULL)) == 0)
		return nd_reject(err, events & POLLIN ? -ETIME : -EHOSTUNREACH,
				 "it does not answer");
	return watched[1].revents ? nd_fail(err, -ECANCELED, "connecting") : 0;
}

static int await_peer(const struct nd_dial *dial, struct nd_transport *transport, uint64_t deadline,
		      struct nd_error *err)
{
	int flushed = nd_transport_flush(transport, err);

	/* A refusal may be there to read even if sending fails. */
	return await(dial, transport->socket, POLLIN | (flushed ? 0 : POLLOUT), deadline, err);
}

static int greet(struct nd_dial *dial, struct nd_transport *transport, struct nd_error *err)
{
	uint64_t deadline = nd_now() + GREETING_TIMEOUT;
	struct nd_reply_reader reader = {0};
	int r;

	while ((r = nd_transport_handshake(transport, err)) == 0)
		if (await_peer(dial, transport, deadline, err) < 0)
			return err->code;
	if (r < 0 || nd_transport_send(transport, &dial->hello, sizeof(dial->hello), err) < 0)
		return err->code;
	while ((r = nd_read_reply(transport, &reader, err)) == 0)
		if (await_peer(dial, transport, deadline, err) < 0)
			return err->code;
	if (r < 0)
		return r;
	if (reader.reply.kind != ND_REPLY_WELCOME || reader.reply.value < 1 ||
	    reader.reply.value > ND_RELAY_VERSION)
		return nd_reject(err, -EPROTO, "it speaks no version up to %d", ND_RELAY_VERSION);
	dial->version = (unsigned)reader.reply.value;
	dial->lacks_room = reader.reply.text_size > 0;
	nd_transport_offload(transport, false);
	return 0;
}

static int try_address(struct nd_dial *dial, const struct addrinfo *address, int interface,
		       struct nd_error *err)
{
	const char *name = interface < 0 ? NULL : dial->plan->interfaces[interface].name;
	ND_CLEANUP(nd_closep)
	int socket = nd_tcp_begin_connect(address->ai_addr, address->ai_addrlen, name, err);
	struct nd_transport *transport = NULL;

	if (socket < 0 || await(dial, socket, POLLOUT, nd_now() + CONNECT_TIMEOUT, err) < 0 ||
	    nd_tcp_result(socket, err) < 0 ||
	    nd_transport_new(&transport, socket, dial->tls, dial->to->host, err) < 0 ||
	    greet(dial, transport, err) < 0) {
		nd_transport_free(transport);
		return name ? nd_wrap(err, "through %s", name) : err->code;
	}
	nd_take_fd(&socket);
	dial->transport = transport;
	dial->interface = interface;
	return 0;
}

/* Of several failures, the first is reported, unless a later try got as far as an answer. */
static void try_interface(struct nd_dial *dial, const struct addrinfo *addresses, int interface)
{
	struct nd_error err;

	for (const struct addrinfo *each = addresses; each && !dial->transport;
	     each = each->ai_next)
		if (try_address(dial, each, interface, &err) < 0 &&
		    (!dial->error.code || dial->error.code == -ECONNREFUSED))
			dial->error = err;
}

void nd_dial(struct nd_dial *dial)
{
	const struct nd_peer_name *to = dial->to;
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	int count =
		dial->only_own || dial->own_interface < 0 ? 0 : (int)dial->plan->interface_count;
	struct addrinfo *addresses;

	dial->transport = NULL;
	dial->error.code = 0;
	int r = getaddrinfo(to->host, to->port, &hints, &addresses);
	if (r != 0) {
		nd_reject(&dial->error, -EHOSTUNREACH, "looking up its name: %s", gai_strerror(r));
		return;
	}
	try_interface(dial, addresses, dial->own_interface);
	for (int i = 1; i < count; i++)
		try_interface(dial, addresses, (dial->own_interface + i) % count);
	freeaddrinfo(addresses);
}
