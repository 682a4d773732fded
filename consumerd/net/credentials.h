/* SPDX-License-Identifier: GPL-2.0-only */
/* What the `tls` key's files held when they were read. It never changes, so any thread may use it.
 */
#pragma once

#include "common/error.h"
#include "config/network.h"

#include <gnutls/x509.h>
#include <stdatomic.h>

enum {
	ND_EXPIRY_WARNING_DAYS = 30
};

struct nd_credentials {
	atomic_uint references;
	gnutls_certificate_credentials_t gnutls;
	gnutls_x509_crt_t certificate; /* ours */
	char name[ND_HOST_NAME_SIZE];  /* its first valid host name, or "" */
	time_t expires, authority_expires;
	bool is_revoked;
};

/* Gives NULL for plain text. */
int nd_credentials_load(struct nd_credentials **credentials, const struct nd_tls_settings *settings,
			struct nd_error *err);

/* Fails if every peer would refuse them now, and warns of what is about to go wrong. Accepts NULL.
 */
int nd_credentials_check(const struct nd_credentials *credentials,
			 const struct nd_tls_settings *settings, struct nd_error *err);

/* Both of those. It may give credentials after a failure too. */
int nd_credentials_load_valid(struct nd_credentials **credentials,
			      const struct nd_tls_settings *settings, struct nd_error *err);

/* Accepts a pointer to NULL. */
void nd_credentials_unrefp(struct nd_credentials **credentials);

/* A wildcard matches nothing here. */
bool nd_certificate_is_for(gnutls_x509_crt_t certificate, const char *name);

/* NULL if `der` is, or holds no certificate. */
gnutls_x509_crt_t nd_certificate_parse(const gnutls_datum_t *der);
