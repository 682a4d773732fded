/* SPDX-License-Identifier: GPL-2.0-only */
/* One of a sender's streams, while it is open at the collector. It is a source of the engine, whose
 * packets are a connection's records. */
#pragma once

#include "consumerd/net/collector/connection.h"
#include "consumerd/sinks/file/durability.h"

/* In the order in which they follow each other. */
enum nd_rx_stream_state {
	ND_RX_OPENING, /* a worker has it */
	ND_RX_BUSY,    /* another connection has its files, so it opens again after a pause */
	ND_RX_STREAMING,
	ND_RX_CLOSING, /* its chunk is finishing; it then opens again if records have come */
};

struct nd_rx_stream {
	struct nd_stream_key key; /* first, for tsearch */
	struct nd_rx_connection *connection;
	struct cds_list_head link;
	enum nd_rx_stream_state state;
	uint64_t used_at;
	bool leaving;	  /* it closes once it has nothing to store */
	bool awaits_part; /* the last record was not the end of its packet */

	struct cds_list_head waiting, undurable; /* records */
	uint64_t next_number;

	/* The newest packets, behind those `waiting`. None is acknowledged before the next sync,
	 * so they wait for that here, and share one write. */
	struct nd_rx_batch {
		struct cds_list_head records;
		uint64_t bytes;
		uint64_t synced_at; /* when a batch last went with a sync */
		struct nd_timer timer;
	} batch;

	enum {
		ND_RX_STREAM_CUT, /* also until its sender says otherwise */
		ND_RX_STREAM_IN_ORDER,
		ND_RX_STREAM_UNTOLD,
	} ending;
	bool ends_in_gap;     /* no packet has come since some went missing */
	bool lacks_beginning; /* it is metadata, which is then useless */
	bool lack_logged;

	/* The worker's, while it opens. */
	struct nd_job opening;
	unsigned disk_shift;
	struct nd_trace_chunk *trace_chunk;
	struct nd_sink *sink; /* until the stream has it */
	struct nd_durability durability;
	struct nd_error error;
	char session[NAME_MAX + 1]; /* its folder's name */

	struct nd_timer retry;
	uint64_t pause;
	struct nd_stream base;
	struct nd_sink *open_sink; /* `base` drops it before its last packets are stored */
	struct nd_task chunk_finished;
	unsigned parts_open; /* how many of `base` and `trace_chunk` are still open */

	char *label;
	struct nd_record record; /* its first, whose names are in `head` */
	uint8_t head[];
};

/* rx_source.c */
extern const struct nd_source_ops nd_rx_stream_source;
void nd_rx_stream_acknowledge(struct nd_rx_stream *stream, uint64_t records);

void nd_rx_stream_restore_losses(struct nd_rx_stream *stream); /* to a journal that was lost */

/* rx_batch.c */
void nd_rx_batch_init(struct nd_rx_stream *stream);
void nd_rx_batch_add(struct nd_rx_stream *stream, struct nd_rx_record *rx);
void nd_rx_batch_release(struct nd_rx_stream *stream); /* its records join those `waiting` */

/* rx_stream.c */
void nd_rx_stream_enter(struct nd_rx_stream *stream, enum nd_rx_stream_state state);
void nd_rx_stream_refuse(struct nd_rx_stream *stream, const struct nd_error *why);
void nd_rx_stream_part_closed(struct nd_rx_stream *stream);
