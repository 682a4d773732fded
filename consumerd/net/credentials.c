/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/credentials.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

gnutls_x509_crt_t nd_certificate_parse(const gnutls_datum_t *der)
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
bool nd_certificate_is_for(gnutls_x509_crt_t certificate, const char *name)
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
		if (kind == GNUTLS_SAN_DNSNAME && nd_certificate_is_for(certificate, name))
			return true;
	}
	return gnutls_x509_crt_get_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0, name,
					     &(size_t){ND_HOST_NAME_SIZE}) == 0 &&
	       nd_certificate_is_for(certificate, name);
}

static int load_authorities(struct nd_credentials *credentials, const char *path,
			    struct nd_error *err)
{
	gnutls_x509_trust_list_iter_t iterator = NULL;
	gnutls_x509_trust_list_t trusted;
	gnutls_x509_crt_t each;

	if (gnutls_certificate_set_x509_trust_file(credentials->gnutls, path,
						   GNUTLS_X509_FMT_PEM) <= 0)
		return nd_reject(err, -EINVAL, "%s holds no certificate in PEM form", path);
	gnutls_certificate_get_trust_list(credentials->gnutls, &trusted);
	while (gnutls_x509_trust_list_iter_get_ca(trusted, &iterator, &each) == 0) {
		credentials->authority_expires = MAX(credentials->authority_expires,
						     gnutls_x509_crt_get_expiration_time(each));
		gnutls_x509_crt_deinit(each);
	}
	return 0;
}

static int load_own(struct nd_credentials *credentials, const struct nd_tls_settings *settings,
		    struct nd_error *err)
{
	gnutls_datum_t der;
	int r = gnutls_certificate_set_x509_key_file(credentials->gnutls, settings->cert,
						     settings->key, GNUTLS_X509_FMT_PEM)
			?: gnutls_certificate_get_crt_raw(credentials->gnutls, 0, 0, &der);

	if (r != 0)
		return nd_reject(err, -EINVAL, "%s with %s: %s", settings->cert, settings->key,
				 gnutls_strerror(r));
	credentials->certificate = nd_certificate_parse(&der);
	if (!credentials->certificate)
		return nd_fail(err, -ENOMEM, "%s", settings->cert);
	credentials->expires = gnutls_x509_crt_get_expiration_time(credentials->certificate);
	if (!find_first_name(credentials->certificate, credentials->name))
		*credentials->name = '\0';
	return 0;
}

/* A list of another authority would revoke nothing, silently. One that is overdue still counts. */
static bool is_signed_by_authority(const struct nd_credentials *credentials, gnutls_x509_crl_t list)
{
	const unsigned overdue = GNUTLS_CERT_REVOCATION_DATA_SUPERSEDED |
				 GNUTLS_CERT_REVOCATION_DATA_ISSUED_IN_FUTURE;
	gnutls_x509_trust_list_iter_t iterator = NULL;
	gnutls_x509_trust_list_t trusted;
	gnutls_x509_crt_t each;
	bool found = false;
	unsigned faults;

	gnutls_certificate_get_trust_list(credentials->gnutls, &trusted);
	while (gnutls_x509_trust_list_iter_get_ca(trusted, &iterator, &each) == 0) {
		found |= gnutls_x509_crl_verify(list, &each, 1, 0, &faults) == 0 &&
			 !(faults & ~(overdue | GNUTLS_CERT_INVALID));
		gnutls_x509_crt_deinit(each);
	}
	return found;
}

static int load_revocations(struct nd_credentials *credentials, const char *path,
			    struct nd_error *err)
{
	gnutls_datum_t file = {0};
	gnutls_x509_crl_t *lists = NULL;
	unsigned count = 0;
	int r = 0;

	if (gnutls_load_file(path, &file) < 0 ||
	    gnutls_x509_crl_list_import2(&lists, &count, &file, GNUTLS_X509_FMT_PEM, 0) < 0)
		count = 0;
	gnutls_free(file.data);
	if (count == 0)
		r = nd_reject(err, -EINVAL, "%s holds no revocation list in PEM form", path);
	for (unsigned i = 0; i < count; i++)
		if (!is_signed_by_authority(credentials, lists[i]))
			r = nd_reject(
				err, -EINVAL,
				"%s is not signed by an authority in `ca` that may sign such lists",
				path);
	if (r == 0 && gnutls_certificate_set_x509_crl(credentials->gnutls, lists, (int)count) < 0)
		r = nd_fail(err, -ENOMEM, "%s", path);
	credentials->is_revoked = r == 0 && gnutls_x509_crt_check_revocation(
						    credentials->certificate, lists, count) == 1;
	for (unsigned i = 0; i < count; i++)
		gnutls_x509_crl_deinit(lists[i]);
	gnutls_free(lists);
	return r;
}

int nd_credentials_load(struct nd_credentials **result, const struct nd_tls_settings *settings,
			struct nd_error *err)
{
	const char *const files[] = {settings->ca, settings->cert, settings->key, settings->crl};

	*result = NULL;
	if (settings->mode != ND_TLS_ON)
		return 0;
	for (size_t i = 0; i < ND_ARRAY_SIZE(files); i++)
		if (*files[i] &&
		    eaccess(files[i], R_OK) < 0) /* GnuTLS would not say which, or why */
			return nd_fail(err, -errno, "tls: %s", files[i]);

	ND_CLEANUP(nd_credentials_unrefp)
	struct nd_credentials *credentials = calloc(1, sizeof(*credentials));
	if (credentials)
		credentials->references = 1;
	if (!credentials || gnutls_certificate_allocate_credentials(&credentials->gnutls) < 0)
		return nd_fail(err, -ENOMEM, "tls");
	if (load_authorities(credentials, settings->ca, err) < 0 ||
	    load_own(credentials, settings, err) < 0 ||
	    (*settings->crl && load_revocations(credentials, settings->crl, err) < 0))
		return nd_wrap(err, "tls");
	*result = ND_TAKE(credentials);
	return 0;
}

static int check_expiry(const char *path, time_t expires, struct nd_error *err)
{
	const time_t left = expires - time(NULL);

	if (left < 0)
		return nd_reject(err, -EKEYEXPIRED, "tls: %s expired at %s", path,
				 nd_date_format(expires).text);
	if (left < ND_EXPIRY_WARNING_DAYS * ND_DAY_SECONDS)
		nd_log_warning("tls: %s expires at %s, in under %d days", path,
			       nd_date_format(expires).text, (int)(left / ND_DAY_SECONDS + 1));
	return 0;
}

int nd_credentials_check(const struct nd_credentials *credentials,
			 const struct nd_tls_settings *settings, struct nd_error *err)
{
	struct stat key;

	if (!credentials)
		return 0;
	if (stat(settings->key, &key) == 0 && (key.st_mode & S_IROTH))
		nd_log_warning("tls: every user can read %s; run chmod o-r on it", settings->key);

	const time_t begins = gnutls_x509_crt_get_activation_time(credentials->certificate);
	if (begins > time(NULL))
		return nd_reject(err, -EKEYREJECTED, "tls: %s is not valid before %s",
				 settings->cert, nd_date_format(begins).text);
	if (credentials->is_revoked)
		return nd_reject(err, -EKEYREVOKED, "tls: %s is revoked in %s", settings->cert,
				 settings->crl);
	return check_expiry(settings->cert, credentials->expires, err)
		       ?: check_expiry(settings->ca, credentials->authority_expires, err);
}

int nd_credentials_load_valid(struct nd_credentials **credentials,
			      const struct nd_tls_settings *settings, struct nd_error *err)
{
	return nd_credentials_load(credentials, settings, err)
		       ?: nd_credentials_check(*credentials, settings, err);
}

void nd_credentials_unrefp(struct nd_credentials **pointer)
{
	struct nd_credentials *credentials = ND_TAKE(*pointer);

	if (!credentials || --credentials->references > 0)
		return;
	gnutls_x509_crt_deinit(credentials->certificate);
	if (credentials->gnutls)
		gnutls_certificate_free_credentials(credentials->gnutls);
	free(credentials);
}
