/* SPDX-License-Identifier: GPL-2.0-only */
/* A copy of the engine's counters at one moment. Counters only ever rise: those of nodes and sinks
 * include streams that have ended. Taking it never waits for a disk. */
#pragma once

#include "common/error.h"
#include "config/network.h"
#include "consumerd/formats/sidecar/loss.h"

#include <net/if.h>
#include <sys/types.h>
#include <time.h>
#include <urcu/list.h>

struct nd_engine;

struct nd_tally {
	uint64_t stored_bytes, stored_packets;
	uint64_t parked_bytes; /* ever copied to the reserve, to wait for a sink */
	uint64_t kept_bytes;   /* likewise, as history */
	struct nd_loss_count lost[ND_CAUSE_COUNT];
	struct nd_decoded_count decoded[ND_CAUSE_COUNT];
	uint64_t uncounted_gaps; /* losses of which only the time is known */
	uint64_t cuts;		 /* times that a stream was left while its tracer went on */
	uint64_t incidents[ND_INCIDENT_COUNT];
};

void nd_tally_add(struct nd_tally *total, const struct nd_tally *more);

/* A gap without a count appears as a packet, so that whoever watches the counts sees it. */
struct nd_loss_count nd_tally_lost(const struct nd_tally *tally, enum nd_cause cause);
struct nd_decoded_count nd_tally_decoded(const struct nd_tally *tally);

struct nd_node_status {
	int node;
	struct nd_tally tally;
	uint64_t reserve_size, reserve_used, reserve_peak;
	uint64_t history_bytes, history_budget;
	bool reserve_claimed; /* at start, as opposed to when needed */
	bool reserve_locked;
	size_t stream_count, stalled_count;
};

/* The writes of one node to one file system. */
struct nd_sink_status {
	int node;
	char *path; /* the configured disk, or else the mount point */
	uint64_t stored_bytes, failed_writes;
	unsigned writes_in_flight;
	uint64_t busy_for; /* age of its oldest pending operation, in nanoseconds */
	int error;	   /* the errno of its last write or creation; 0 if that succeeded */
};

enum {
	ND_STALL_REASON_SIZE = 96
};

/* A ring in which a writer has stopped or died. */
struct nd_stall_status {
	enum nd_stall_state {
		ND_NOT_STALLED,
		ND_STALL_WAITING, /* for evidence that the writer has gone */
		ND_STALL_REPAIRING,
		ND_STALL_LEFT, /* the writer has gone, and repairs are off */
	} state;
	uint64_t packet, duration;
	char reason[ND_STALL_REASON_SIZE]; /* for waiting; may be "" */
};

struct nd_stream_status {
	uint64_t id; /* no other stream of this process ever has it */
	int node;
	unsigned cpu;
	char *name;	  /* "session 0, uid/1000/64-bit/chan_3"; holds users' text */
	char session[64]; /* its name; "" if unknown */
	char *sink_path;  /* that of one of its node's sinks; NULL while it writes nowhere */
	struct nd_tally tally;
	uint64_t ring_size; /* 0 if the tracer does not say */
	uint64_t ring_used, reserve_used, history_bytes;
	struct nd_stall_status stall;
	bool outlives_engine;
};

/* A sender's connection to its collector, seen from either end. */
struct nd_link_status {
	uint64_t id; /* a sender's links count from 0; a collector never repeats one */
	int node;
	bool incoming, connected;
	bool stands_by; /* for a collector that is not in use; such a link is left out */
	char peer[336]; /* holds a sender's text */
	char interface[IF_NAMESIZE];
	char error[256];		   /* why it is down, or the spool unusable; else "" */
	uint64_t wire_bytes;		   /* after compression */
	uint64_t delivered_bytes;	   /* of packets that are durable at the collector */
	uint64_t memory_bytes;		   /* of those that are not yet */
	uint64_t spool_bytes, spool_limit; /* all links share the limit */
};

/* One of a sender's collectors. While it is neither up nor down, no link has tried it lately. */
struct nd_collector_status {
	struct nd_peer_text name;
	bool is_up, is_down;
	unsigned open_chunks;
};

/* A machine that sends to this collector, or has done so. Times are 0 if unknown. */
struct nd_host_status {
	char name[ND_HOST_NAME_SIZE];
	bool connected;
	time_t last_seen, certificate_expires;
	uint64_t delivered_bytes; /* to this process */
	uint64_t stored_bytes;	  /* on the disks now */
	struct nd_loss_count lost;
	bool has_told_spool;
	uint64_t spool_bytes, spool_limit;
	const char *must_wait; /* a constant, or NULL */
};

struct nd_disk_status {
	char path[PATH_MAX];
	dev_t device;
	uint64_t size, free;
};

/* Puts a link in the status, from its drain thread's list. */
struct nd_link_entry {
	struct cds_list_head link;
	void (*describe)(struct nd_link_entry *entry, struct nd_link_status *status);
};

/* Something that was asked for and could not be had, such as a channel too large for the memory. */
struct nd_refusal {
	time_t time;
	char text[512];
};

enum {
	ND_KEPT_REFUSALS = 16
};

struct nd_status {
	uint64_t taken_at; /* nd_now() */
	struct nd_node_status *nodes;
	struct nd_sink_status *sinks;
	struct nd_stream_status *streams; /* of events; metadata is left out */
	struct nd_link_status *links;
	size_t node_count, sink_count, stream_count, link_count;

	uint64_t refused;			      /* ever */
	struct nd_refusal refusals[ND_KEPT_REFUSALS]; /* the latest, oldest first */
	size_t refusal_count;

	size_t ring_claims, ring_claims_ready; /* entries of the `rings` key; those not in use */

	bool earlier_run_cut; /* the service sets these, from its run mark */
	pid_t orphaned_daemon;
	uint64_t restarts, away; /* and these from its keepers; the latter in nanoseconds */

	/* A sender or a collector adds these. */
	time_t certificate_expires;				  /* 0 in plain text */
	struct nd_collector_status collectors[ND_MAX_COLLECTORS]; /* as this host ranks them */
	struct nd_host_status *hosts;
	struct nd_disk_status *disks;
	size_t collector_count, host_count, disk_count;
	bool is_collector;

	struct nd_archive_status {
		bool configured; /* the engine leaves all of this zero */
		uint64_t waiting, uploaded, uploaded_bytes, failures;
		char error[sizeof((struct nd_error){0}.text)];
	} archive;

	struct nd_flight_status {
		bool configured; /* likewise */
		uint64_t firings, held_off;
		uint64_t written, incomplete, refused, waiting; /* snapshots */
	} flight;
};

/* Any thread but a drain's. Deinit after a failure too. */
int nd_status_take(struct nd_status *status, struct nd_engine *engine, struct nd_error *err);
void nd_status_deinit(struct nd_status *status);
