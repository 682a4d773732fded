/* SPDX-License-Identifier: GPL-2.0-only */
/* A TCP connection, in plain text or under TLS. No call waits: one that can do nothing returns 0,
 * and the socket then signals an edge once it can.
 *
 * Threads: one at a time. */
#pragma once

#include "common/units.h"
#include "consumerd/net/tls.h"

/* TLS records have 16 KiB, and a system call for each would cost more than their encryption. */
#define ND_TRANSPORT_BUFFER (128 * ND_KIB)

struct nd_transport_buffer {
	size_t start, end;
	uint8_t bytes[ND_TRANSPORT_BUFFER];
};

struct nd_transport {
	int socket;
	gnutls_session_t tls;		    /* NULL in plain text */
	struct nd_credentials *credentials; /* of that session */
	struct nd_credentials *verified_by; /* the latest that the peer has been checked against */
	bool kernel_encrypts, kernel_decrypts;
	uint64_t kernel_records; /* at most this many have been encrypted with one key */
	uint64_t sent_bytes;
	_Atomic uint64_t received_bytes; /* any thread may read this */
	int low_water;
	int socket_error;
	struct nd_transport_buffer in, out;
};

/* Borrows `socket`. `server_name` is as for nd_tls_new_session. */
int nd_transport_new(struct nd_transport **transport, int socket, struct nd_tls *tls,
		     const char *server_name, struct nd_error *err);
void nd_transport_free(struct nd_transport *transport); /* accepts NULL */

/* Returns 1 once it is done. */
int nd_transport_handshake(struct nd_transport *transport, struct nd_error *err);

/* Leaves one direction's TLS to the kernel, if that has it and nothing is buffered here. */
void nd_transport_offload(struct nd_transport *transport, bool receiving);

/* The kernel cannot change keys, so such a connection must be replaced in time. */
bool nd_transport_is_worn(const struct nd_transport *transport);

/* Returns 1 if a reload has brought new credentials, and fails if those refuse the peer. */
int nd_transport_verify_again(struct nd_transport *transport, struct nd_tls *tls,
			      struct nd_error *err);

/* Returns how many bytes it took. Some may wait in the buffer for a flush. */
ssize_t nd_transport_send(struct nd_transport *transport, const void *bytes, size_t size,
			  struct nd_error *err);

/* Returns 1 once the socket has them all. */
int nd_transport_flush(struct nd_transport *transport, struct nd_error *err);

/* Receives into `bytes` from `*have` on, and moves that. Returns 1 once it is `size`. Fails with
 * -EPIPE if the peer has hung up. */
int nd_transport_fill(struct nd_transport *transport, void *bytes, size_t size, size_t *have,
		      struct nd_error *err);
