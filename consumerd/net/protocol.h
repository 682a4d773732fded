/* SPDX-License-Identifier: GPL-2.0-only */
/* What a sender and a collector say to each other (docs/protocol.md). The spool holds the same
 * records. Nothing here does I/O. */
#pragma once

#include "common/units.h"
#include "config/network.h"
#include "consumerd/engine/trace_chunk.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "these structures are sent as they are");

#define ND_RELAY_MAGIC "NDRELAY\n"
#define ND_RELAY_MAX_V1_PACKET (64 * ND_MIB)
#define ND_RELAY_PAGE (4 * ND_KIB)
#define ND_RELAY_MAX_BLOCK (256 * ND_KIB)

enum {
	ND_RELAY_VERSION = 3,
	ND_RELAY_MAX_HEAD = 2048,
	ND_RELAY_MAX_NAME = 200,
	ND_RELAY_MAX_PATH = 512,
	ND_RELAY_MAX_DEPTH = 8,
	ND_RELAY_MAX_LINKS = 256,
	ND_RELAY_MAX_REASON = 1024,
};

struct nd_relay_hello {
	char magic[8];
	uint32_t version; /* the latest that the sender speaks */
	uint16_t link;
	uint16_t compression;
	uint8_t run[16]; /* tells this process from others of its host */
	char name[ND_HOST_NAME_SIZE];
};

struct nd_relay_reply {
	uint32_t kind;
	uint32_t text_size;
	uint64_t value;
};

enum nd_relay_reply_kind {
	ND_REPLY_WELCOME = 1, /* the version that both now speak */
	ND_REPLY_DURABLE = 2, /* the connection's count of durable records; also the heartbeat */
	ND_REPLY_REFUSAL = 3, /* the text says why, and the connection ends */
};

/* The value of a refusal. */
enum {
	ND_REFUSAL_WAIT = 1 /* the collector has no room for this sender's packets at present */
};

enum nd_record_kind {
	ND_RECORD_HEARTBEAT = 1, /* only its start is sent, and it is not counted */
	ND_RECORD_PACKET = 2,
	ND_RECORD_FLUSH = 3, /* somebody waits for what came before */
	ND_RECORD_STREAM_END = 4,
	ND_RECORD_CHUNK_END = 5,
	ND_RECORD_INCIDENT = 6,
	ND_RECORD_BACKLOG = 7, /* a struct nd_record_backlog; it is neither counted nor spooled */
};

enum nd_record_flag {
	ND_RECORD_RESTARTS = 1 << 0, /* of a packet */
	ND_RECORD_ERASES = 1 << 1,   /* of a chunk's end */

	/* Of a stream's end. One that has neither comes from a sender that cannot tell. */
	ND_RECORD_IN_ORDER = 1 << 2,
	ND_RECORD_CUT = 1 << 3,

	ND_RECORD_IN_PAGES = 1 << 4, /* the body's size counts ND_RELAY_PAGEs */

	/* Of a chunk's end: other collectors may have sessions of this host and name. */
	ND_RECORD_ONE_OF_SEVERAL = 1 << 5,

	/* Of a packet: a prompt acknowledgement would save the sender from copying its ring. */
	ND_RECORD_PUSH = 1 << 6,
};

struct nd_record_start {
	uint16_t head_size; /* from here to the body */
	uint8_t kind, flags;
	uint32_t body_length; /* before compression; see nd_record_body_size */
};

static inline uint64_t nd_record_body_size(const struct nd_record_start *start)
{
	return (uint64_t)start->body_length *
	       (start->flags & ND_RECORD_IN_PAGES ? ND_RELAY_PAGE : 1);
}

struct nd_record_backlog {
	struct nd_record_start start;
	uint64_t spool_bytes, spool_limit;
};

struct nd_record_incident {
	uint64_t kind; /* an nd_incident_kind */
	uint64_t begin, end, packet, kept_bytes, aside_bytes;
};

/* Each record says where it belongs, so that neither end has state to rebuild. */
struct nd_record_fields {
	struct nd_record_start start;
	struct nd_stream_key {
		uint8_t origin[16];
		uint64_t session, chunk;
		uint32_t domain; /* an index into nd_domain_names */
		uint32_t stream; /* for a chunk's end: which of its parts this is */
	} key;
	uint64_t number;  /* within the stream; for a chunk's end: how many parts it has */
	uint64_t packets; /* of the stream, before this record */

	uint8_t content, loss_count; /* once decoded, with those that follow the names */
	uint16_t node;
	uint32_t cpu;
	uint64_t packet_size, packet_count, reserve_size;
	uint64_t file_size_limit, file_count_limit;

	union {
		struct nd_packet_facts facts;
		struct nd_record_incident incident;
	};
};

/* All that the stream has lost to one cause, and when it last did. Nothing counts what
 * `switched_off` loses, so its total of packets is the number of gaps. */
struct nd_record_loss {
	uint64_t cause; /* see nd_cause_from_wire */
	uint64_t begin, end;
	struct nd_loss_count total;
};

struct nd_record {
	struct nd_record_fields fields;
	struct nd_record_loss losses[ND_CAUSE_COUNT];
	struct nd_record_names {
		const char *session;
		const char *chunk;     /* its folder while it is written; "" is the session's */
		const char *directory; /* within its domain; for its end: where the chunk goes */
		const char *stream;    /* "" for a chunk's end */
	} names;
};

/* With compression, a body is a series of these, each followed by its bytes. */
struct nd_block_header {
	uint32_t size;
	uint32_t packed_size; /* the same if it is sent as it is */
};

enum nd_domain {
	ND_DOMAIN_UST,
	ND_DOMAIN_KERNEL,
	ND_DOMAIN_FTRACE,
	ND_DOMAIN_SUMMARY,
	ND_DOMAIN_COUNT,
};

extern const char *const nd_domain_names[ND_DOMAIN_COUNT];

uint64_t nd_cause_to_wire(enum nd_cause cause);
enum nd_cause nd_cause_from_wire(uint64_t number); /* of a record that was decoded */

struct nd_record_incident nd_incident_to_wire(const struct nd_incident *incident);
struct nd_incident nd_incident_from_wire(const struct nd_record_incident *wire); /* likewise */

/* A size that takes over 32 bits must be whole pages. */
struct nd_record_start nd_record_start(enum nd_record_kind kind, unsigned flags,
				       uint64_t body_size);

/* Fails if a collector would refuse it. */
int nd_record_check(const struct nd_record *record, struct nd_error *err);

/* These two are for a record that passes the check. */
size_t nd_record_head_size(const struct nd_record *record);
void nd_record_encode(const struct nd_record *record, uint8_t *head);

/* Before the rest of a head is read. Refuses ND_RECORD_BACKLOG. */
int nd_record_check_start(const struct nd_record_start *start, struct nd_error *err);

/* `head` is as long as its start says. The record's names point into it. */
int nd_record_decode(const uint8_t *head, struct nd_record *record, struct nd_error *err);
