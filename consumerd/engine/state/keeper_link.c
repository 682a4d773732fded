/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/state/keeper_link.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

/* A message is one small sendmsg, which a Unix socket takes whole or not at all. */
int nd_keeper_send(int socket, struct nd_keeper_head head, const void *bytes,
		   const struct nd_passed_fds *passed)
{
	struct nd_keeper_message message;

	assert(head.size <= sizeof(message.bytes));
	message.head = head;
	if (head.size > 0)
		memcpy(message.bytes, bytes, head.size);

	ssize_t sent = nd_socket_send_some(socket, &message, sizeof(head) + head.size, passed, 0);
	return sent < 0 ? (int)sent : 0;
}

int nd_keeper_tell(int socket, enum nd_keeper_kind kind, uint64_t key)
{
	return nd_keeper_send(socket, (struct nd_keeper_head){.kind = kind, .key = key}, NULL,
			      NULL);
}

int nd_keeper_receive(int socket, struct nd_keeper_message *message, struct nd_error *err)
{
	struct nd_keeper_head *head = &message->head;
	ssize_t got = nd_socket_receive_some(socket, head, sizeof(*head), &message->passed, 0);

	if (got == 0 || got == -ECONNRESET)
		return nd_reject(err, -EPIPE, "the peer closed the connection");
	if (got < 0)
		return nd_fail(err, (int)got, "receiving");
	if (got != sizeof(*head) || head->size > sizeof(message->bytes))
		return nd_reject(err, -EBADMSG, "a message is malformed");
	return nd_socket_receive(socket, message->bytes, head->size, err);
}
