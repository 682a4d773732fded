/* SPDX-License-Identifier: GPL-2.0-only */
/* TLS 1.3, with a certificate on both sides.
 *
 * Threads: any. A session is for one at a time. */
#pragma once

#include "consumerd/net/credentials.h"

#include <pthread.h>

/* The credentials for new connections. All zero is plain text. */
struct nd_tls {
	pthread_mutex_t lock; /* a leaf */
	struct nd_credentials *current;
	_Atomic time_t expires; /* the certificate, or before it the authority; 0 in plain text */
};

/* Credentials that peers will refuse are only logged: a sender can spool until it has better ones.
 * Deinit after a failure too. */
int nd_tls_init(struct nd_tls *tls, const struct nd_tls_settings *settings, struct nd_error *err);
void nd_tls_deinit(struct nd_tls *tls);

/* Gives a reference, or NULL. */
struct nd_credentials *nd_tls_credentials(struct nd_tls *tls);

/* Takes the caller's reference. */
void nd_tls_replace(struct nd_tls *tls, struct nd_credentials *credentials);

/* A client's if `server_name` is given; otherwise a server's. Both that and `credentials` must
 * outlive it. */
int nd_tls_new_session(const struct nd_credentials *credentials, const char *server_name,
		       gnutls_session_t *session, struct nd_error *err);

/* Puts GnuTLS's `code` into words, with what was wrong with a certificate. */
int nd_tls_fail(gnutls_session_t session, int code, struct nd_error *err);

/* The rest are for after the handshake. */

bool nd_tls_peer_is(gnutls_session_t session, const char *name);
time_t nd_tls_peer_expiry(gnutls_session_t session);

/* Fails if these credentials revoke the peer, or no longer trust its authority. */
int nd_tls_verify_again(gnutls_session_t session, const struct nd_credentials *credentials,
			struct nd_error *err);

/* Has the kernel encrypt or decrypt one direction from the next record on, if it can. GnuTLS would
 * do that only if a file in /etc said so, and only with a system call for each record. */
bool nd_tls_hand_to_kernel(gnutls_session_t session, int socket, bool receiving);
