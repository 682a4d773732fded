/* SPDX-License-Identifier: GPL-2.0-only */
/* The `relay` key: an output whose trace chunks are stored by a collector.
 *
 * Each node has a link for each of its interfaces. A link is a thread, pinned to the node, that
 * compresses, encrypts, sends and spools, so that a drain thread only ever copies a packet to the
 * reserve and posts it. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/engine/trace_chunk.h"
#include "consumerd/net/credentials.h"

struct nd_sender;

/* Its sinks take packets from here on, which wait for the start. `notes` is as for
 * nd_destinations_init. */
int nd_sender_new(struct nd_sender **sender, struct nd_engine *engine, const char *notes,
		  struct nd_error *err);

/* Begins to deliver, first what an earlier process left in the spool. With `awaits_spool`, fails
 * with -EBUSY while another process has that, and may then be repeated. */
int nd_sender_start(struct nd_sender *sender, bool awaits_spool, struct nd_error *err);

/* Every chunk must have finished. Goes on delivering for a few seconds, and logs what is left.
 * Accepts NULL. */
void nd_sender_stop(struct nd_sender *sender);

struct nd_output *nd_sender_output(struct nd_sender *sender);

/* Any thread. Adds the collectors. */
void nd_sender_describe(struct nd_sender *sender, struct nd_status *status);

/* Stops its links for good, so that none reads a ring that the next engine has moved on. */
void nd_sender_freeze(struct nd_sender *sender);

/* For a reload. The first is for any thread, can block, and may give credentials after a failure
 * too. The second takes them; links then connect again if they must. */
int nd_sender_load_credentials(const struct nd_sender *sender,
			       const struct nd_tls_settings *settings,
			       struct nd_credentials **credentials, struct nd_error *err);
void nd_sender_replace_credentials(struct nd_sender *sender, struct nd_credentials *credentials);

/* What a start would find wrong with the settings' files, without taking the spool. */
int nd_sender_check(const struct nd_relay_settings *settings, struct nd_error *err);

/* Greets the collectors in turn, and names the one that a session would go to. Fails if one refuses
 * and none accepts. One that cannot be reached is no failure, as there is the spool. */
int nd_sender_probe(const struct nd_plan *plan, struct nd_peer_text *collector,
		    struct nd_error *err);
