/* SPDX-License-Identifier: GPL-2.0-only */
/* The `relay` key: folders whose traces are stored by a collector.
 *
 * Each node has a link for each of its interfaces. A link is a thread, pinned to the node, that
 * compresses, encrypts, sends and spools, so that a drain thread only ever copies a packet to the
 * reserve and posts it. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/engine/trace_chunk.h"

struct nd_relay;

/* Begins to deliver what an earlier process left in the spool. */
int nd_relay_start(struct nd_relay **relay, struct nd_engine *engine, struct nd_error *err);

/* Every folder must have finished. Goes on delivering for a few seconds, and logs what is left.
 * Accepts NULL. */
void nd_relay_stop(struct nd_relay *relay);

struct nd_folder_maker *nd_relay_folders(struct nd_relay *relay);

/* What a start would find wrong with the settings' files, without taking the spool. Sets the name
 * that the collector will know this machine by. */
int nd_relay_check(const struct nd_relay_settings *settings, char name[ND_HOST_NAME_SIZE],
		   struct nd_error *err);
