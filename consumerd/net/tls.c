/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/tls.h"

#include <errno.h>
#include <gnutls/x509.h>
#include <unistd.h>

/* AES-128 comes first, as it is the cheapest on a server's CPU. */
#define PRIORITIES \
	"NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM:+AES-256-GCM:+CHACHA20-POLY1305"

static gnutls_x509_crt_t parse_certificate(const gnutls_datum_t *der)
{
	gnutls_x509_crt_t certificate;

	if (!der || gnutls_x509_crt_init(&certificate) < 0)
		return NULL;
	if (gnutls_x509_crt_import(certificate, der, GNUTLS_X509_FMT_DER) == 0)
		return certificate;
	gnutls_x509_crt_deinit(certificate);
	return NULL;
}

/* GnuTLS ignores the common name of a certificate that is only for clients. */
static bool is_for(gnutls_x509_crt_t certificate, const char *name)
{
	return nd_is_host_name(name) &&
	       gnutls_x509_crt_check_hostname2(certificate, name,
					       GNUTLS_VERIFY_DO_NOT_ALLOW_WILDCARDS);
}

static bool find_first_name(gnutls_x509_crt_t certificate, char name[ND_HOST_NAME_SIZE])
{
	int kind = 0;

	for (unsigned i = 0; kind >= 0 || kind == GNUTLS_E_SHORT_MEMORY_BUFFER; i++) {
		kind = gnutls_x509_crt_get_subject_alt_name(certificate, i, name,
							    &(size_t){ND_HOST_NAME_SIZE}, NULL);
		if (kind == GNUTLS_SAN_DNSNAME && is_for(certificate, name))
			return true;
	}
	return gnutls_x509_crt_get_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0, name,
					     &(size_t){ND_HOST_NAME_SIZE}) == 0 &&
	       is_for(certificate, name);
}

static void learn_own_name(struct nd_tls *tls)
{
	gnutls_datum_t der;
	gnutls_x509_crt_t certificate = parse_certificate(
		gnutls_certificate_get_crt_raw(tls->credentials, 0, 0, &der) == 0 ? &der : NULL);

	if (!certificate || !find_first_name(certificate, tls->name))
		*tls->name = '\0';
	gnutls_x509_crt_deinit(certificate);
}

int nd_tls_init(struct nd_tls *tls, const struct nd_tls_settings *settings, struct nd_error *err)
{
	const char *const files[] = {settings->ca, settings->cert, settings->key};

	*tls = (struct nd_tls){0};
	if (settings->mode != ND_TLS_ON)
		return 0;
	for (size_t i = 0; i < ND_ARRAY_SIZE(files); i++)
		if (eaccess(files[i], R_OK) < 0) /* GnuTLS would not say which, or why */
			return nd_fail(err, -errno, "tls: %s", files[i]);
	if (gnutls_certificate_allocate_credentials(&tls->credentials) < 0)
		return nd_fail(err, -ENOMEM, "tls");

	int r = gnutls_certificate_set_x509_trust_file(tls->credentials, settings->ca,
						       GNUTLS_X509_FMT_PEM);
	if (r <= 0)
		return nd_reject(err, -EINVAL, "tls: %s holds no certificate in PEM form",
				 settings->ca);
	r = gnutls_certificate_set_x509_key_file(tls->credentials, settings->cert, settings->key,
						 GNUTLS_X509_FMT_PEM);
	if (r < 0)
		return nd_reject(err, -EINVAL, "tls: %s with %s: %s", settings->cert, settings->key,
				 gnutls_strerror(r));
	learn_own_name(tls);
	return 0;
}

void nd_tls_deinit(struct nd_tls *tls)
{
	if (tls->credentials)
		gnutls_certificate_free_credentials(tls->credentials);
	tls->credentials = NULL;
}

/* Checks the key's purpose too, so that a sender's certificate cannot stand in for the
 * collector's. */
static int verify_peer(gnutls_session_t session)
{
	const char *server_name = gnutls_session_get_ptr(session);
	gnutls_typed_vdata_st wanted[] = {
		{GNUTLS_DT_KEY_PURPOSE_OID,
		 (unsigned char *)(server_name ? GNUTLS_KP_TLS_WWW_SERVER
					       : GNUTLS_KP_TLS_WWW_CLIENT),
		 0},
		{GNUTLS_DT_DNS_HOSTNAME, (unsigned char *)server_name, 0},
	};
	unsigned faults;
	int r = gnutls_certificate_verify_peers(session, wanted, server_name ? 2 : 1, &faults);

	gnutls_db_set_ptr(session, (void *)(uintptr_t)(r < 0 ? 0 : faults)); /* for nd_tls_fail */
	return r == 0 && faults ? GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR : r;
}

int nd_tls_new_session(const struct nd_tls *tls, const char *server_name, gnutls_session_t *session,
		       struct nd_error *err)
{
	/* Without GNUTLS_FORCE_CLIENT_CERT, a client shows no certificate to a server that has
	 * another authority. */
	const unsigned flags =
		server_name ? GNUTLS_CLIENT | GNUTLS_FORCE_CLIENT_CERT : GNUTLS_SERVER;

	if (gnutls_init(session, flags | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS) < 0) {
		*session = NULL;
		return nd_fail(err, -ENOMEM, "starting TLS");
	}
	gnutls_session_set_ptr(*session, (void *)server_name);
	gnutls_session_set_verify_function(*session, verify_peer);
	gnutls_handshake_set_timeout(*session, 0); /* callers have deadlines of their own */
	if (!server_name)
		gnutls_certificate_server_set_request(*session, GNUTLS_CERT_REQUIRE);

	int r = gnutls_priority_set_direct(*session, PRIORITIES, NULL)
			?: gnutls_credentials_set(*session, GNUTLS_CRD_CERTIFICATE,
						  tls->credentials);
	return r < 0 ? nd_tls_fail(*session, r, err) : 0;
}

int nd_tls_fail(gnutls_session_t session, int code, struct nd_error *err)
{
	unsigned faults = (unsigned)(uintptr_t)gnutls_db_get_ptr(session);
	gnutls_datum_t words;

	if (code == GNUTLS_E_FATAL_ALERT_RECEIVED)
		return nd_reject(err, -EPROTO, "TLS: it refuses us: %s",
				 gnutls_alert_get_name(gnutls_alert_get(session))
					 ?: "no known reason");
	if (code == GNUTLS_E_UNEXPECTED_PACKET || code == GNUTLS_E_UNSUPPORTED_VERSION_PACKET)
		return nd_reject(err, -EPROTO, "it does not speak TLS 1.3");
	if (code != GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR ||
	    gnutls_certificate_verification_status_print(faults, GNUTLS_CRT_X509, &words, 0) < 0)
		return nd_reject(err, -EPROTO, "TLS: %s", gnutls_strerror(code));
	nd_reject(err, -EKEYREJECTED, "TLS: %.*s", (int)words.size - 1, words.data);
	gnutls_free(words.data);
	return err->code;
}

bool nd_tls_peer_is(gnutls_session_t session, const char *name)
{
	gnutls_x509_crt_t certificate =
		parse_certificate(gnutls_certificate_get_peers(session, &(unsigned){0}));
	bool matches = certificate && is_for(certificate, name);

	gnutls_x509_crt_deinit(certificate);
	return matches;
}
