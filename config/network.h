/* SPDX-License-Identifier: GPL-2.0-only */
/* What the `relay` and `collect` keys say, as plain values. Paths are absolute, or "". */
#pragma once

#include <limits.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#define ND_COLLECTOR_PORT "5350"

enum {
	ND_HOST_NAME_SIZE = 256,
	ND_MAX_COLLECTORS = 16,
};

union nd_listen_address {
	struct sockaddr any; /* AF_UNSPEC for none */
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

struct nd_tls_settings {
	enum nd_tls_mode {
		ND_TLS_UNSET, /* plain text, which is then only allowed on loopback */
		ND_TLS_OFF,
		ND_TLS_ON,
	} mode;
	char ca[PATH_MAX], cert[PATH_MAX], key[PATH_MAX];
	char crl[PATH_MAX]; /* optional */
};

/* The collector protocol has these numbers. */
enum nd_compression {
	ND_COMPRESSION_NONE,
	ND_COMPRESSION_LZ4,
	ND_COMPRESSION_ZSTD,
	ND_COMPRESSION_COUNT,
};

struct nd_relay_settings {
	struct nd_peer_name {
		char host[ND_HOST_NAME_SIZE];
		char port[sizeof("65535")];
	} collectors[ND_MAX_COLLECTORS];
	size_t collector_count;	      /* 0 if there is no relay */
	char name[ND_HOST_NAME_SIZE]; /* "" for the certificate's, or else the machine's */
	enum nd_compression compression;
	struct nd_spool_settings {
		char path[PATH_MAX];
		uint64_t limit; /* 0 for no spool */
	} spool;
	struct nd_tls_settings tls;
};

/* 0 is no limit. */
struct nd_space_limits {
	uint64_t quota, host_quota;
	uint64_t retention; /* nanoseconds */
};

struct nd_collect_settings {
	union nd_listen_address listen;
	char output[PATH_MAX]; /* "" if there is no such key */
	unsigned max_connections;
	struct nd_space_limits limits;
	struct nd_tls_settings tls;
};

const char *nd_compression_name(enum nd_compression compression);

/* Letters, digits, '-', '_' and '.', not starting with the last: safe as a folder's name. */
bool nd_is_host_name(const char *name);

struct nd_peer_text {
	char text[sizeof(struct nd_peer_name) + 3];
};

struct nd_peer_text nd_peer_name_format(const struct nd_peer_name *peer);
