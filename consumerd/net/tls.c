/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/tls.h"

#include "common/cleanup.h"
#include "common/log.h"

#include <errno.h>
#include <linux/tls.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

/* AES-128 comes first, as it is the cheapest on a server's CPU. */
#define PRIORITIES \
	"NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM:+AES-256-GCM:+CHACHA20-POLY1305"

enum {
	MAX_CHAIN = 16
};

struct nd_credentials *nd_tls_credentials(struct nd_tls *tls)
{
	pthread_mutex_lock(&tls->lock);
	struct nd_credentials *credentials = tls->current;
	if (credentials)
		credentials->references++;
	pthread_mutex_unlock(&tls->lock);
	return credentials;
}

void nd_tls_replace(struct nd_tls *tls, struct nd_credentials *credentials)
{
	pthread_mutex_lock(&tls->lock);
	ND_CLEANUP(nd_credentials_unrefp) struct nd_credentials *old = tls->current;
	tls->current = credentials;
	tls->expires = credentials ? MIN(credentials->expires, credentials->authority_expires) : 0;
	pthread_mutex_unlock(&tls->lock);
}

int nd_tls_init(struct nd_tls *tls, const struct nd_tls_settings *settings, struct nd_error *err)
{
	struct nd_credentials *credentials;

	*tls = (struct nd_tls){.lock = PTHREAD_MUTEX_INITIALIZER};
	if (nd_credentials_load(&credentials, settings, err) < 0)
		return err->code;
	if (nd_credentials_check(credentials, settings, err) < 0)
		nd_log_error("%s; replace it, and reload", err->text);
	nd_tls_replace(tls, credentials);
	return 0;
}

void nd_tls_deinit(struct nd_tls *tls)
{
	nd_credentials_unrefp(&tls->current);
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

int nd_tls_new_session(const struct nd_credentials *credentials, const char *server_name,
		       gnutls_session_t *session, struct nd_error *err)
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
						  credentials->gnutls);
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

static gnutls_x509_crt_t peer_of(gnutls_session_t session)
{
	return nd_certificate_parse(gnutls_certificate_get_peers(session, &(unsigned){0}));
}

bool nd_tls_peer_is(gnutls_session_t session, const char *name)
{
	gnutls_x509_crt_t certificate = peer_of(session);
	bool matches = certificate && nd_certificate_is_for(certificate, name);

	gnutls_x509_crt_deinit(certificate);
	return matches;
}

time_t nd_tls_peer_expiry(gnutls_session_t session)
{
	gnutls_x509_crt_t certificate = peer_of(session);
	time_t expires = certificate ? gnutls_x509_crt_get_expiration_time(certificate) : 0;

	gnutls_x509_crt_deinit(certificate);
	return MAX(expires, 0);
}

int nd_tls_verify_again(gnutls_session_t session, const struct nd_credentials *credentials,
			struct nd_error *err)
{
	gnutls_x509_crt_t chain[MAX_CHAIN];
	gnutls_x509_trust_list_t trusted;
	unsigned count = 0, parsed = 0, faults = 0;
	const gnutls_datum_t *peers = gnutls_certificate_get_peers(session, &count);

	while (parsed < MIN(count, MAX_CHAIN) &&
	       (chain[parsed] = nd_certificate_parse(&peers[parsed])))
		parsed++;
	gnutls_certificate_get_trust_list(credentials->gnutls, &trusted);

	int r = gnutls_x509_trust_list_verify_crt(trusted, chain, parsed,
						  GNUTLS_VERIFY_DISABLE_TIME_CHECKS, &faults, NULL);
	while (parsed > 0)
		gnutls_x509_crt_deinit(chain[--parsed]);
	if (r == 0 && faults == 0)
		return 0;
	gnutls_db_set_ptr(session, (void *)(uintptr_t)faults);
	return nd_tls_fail(session, r ?: GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR, err);
}

/* The kernel's structure for each cipher has the same start, and then these parts in this order. */
bool nd_tls_hand_to_kernel(gnutls_session_t session, int socket, bool receiving)
{
	const gnutls_cipher_algorithm_t cipher = gnutls_cipher_get(session);
	const size_t salt =
		cipher == GNUTLS_CIPHER_CHACHA20_POLY1305 ? 0 : TLS_CIPHER_AES_GCM_128_SALT_SIZE;
	struct {
		struct tls_crypto_info info;
		uint8_t parts[64];
	} keys = {.info = {TLS_1_3_VERSION,
			   cipher == GNUTLS_CIPHER_AES_128_GCM	 ? TLS_CIPHER_AES_GCM_128
			   : cipher == GNUTLS_CIPHER_AES_256_GCM ? TLS_CIPHER_AES_GCM_256
								 : TLS_CIPHER_CHACHA20_POLY1305}};
	gnutls_datum_t iv, key;
	uint8_t sequence[8];

	if (setsockopt(socket, IPPROTO_TCP, TCP_ULP, "tls", sizeof("tls")) < 0 ||
	    gnutls_record_get_state(session, receiving, NULL, &iv, &key, sequence) < 0)
		return false;

	uint8_t *end = mempcpy(keys.parts, iv.data + salt, iv.size - salt);
	end = mempcpy(mempcpy(end, key.data, key.size), iv.data, salt);
	end = mempcpy(end, sequence, sizeof(sequence));

	int r = setsockopt(socket, SOL_TLS, receiving ? TLS_RX : TLS_TX, &keys,
			   (socklen_t)(end - (uint8_t *)&keys));
	explicit_bzero(&keys, sizeof(keys));
	if (r == 0 && receiving) /* lets it decrypt straight into our buffers */
		setsockopt(socket, SOL_TLS, TLS_RX_EXPECT_NO_PAD, &(int){1}, sizeof(int));
	return r == 0;
}
