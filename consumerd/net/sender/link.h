/* SPDX-License-Identifier: GPL-2.0-only */
/* A sender's state, private to the files that implement it.
 *
 * A link's records form one queue: the spool's segments, then `sent`, then `unsent`. Each new
 * connection starts again from the front, and the collector drops what it already has. So only the
 * order within a stream matters, and sending a record twice does no harm.
 *
 * Threads: a link's own, unless a call says otherwise. Every event ends in a turn, which starts
 *          whatever the state then allows. */
#pragma once

#include "consumerd/net/sender/destination.h"
#include "consumerd/net/sender/sender.h"
#include "consumerd/net/sender/spool_queue.h"
#include "consumerd/net/sender/tx_connection.h"

struct nd_sender {
	struct nd_output output;
	struct nd_engine *engine;
	struct nd_relay_hello hello;
	struct nd_tls tls;
	struct nd_spool spool;
	struct nd_destinations destinations;
};

struct nd_link {
	struct nd_sender *sender;
	struct nd_destination *destination;
	unsigned number; /* among those of its destination */
	struct nd_drain *drain;
	int own_interface;
	unsigned sharers; /* links that use its node's reserve */

	pthread_t thread;
	struct nd_loop *loop;
	struct nd_worker_place workers;
	struct nd_disk_queue *disk_queue;
	struct nd_turn turn;
	struct nd_timer tick;
	struct nd_task stop;
	uint64_t stop_by; /* 0 until it is told to */
	bool started, stopped;
	uint64_t wanted_until; /* after that it stands by, with no connection */
	struct nd_task nudge;
	atomic_bool is_nudged;
	_Atomic enum nd_health health;

	struct cds_list_head sent, unsent;
	struct cds_list_head urgent; /* those among them that somebody or some ring waits for */
	uint64_t memory_bytes, parked_bytes;
	uint64_t postponed_count, postponed_bytes;
	uint64_t progress_at; /* when the collector last had nothing to do, or did something */

	/* The most records that one connection has had acknowledged since a record last left the
	 * queue. Only exceeding it counts as progress. */
	uint64_t furthest;

	struct nd_tx_supplier supplier;
	struct nd_tx_connection *connection; /* NULL while the link is down */
	int interface;			     /* that the connection uses */
	unsigned version;
	uint64_t acknowledged_at_progress;

	struct nd_dial dial;
	struct nd_job dial_job;
	bool dialling;
	bool replaces; /* that dial began while it had a connection */
	uint64_t dial_at, dial_pause;
	uint64_t down_since; /* ND_NEVER unless it has failed */

	/* When the collector last could not be reached, hung up or refused. 0 if it has since done
	 * something, or has only been silent. */
	uint64_t failed_at;

	struct nd_spool_queue spool;

	char trouble[256]; /* as last logged */
	bool is_refused;   /* that trouble will not pass by itself */
	uint64_t wire_bytes, delivered_bytes;

	/* For drain threads. */
	struct nd_link_entry entry;
	pthread_mutex_t status_lock; /* a leaf */
	struct nd_link_status status;
};

static inline struct nd_tx_record *nd_link_oldest(struct nd_link *link)
{
	return nd_first_tx_record(&link->sent) ?: nd_first_tx_record(&link->unsent);
}

static inline bool nd_link_has_backlog(struct nd_link *link)
{
	return nd_link_oldest(link) || !nd_spool_queue_is_empty(&link->spool);
}

static inline void nd_link_wake(struct nd_link *link)
{
	nd_loop_ask_turn(link->loop, &link->turn);
}

/* sender.c. Any thread. */
struct nd_link *nd_sender_link_for(struct nd_sender *sender,
				   const struct nd_destination *destination,
				   const struct nd_sink_request *request);

/* link.c. The host's thread. */
int nd_link_new(struct nd_link **link, struct nd_sender *sender, struct nd_destination *destination,
		struct nd_drain *drain, int interface, struct nd_error *err);
int nd_link_start(struct nd_link *link, struct nd_error *err);
void nd_link_ask_to_stop(struct nd_link *link);
void nd_link_free(struct nd_link *link);  /* waits for one that was started */
void nd_link_nudge(struct nd_link *link); /* any thread: has it take a turn */

/* queue.c */
void nd_link_submit(struct nd_link *link, struct nd_tx_record *record); /* any thread */
void nd_link_unqueue(struct nd_link *link, struct nd_tx_record *record);
void nd_link_return_record(struct nd_link *link, struct nd_tx_record *record);
void nd_link_give_up_if_stuck(struct nd_link *link);
void nd_link_spill_if_due(struct nd_link *link);
extern const struct nd_spool_queue_ops nd_link_spool_ops;

/* delivery.c */
void nd_link_keep_connected(struct nd_link *link);
void nd_link_adopt_connection(struct nd_link *link, struct nd_transport *transport);
void nd_link_drop_connection(struct nd_link *link, const struct nd_error *why); /* or NULL */
void nd_link_exchange(struct nd_link *link); /* reads replies, and sends */
void nd_link_note_delivery(struct nd_link *link, uint64_t bytes);

/* sender_chunk.c */
int nd_sender_chunk_new(struct nd_output *output, const struct nd_chunk_request *request,
			struct nd_trace_chunk **chunk, struct nd_error *err);

/* sender_sink.c. `record` has what all the stream's records share; its first two names must outlive
 * the sink. `gone` is called just before the sink is freed. NULL without memory. A stream
 * that goes on from an earlier engine may change `link`. */
struct nd_sink *nd_sender_sink_new(struct nd_link **link, const struct nd_record *record,
				   struct nd_slot_parent kept, void (*gone)(void *argument),
				   void *argument);
