/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/transport.h"
#include "common/cleanup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
	TLS_RECORD = 16384,
	TLS_OVERHEAD = 512, /* at most, with a change of keys */
	WORTH_A_CALL = 16384,
	PLAIN_READ_AHEAD = 4096,
	RECORDS_PER_KEY = 1 << 24, /* within RFC 8446's limit for AES-GCM */
	MIN_LOW_WATER = 64 * 1024,
};

static size_t held(const struct nd_transport_buffer *buffer)
{
	return buffer->end - buffer->start;
}

static size_t room(const struct nd_transport_buffer *buffer)
{
	return ND_TRANSPORT_BUFFER - buffer->end;
}

static size_t put(struct nd_transport_buffer *buffer, const void *bytes, size_t size)
{
	size = MIN(size, room(buffer));
	memcpy(buffer->bytes + buffer->end, bytes, size);
	buffer->end += size;
	return size;
}

static void discard(struct nd_transport_buffer *buffer, size_t size)
{
	buffer->start += size;
	if (held(buffer) == 0)
		buffer->start = buffer->end = 0;
}

static bool we_decrypt(const struct nd_transport *transport)
{
	return transport->tls && !transport->kernel_decrypts;
}

/* As recv. With nothing buffered, a large read goes straight to its place. */
static ssize_t read_socket(void *argument, void *bytes, size_t size)
{
	struct nd_transport *transport = argument;
	struct nd_transport_buffer *in = &transport->in;

	if (held(in) > 0) {
		size = MIN(size, held(in));
		memcpy(bytes, in->bytes + in->start, size);
		discard(in, size);
		return (ssize_t)size;
	}

	struct iovec parts[] = {
		{bytes, size},
		{in->bytes, we_decrypt(transport) ? ND_TRANSPORT_BUFFER : PLAIN_READ_AHEAD}};
	ssize_t got =
		recvmsg(transport->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
	if (got <= 0) {
		transport->socket_error = got == 0 ? EPIPE : errno;
		return got;
	}
	transport->received_bytes += (uint64_t)got;
	in->end = (size_t)got - MIN((size_t)got, size);
	return got - (ssize_t)in->end;
}

/* Sends the buffer, then `bytes`. Returns how many of the latter went. */
static ssize_t write_socket(struct nd_transport *transport, const void *bytes, size_t size,
			    struct nd_error *err)
{
	struct nd_transport_buffer *out = &transport->out;
	struct iovec parts[] = {{out->bytes + out->start, held(out)}, {(void *)bytes, size}};
	ssize_t sent = sendmsg(transport->socket,
			       &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);

	if (sent < 0)
		return errno == EAGAIN ? 0 : nd_fail(err, -errno, "sending");
	transport->sent_bytes += (uint64_t)sent;
	transport->kernel_records += transport->kernel_encrypts ? (size_t)sent / TLS_RECORD + 1 : 0;

	size_t buffered = MIN((size_t)sent, held(out));
	discard(out, buffered);
	return sent - (ssize_t)buffered;
}

/* GnuTLS requires this beside a pull function. Ours never waits. */
static int may_pull(void *transport, unsigned milliseconds)
{
	return 1;
}

static ssize_t push(void *argument, const void *bytes, size_t size)
{
	struct nd_transport *transport = argument;

	errno = EAGAIN;
	return (ssize_t)put(&transport->out, bytes, size) ?: -1;
}

int nd_transport_new(struct nd_transport **result, int socket, struct nd_tls *tls,
		     const char *server_name, struct nd_error *err)
{
	struct nd_transport *transport = calloc(1, sizeof(*transport));

	if (!transport)
		return nd_fail(err, -ENOMEM, "making a connection");
	transport->socket = socket;
	transport->low_water = 1;
	transport->credentials = nd_tls_credentials(tls);
	if (transport->credentials &&
	    nd_tls_new_session(transport->credentials, server_name, &transport->tls, err) < 0) {
		nd_transport_free(transport);
		return err->code;
	}
	if (transport->tls) {
		gnutls_transport_set_ptr(transport->tls, transport);
		gnutls_transport_set_pull_function(transport->tls, read_socket);
		gnutls_transport_set_pull_timeout_function(transport->tls, may_pull);
		gnutls_transport_set_push_function(transport->tls, push);
	}
	*result = transport;
	return 0;
}

void nd_transport_free(struct nd_transport *transport)
{
	if (!transport)
		return;
	if (transport->tls)
		gnutls_deinit(transport->tls);
	nd_credentials_unrefp(&transport->credentials);
	nd_credentials_unrefp(&transport->verified_by);
	free(transport);
}

void nd_transport_offload(struct nd_transport *transport, bool receiving)
{
	if (!transport->tls || held(receiving ? &transport->in : &transport->out) > 0 ||
	    (receiving && gnutls_record_check_pending(transport->tls) > 0))
		return;
	*(receiving ? &transport->kernel_decrypts : &transport->kernel_encrypts) =
		nd_tls_hand_to_kernel(transport->tls, transport->socket, receiving);
}

bool nd_transport_is_worn(const struct nd_transport *transport)
{
	return transport->kernel_records >= RECORDS_PER_KEY;
}

int nd_transport_verify_again(struct nd_transport *transport, struct nd_tls *tls,
			      struct nd_error *err)
{
	ND_CLEANUP(nd_credentials_unrefp) struct nd_credentials *current = nd_tls_credentials(tls);

	if (!current || current == (transport->verified_by ?: transport->credentials))
		return 0;
	nd_credentials_unrefp(&transport->verified_by);
	transport->verified_by = ND_TAKE(current);
	return nd_tls_verify_again(transport->tls, transport->verified_by, err) ?: 1;
}

int nd_transport_flush(struct nd_transport *transport, struct nd_error *err)
{
	if (held(&transport->out) > 0 && write_socket(transport, NULL, 0, err) < 0)
		return err->code;
	return held(&transport->out) == 0;
}

static int fail_to_read(const struct nd_transport *transport, struct nd_error *err)
{
	/* The kernel gives EIO for an alert or a change of keys. The sender then connects again. */
	if (transport->socket_error == EPIPE || transport->socket_error == ECONNRESET ||
	    (transport->socket_error == EIO && transport->kernel_decrypts))
		return nd_reject(err, -EPIPE, "it hung up");
	return nd_fail(err, -transport->socket_error, "receiving");
}

static int fail_in_tls(struct nd_transport *transport, int code, struct nd_error *err)
{
	if (code == GNUTLS_E_PULL_ERROR || code == GNUTLS_E_PREMATURE_TERMINATION)
		return fail_to_read(transport, err);
	gnutls_alert_send_appropriate(transport->tls, code);
	nd_transport_flush(transport, err);
	return nd_tls_fail(transport->tls, code, err);
}

/* GnuTLS also says "again" after a message of its own, with the next one already there. */
static bool must_wait(struct nd_transport *transport)
{
	return transport->socket_error == EAGAIN || room(&transport->out) == 0;
}

int nd_transport_handshake(struct nd_transport *transport, struct nd_error *err)
{
	while (transport->tls) {
		transport->socket_error = 0;

		int r = gnutls_handshake(transport->tls);
		if (r < 0 && r != GNUTLS_E_AGAIN)
			return fail_in_tls(transport, r, err);
		if (nd_transport_flush(transport, err) < 0)
			return err->code;
		if (r == 0 || must_wait(transport))
			return r == 0;
	}
	return 1;
}

ssize_t nd_transport_send(struct nd_transport *transport, const void *bytes, size_t size,
			  struct nd_error *err)
{
	if (!transport->tls || transport->kernel_encrypts)
		return size < WORTH_A_CALL && size <= room(&transport->out)
			       ? (ssize_t)put(&transport->out, bytes, size)
			       : write_socket(transport, bytes, size, err);

	/* With room for a whole record, GnuTLS never has to be called again with the same bytes. */
	if (room(&transport->out) < TLS_RECORD + TLS_OVERHEAD) {
		int r = nd_transport_flush(transport, err);

		if (r <= 0)
			return r;
	}
	ssize_t sent = gnutls_record_send(transport->tls, bytes, MIN(size, TLS_RECORD));
	return sent < 0 ? fail_in_tls(transport, (int)sent, err) : sent;
}

static ssize_t receive(struct nd_transport *transport, void *bytes, size_t size,
		       struct nd_error *err)
{
	ssize_t got;

	if (!we_decrypt(transport)) {
		got = read_socket(transport, bytes, size);
		if (got > 0 || transport->socket_error == EAGAIN)
			return MAX(got, 0);
		return fail_to_read(transport, err);
	}
	do {
		transport->socket_error = 0;
		got = gnutls_record_recv(transport->tls, bytes, size);
	} while (got == GNUTLS_E_AGAIN && !must_wait(transport));
	if (got == 0)
		return nd_reject(err, -EPIPE, "it hung up");
	if (got == GNUTLS_E_AGAIN)
		return 0;
	return got < 0 ? fail_in_tls(transport, (int)got, err) : got;
}

/* Otherwise each segment of a packet would wake us. GnuTLS may already hold most of one record. */
static void await_bytes(struct nd_transport *transport, size_t missing)
{
	const size_t slack = transport->tls ? TLS_RECORD + TLS_OVERHEAD : 0;
	const int low_water = missing < MIN_LOW_WATER || transport->kernel_decrypts
				      ? 1
				      : (int)MIN(missing - slack, ND_MIB);

	if (low_water != transport->low_water)
		setsockopt(transport->socket, SOL_SOCKET, SO_RCVLOWAT, &low_water,
			   sizeof(low_water));
	transport->low_water = low_water;
}

int nd_transport_fill(struct nd_transport *transport, void *bytes, size_t size, size_t *have,
		      struct nd_error *err)
{
	while (*have < size) {
		ssize_t got = receive(transport, (uint8_t *)bytes + *have, size - *have, err);

		if (got == 0)
			await_bytes(transport, size - *have);
		if (got <= 0)
			return (int)got;
		*have += (size_t)got;
	}
	return 1;
}
