/* SPDX-License-Identifier: GPL-2.0-only */
#include "config/keys.h"

#include "common/units.h"

#include <arpa/inet.h>
#include <ctype.h>

#define DEFAULT_SPOOL_LIMIT ND_GIB
#define MIN_SPOOL_LIMIT ND_MIB
#define MIN_QUOTA ND_MIB

enum {
	DEFAULT_MAX_CONNECTIONS = 1024,
	MAX_MAX_CONNECTIONS = 16384,
};

static const char *const compression_names[ND_COMPRESSION_COUNT] = {"none", "lz4", "zstd"};

const char *nd_compression_name(enum nd_compression compression)
{
	return compression_names[compression];
}

bool nd_is_host_name(const char *name)
{
	for (const char *c = name; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("-_.", *c))
			return false;
	return *name && *name != '.' && strlen(name) < ND_HOST_NAME_SIZE;
}

struct nd_peer_text nd_peer_name_format(const struct nd_peer_name *peer)
{
	struct nd_peer_text name;

	snprintf(name.text, sizeof(name.text), strchr(peer->host, ':') ? "[%s]:%s" : "%s:%s",
		 peer->host, peer->port);
	return name;
}

static int add_interface(const struct nd_value *value, void *field, struct nd_error *err)
{
	struct nd_config_interfaces *interfaces = field;
	const char *name = nd_value_text(value, err);

	if (!name)
		return err->code;
	if (strpbrk(name, ", "))
		return nd_value_reject(value, err, "'%.60s': write several interfaces as [A, B]",
				       name);
	if (!*name || strlen(name) >= IF_NAMESIZE || strchr(name, '/') || *name == '.')
		return nd_value_reject(value, err, "'%.60s' cannot be an interface's name", name);
	for (size_t i = 0; i < interfaces->count; i++)
		if (strcmp(interfaces->names[i], name) == 0)
			return nd_value_reject(value, err, "%s is listed twice", name);
	if (interfaces->count == ND_MAX_INTERFACES)
		return nd_value_reject(value, err, "more than %d interfaces", ND_MAX_INTERFACES);
	stpcpy(interfaces->names[interfaces->count++], name);
	return 0;
}

int nd_read_interfaces(const struct nd_value *value, void *field, struct nd_error *err)
{
	struct nd_config_interfaces *interfaces = field;

	interfaces->given = true;
	interfaces->origin = value->origin;
	return nd_value_each_item(value, add_interface, field, err);
}

static bool says_off(const struct nd_value *value)
{
	static const char *const words[] = {"off", "false", "no", "none"};

	for (size_t i = 0; value->node->type == YAML_SCALAR_NODE && i < ND_ARRAY_SIZE(words); i++)
		if (strcasecmp((const char *)value->node->data.scalar.value, words[i]) == 0)
			return true;
	return false;
}

static int read_tls(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const struct nd_key keys[] = {
		{"ca", nd_value_read_path, offsetof(struct nd_tls_settings, ca)},
		{"cert", nd_value_read_path, offsetof(struct nd_tls_settings, cert)},
		{"key", nd_value_read_path, offsetof(struct nd_tls_settings, key)},
		{"crl", nd_value_read_path, offsetof(struct nd_tls_settings, crl)},
		{0},
	};
	struct nd_tls_settings *tls = field;

	tls->mode = says_off(value) ? ND_TLS_OFF : ND_TLS_ON;
	if (tls->mode == ND_TLS_OFF)
		return 0;
	if (value->node->type == YAML_MAPPING_NODE && nd_value_read_keys(value, keys, tls, err) < 0)
		return err->code;
	if (!*tls->ca || !*tls->cert || !*tls->key)
		return nd_value_reject(
			value, err,
			"%s is missing; expected {ca: FILE, cert: FILE, key: FILE} or off",
			!*tls->ca     ? "ca"
			: !*tls->cert ? "cert"
				      : "key");
	return 0;
}

static bool is_loopback(const char *host)
{
	struct in6_addr ipv6;
	struct in_addr ipv4;

	if (inet_pton(AF_INET, host, &ipv4) == 1)
		return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, host, &ipv6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&ipv6);
	return strcasecmp(host, "localhost") == 0;
}

static int check_plain_text(const struct nd_value *value, const struct nd_tls_settings *tls,
			    const char *host, struct nd_error *err)
{
	if (tls->mode != ND_TLS_UNSET || is_loopback(host))
		return 0;
	return nd_value_reject(
		value, err,
		"%s is not loopback: add tls: {ca: FILE, cert: FILE, key: FILE}, or 'tls: off' for plain text",
		host);
}

static int add_collector(const struct nd_value *value, void *field, struct nd_error *err)
{
	const char *text = nd_value_text(value, err), *port = ND_COLLECTOR_PORT;
	struct nd_relay_settings *relay = field;
	struct nd_peer_name *peer = &relay->collectors[relay->collector_count];
	unsigned number;

	if (!text)
		return err->code;
	if (strpbrk(text, ", "))
		return nd_value_reject(value, err, "'%.60s': write several collectors as [A, B]",
				       text);
	if (relay->collector_count == ND_MAX_COLLECTORS)
		return nd_value_reject(value, err, "more than %d collectors", ND_MAX_COLLECTORS);

	const char *host = strchr(text, ':') ? nd_split_address(strndupa(text, 512), &port) : text;
	if (!host || !nd_parse_number(port, UINT16_MAX, &number) || number == 0 ||
	    !(nd_is_host_name(host) || inet_pton(AF_INET6, host, &(struct in6_addr){0}) == 1))
		return nd_value_reject(
			value, err, "'%.60s' is not HOST, HOST:PORT or [IPV6-ADDRESS]:PORT", text);
	stpcpy(peer->host, host);
	snprintf(peer->port, sizeof(peer->port), "%hu", (uint16_t)number);
	for (const struct nd_peer_name *other = relay->collectors; other < peer; other++)
		if (strcasecmp(other->host, peer->host) == 0 &&
		    strcmp(other->port, peer->port) == 0)
			return nd_value_reject(value, err, "%s is listed twice", text);
	relay->collector_count++;
	return 0;
}

static int read_collectors(const struct nd_value *value, void *relay, struct nd_error *err)
{
	return nd_value_each_item(value, add_collector, relay, err);
}

static int read_name(const struct nd_value *value, void *field, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);

	if (!text)
		return err->code;
	if (!nd_is_host_name(text))
		return nd_value_reject(
			value, err,
			"'%.60s' is not a host name of letters, digits, '-', '_' and '.'", text);
	stpcpy(field, text);
	return 0;
}

static int read_compression(const struct nd_value *value, void *field, struct nd_error *err)
{
	int choice = says_off(value)
			     ? ND_COMPRESSION_NONE
			     : nd_value_choice(value, compression_names, ND_COMPRESSION_COUNT, err);

	if (choice < 0)
		return choice;
	*(enum nd_compression *)field = (enum nd_compression)choice;
	return 0;
}

static int read_spool_limit(const struct nd_value *value, void *field, struct nd_error *err)
{
	return nd_value_read_bytes(value, MIN_SPOOL_LIMIT, true, field, err);
}

static int read_spool(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const struct nd_key keys[] = {
		{"path", nd_value_read_path, offsetof(struct nd_spool_settings, path)},
		{"limit", read_spool_limit, offsetof(struct nd_spool_settings, limit)},
		{0},
	};
	struct nd_spool_settings *spool = field;

	if (!says_off(value))
		return nd_value_read_keys(value, keys, spool, err);
	spool->limit = 0;
	return 0;
}

int nd_read_relay(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const struct nd_key keys[] = {
		{"to", read_collectors, 0},
		{"name", read_name, offsetof(struct nd_relay_settings, name)},
		{"compression", read_compression, offsetof(struct nd_relay_settings, compression)},
		{"spool", read_spool, offsetof(struct nd_relay_settings, spool)},
		{"tls", read_tls, offsetof(struct nd_relay_settings, tls)},
		{0},
	};
	struct nd_relay_settings *relay = field;

	relay->spool.limit = DEFAULT_SPOOL_LIMIT;
	if (nd_value_read_keys(value, keys, relay, err) < 0)
		return err->code;
	if (relay->collector_count == 0)
		return nd_value_reject(value, err, "'to' is missing: it names the collector");
	if (relay->spool.limit > 0 && !*relay->spool.path &&
	    !nd_default_state_path(relay->spool.path, "/var/spool/numadrain", "spool"))
		return nd_value_reject(value, err, "HOME is not set, so spool.path must be");
	for (size_t i = 0; i < relay->collector_count; i++)
		if (check_plain_text(value, &relay->tls, relay->collectors[i].host, err) < 0)
			return err->code;
	return 0;
}

static int read_max_connections(const struct nd_value *value, void *field, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);

	if (!text)
		return err->code;
	if (!nd_parse_number(text, MAX_MAX_CONNECTIONS, field) || *(unsigned *)field == 0)
		return nd_value_reject(value, err, "'%.60s' is not a number from 1 to %d", text,
				       MAX_MAX_CONNECTIONS);
	return 0;
}

static int read_retention(const struct nd_value *value, void *field, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);

	if (!text)
		return err->code;
	return says_off(value) || nd_long_duration_parse(text, field, err) == 0
		       ? 0
		       : nd_value_blame(value, err);
}

/* A collector's disks can hold more than other sizes may be. */
static int read_quota(const struct nd_value *value, void *field, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);
	uint64_t *bytes = field;

	if (!text)
		return err->code;
	if (!says_off(value) && nd_size_parse(text, bytes, err) < 0)
		return nd_value_blame(value, err);
	if (*bytes > 0 && *bytes < MIN_QUOTA)
		return nd_value_reject(value, err, "'%.60s' is under %s; is its unit missing?",
				       text, nd_size_format(MIN_QUOTA).text);
	return 0;
}

int nd_read_collect(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const struct nd_key keys[] = {
		{"listen", nd_read_listen_address, offsetof(struct nd_collect_settings, listen)},
		{"output", nd_value_read_path, offsetof(struct nd_collect_settings, output)},
		{"max_connections", read_max_connections,
		 offsetof(struct nd_collect_settings, max_connections)},
		{"quota", read_quota, offsetof(struct nd_collect_settings, limits.quota)},
		{"host_quota", read_quota, offsetof(struct nd_collect_settings, limits.host_quota)},
		{"retention", read_retention,
		 offsetof(struct nd_collect_settings, limits.retention)},
		{"tls", read_tls, offsetof(struct nd_collect_settings, tls)},
		{0},
	};
	struct nd_collect_settings *collect = field;
	const char *port;

	collect->max_connections = DEFAULT_MAX_CONNECTIONS;
	if (nd_value_read_keys(value, keys, collect, err) < 0)
		return err->code;
	if (!*collect->output)
		return nd_value_reject(value, err,
				       "'output' is missing: it names the folder for traces");
	if (collect->listen.any.sa_family == AF_UNSPEC)
		collect->listen.ipv4 = (struct sockaddr_in){
			.sin_family = AF_INET,
			.sin_port = htons((uint16_t)atoi(ND_COLLECTOR_PORT)),
			.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
		};

	struct nd_address_text address = nd_listen_address_format(&collect->listen);
	return check_plain_text(value, &collect->tls, nd_split_address(address.text, &port), err);
}
