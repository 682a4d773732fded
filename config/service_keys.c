/* SPDX-License-Identifier: GPL-2.0-only */
#include "config/keys.h"

#include "common/cleanup.h"

#include <netdb.h>
#include <syslog.h>

static int add_ring_claim(const struct nd_value *value, void *field, struct nd_error *err)
{
	struct nd_ring_claims *claims = field;
	struct nd_config_size size;

	if (nd_value_read_size(value, &size, err) < 0)
		return err->code;
	if (size.bytes == 0)
		return nd_value_reject(value, err, "a ring cannot be empty");
	if (claims->count == ND_MAX_RING_CLAIMS)
		return nd_value_reject(value, err, "more than %d channels", ND_MAX_RING_CLAIMS);
	claims->sizes[claims->count++] = size.bytes;
	return 0;
}

int nd_read_ring_claims(const struct nd_value *value, void *field, struct nd_error *err)
{
	return nd_value_each_item(value, add_ring_claim, field, err);
}

int nd_read_socket_path(const struct nd_value *value, void *field, struct nd_error *err)
{
	const size_t capacity = sizeof((struct nd_service_settings){0}.control);
	ND_CLEANUP(nd_freep) char *path = nd_value_path(value, err);

	if (!path)
		return err->code;
	if (!memccpy(field, path, '\0', capacity))
		return nd_value_reject(value, err,
				       "a socket's path can have %zu bytes, and %s has %zu",
				       capacity - 1, path, strlen(path));
	return 0;
}

const char *nd_split_address(char *text, const char **port)
{
	char *colon = strrchr(text, ':');

	if (!colon || colon == text)
		return NULL;
	*colon = '\0';
	*port = colon + 1;
	if (text[0] != '[' || colon[-1] != ']')
		return strchr(text, ':') ? NULL : text;
	colon[-1] = '\0';
	return text + 1;
}

/* No name is looked up: the service starts before the network does. */
int nd_read_listen_address(const struct nd_value *value, void *field, struct nd_error *err)
{
	const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
	const char *text = nd_value_text(value, err), *port;
	struct addrinfo *found;
	unsigned number;

	if (!text)
		return err->code;
	if (strcasecmp(text, "off") == 0 || strcasecmp(text, "false") == 0)
		return 0;

	const char *host = nd_split_address(strdupa(text), &port);
	if (!host || !nd_parse_number(port, UINT16_MAX, &number) || number == 0 ||
	    getaddrinfo(strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, port, &hints,
			&found) != 0)
		return nd_value_reject(
			value, err, "'%.60s' is not an IP address and a port, as in 127.0.0.1:9477",
			text);
	memcpy(field, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

struct nd_address_text nd_listen_address_format(const union nd_listen_address *address)
{
	char host[INET6_ADDRSTRLEN + IF_NAMESIZE], port[sizeof("65535")];
	struct nd_address_text name = {""};

	if (getnameinfo(&address->any, sizeof(*address), host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV) == 0)
		snprintf(name.text, sizeof(name.text),
			 address->any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
	return name;
}

bool nd_default_state_path(char path[PATH_MAX], const char *for_root, const char *name)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

	if (geteuid() == 0)
		stpcpy(path, for_root);
	else if (state && *state == '/')
		snprintf(path, PATH_MAX, "%s/numadrain/%s", state, name);
	else if (home && *home == '/')
		snprintf(path, PATH_MAX, "%s/.local/state/numadrain/%s", home, name);
	else
		return false;
	return true;
}

int nd_read_log_level(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const char *const names[] = {"error", "warning", "info", "debug"};
	static const int levels[] = {LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};
	int choice = nd_value_choice(value, names, ND_ARRAY_SIZE(names), err);

	if (choice < 0)
		return choice;
	*(int *)field = levels[choice];
	return 0;
}

int nd_read_duration(const struct nd_value *value, void *field, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);

	if (!text)
		return err->code;
	if (nd_duration_parse(text, field, err) < 0)
		return nd_value_blame(value, err);
	return 0;
}
