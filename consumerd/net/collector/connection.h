/* SPDX-License-Identifier: GPL-2.0-only */
/* A collector's state, private to the files that implement it.
 *
 * Records are stored by stream and acknowledged in the order they came. Any failure ends the
 * connection: its sender still has all that was not acknowledged, and the streams' checkpoints say
 * where to go on.
 *
 * Threads: the host's thread makes and frees a connection. In between, it belongs to its drain
 * thread. */
#pragma once

#include "consumerd/engine/loop/acceptor.h"
#include "consumerd/net/codec.h"
#include "consumerd/net/collector/collector.h"
#include "consumerd/net/collector/fleet.h"
#include "consumerd/net/collector/store.h"
#include "consumerd/net/transport.h"

struct nd_collector {
	struct nd_engine *engine;
	struct nd_loop *loop;
	struct nd_store store;
	struct nd_fleet fleet;
	struct nd_tls tls;
	struct nd_acceptor acceptor;
	pthread_mutex_t lock; /* a leaf, for changing the list, and for other threads to read it */
	struct cds_list_head connections;
	unsigned connection_count;
	uint64_t last_id, started_at;

	/* By a hash of the peer and the cause: that hash, plus the period in which it was last
	 * logged. */
	_Atomic uint64_t logged_refusals[4096];

	unsigned max_open_streams;
	atomic_uint open_streams;

	struct nd_collector_node {
		struct nd_disk_queue *disk_queue; /* to the output's disk */
		unsigned cpu;			  /* stands for the node when disks are chosen */
		unsigned connection_count;

		/* Workers that decrypt and decompress, about one for each CPU. None on one CPU. */
		struct nd_worker_place receiver_place;
		struct nd_disk_queue **receivers;
		size_t receiver_count;

		/* Its drain thread's. */
		unsigned next_disk;
		unsigned costly_connections; /* with TLS or compression */
		struct cds_list_head shares;
	} nodes[];
};

/* What one host uses of one node, over all its connections there. */
struct nd_host_share {
	struct cds_list_head link;
	unsigned connections, streams;
	uint64_t reserve_used;
	char host[];
};

/* A record, from its head until it is acknowledged. A packet that is too large to hold has one of
 * these for each part. */
struct nd_rx_record {
	struct cds_list_head order; /* on its connection */
	struct cds_list_head link;  /* in its stream */
	struct nd_record_start start;
	uint64_t number, packets;
	uint64_t before, size, after; /* body bytes in earlier parts, this one and later ones */
	union {
		struct nd_packet_facts facts;
		struct nd_record_incident incident;
	};
	uint8_t *bytes; /* its body, until that is written */
	nd_chain chain;
	uint8_t *head; /* of a chunk's end */
	bool durable;
	unsigned loss_count;
	struct nd_record_loss losses[];
};

struct nd_rx_connection;

struct nd_rx_parser {
	int (*step)(struct nd_rx_connection *connection, struct nd_error *err);
	size_t have;
	union {
		struct nd_record_start start;
		struct nd_record_backlog backlog;
		uint8_t head[ND_RELAY_MAX_HEAD];
	};
	struct nd_record record;
	struct nd_rx_record *rx;
	size_t part_done;
	struct nd_block_header block;
	bool block_waits; /* for the next part, as this one has no room for it */
	uint8_t *packed;  /* NULL without compression */
	uint64_t unpacked;
	struct nd_codec codec;
	uint64_t heard_at, heard_bytes;

	/* While a worker reads a body, it has the transport and all of the above but `heard_*`. */
	struct nd_job job;
	bool is_lent;
	bool is_readable; /* the socket may have bytes that no worker has looked for */
	struct nd_error outcome;
};

struct nd_rx_connection {
	struct nd_collector *collector;
	struct nd_collector_node *node;
	struct nd_drain *drain;
	struct nd_loop *loop;
	int socket;
	uint64_t id;
	struct nd_address_text address;
	struct nd_relay_hello hello; /* fixed once it is `known` */

	/* Owned by the host's thread. */
	struct cds_list_head link;
	struct nd_task begin, ended;
	bool known;			  /* under the collector's lock */
	const char *_Atomic close_reason; /* why it must close; "" if that is not an error */

	struct nd_transport *transport;
	struct nd_watch watch;
	struct nd_turn turn;
	struct nd_timer tick, retry;
	struct nd_link_entry entry;
	struct nd_rx_parser parser;
	enum {
		ND_RX_HANDSHAKE,
		ND_RX_GREETING,
		ND_RX_WELCOMED,
	} phase;
	bool reply_due, check_due, closing;
	bool sender_resumes;	 /* it closes, but its sender is known to go on with its streams */
	struct nd_error refusal; /* that waits for a worker to give the transport back */

	struct cds_list_head records; /* oldest first */
	unsigned record_count;
	uint64_t durable_count, durable_bytes, undurable_bytes;
	struct nd_host_share *share; /* these two are NULL until it is welcomed */
	struct nd_fleet_host *host;

	void *streams_by_key;	      /* for tsearch */
	struct cds_list_head streams; /* the one used longest ago first */
	unsigned stream_count;
	uint64_t pushed_at; /* streams last used before then have had their push */

	struct nd_job chunk_job;
	struct nd_rx_record *chunk_end; /* NULL unless that job is under way */
	struct nd_error chunk_error;
};

static inline void nd_rx_connection_wake(struct nd_rx_connection *connection)
{
	nd_loop_ask_turn(connection->loop, &connection->turn);
}

/* The text of a welcome or an acknowledgement: why there is no room, so that the sender gives new
 * sessions to another collector. */
static inline const char *nd_rx_connection_lack(const struct nd_rx_connection *connection)
{
	return (connection->hello.version >= 3 ? connection->host->must_wait : NULL) ?: "";
}

/* collector.c. Before the welcome: closes the connection that this one replaces. */
void nd_collector_note_greeting(struct nd_rx_connection *connection);

/* Any thread. `peer` ends in its port. */
void nd_collector_note_refusal(struct nd_collector *collector, const char *peer,
			       const struct nd_error *why);

/* connection.c */
void nd_rx_connection_begin(struct nd_task *begin);
void nd_rx_connection_reply(struct nd_rx_connection *connection, enum nd_relay_reply_kind kind,
			    uint64_t value, const char *text);

/* Logs why, tells the sender, and closes. */
void nd_rx_connection_refuse(struct nd_rx_connection *connection, const struct nd_error *why);

/* host_share.c */
int nd_host_share_join(struct nd_rx_connection *connection, struct nd_error *err);
void nd_host_share_leave(struct nd_rx_connection *connection);

/* The size of the parts in which a body is received. */
uint64_t nd_host_share_part_size(const struct nd_rx_connection *connection, uint64_t body_size);

/* False if there is no room for it now. */
bool nd_host_share_take_body(struct nd_rx_connection *connection, struct nd_rx_record *rx);
void nd_host_share_release_body(struct nd_rx_connection *connection, struct nd_rx_record *rx);

/* True while packets can wait in memory, and keep no others out. */
bool nd_host_share_has_spare_room(const struct nd_rx_connection *connection);

bool nd_host_share_allows_stream(const struct nd_rx_connection *connection);

/* rx_parser.c */
void nd_rx_parser_init(struct nd_rx_connection *connection);
int nd_rx_parser_read(struct nd_rx_connection *connection, struct nd_error *err);
void nd_rx_parser_deinit(struct nd_rx_connection *connection);

/* rx_stream.c */

/* Hands a record, or a part of one, to its stream. Returns 0 if another stream must close first,
 * and then 1. */
int nd_rx_stream_deliver(struct nd_rx_connection *connection, const struct nd_record *record,
			 const uint8_t *head, struct nd_rx_record *rx, struct nd_error *err);

/* Closes the connection's streams, once they have stored what they have. */
void nd_rx_streams_close(struct nd_rx_connection *connection);

/* Of the streams idle since `idle_since`, closes those whose files were removed, or all if
 * descriptors are scarce. */
void nd_rx_streams_review(struct nd_rx_connection *connection, uint64_t idle_since);

/* Closes a chunk's streams. True once none is open. */
bool nd_rx_streams_leave_chunk(struct nd_rx_connection *connection,
			       const struct nd_stream_key *key);
