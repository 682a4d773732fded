/* SPDX-License-Identifier: GPL-2.0-only */
/* TLS 1.3, with a certificate on both sides. Credentials never change, so any thread may use them.
 */
#pragma once

#include "common/error.h"
#include "config/network.h"

#include <gnutls/gnutls.h>

/* All zero is plain text. */
struct nd_tls {
	gnutls_certificate_credentials_t credentials;
	char name[ND_HOST_NAME_SIZE]; /* our certificate's first valid host name, or "" */
};

/* Deinit after a failure too. */
int nd_tls_init(struct nd_tls *tls, const struct nd_tls_settings *settings, struct nd_error *err);
void nd_tls_deinit(struct nd_tls *tls);

/* A client's if `server_name` is given, which must outlive it; otherwise a server's. */
int nd_tls_new_session(const struct nd_tls *tls, const char *server_name, gnutls_session_t *session,
		       struct nd_error *err);

/* Puts GnuTLS's `code` into words, with what was wrong with a certificate. */
int nd_tls_fail(gnutls_session_t session, int code, struct nd_error *err);

/* After the handshake. A wildcard matches nothing here. */
bool nd_tls_peer_is(gnutls_session_t session, const char *name);
