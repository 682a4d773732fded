/* SPDX-License-Identifier: GPL-2.0-only */
/* The receiving end of the `relay` key. It gives each connection to a drain thread, which receives
 * its packets into the node's reserve and stores them through file sinks.
 *
 * Threads: that of `loop`. */
#pragma once

#include "consumerd/archive/archive.h"
#include "consumerd/engine/engine.h"
#include "consumerd/net/credentials.h"

struct nd_collector;

/* `archive` may be NULL. */
int nd_collector_start(struct nd_collector **collector, struct nd_engine *engine,
		       struct nd_loop *loop, struct nd_archive *archive, struct nd_error *err);

/* Takes `credentials`, which may be NULL. Within a second, it drops the senders that they refuse.
 */
void nd_collector_reload(struct nd_collector *collector, const struct nd_space_limits *limits,
			 struct nd_credentials *credentials);

/* Any thread. Adds the hosts and the disks. */
int nd_collector_describe(struct nd_collector *collector, struct nd_status *status,
			  struct nd_error *err);

/* Takes no more connections, and has the present ones store what they have and end. */
void nd_collector_close(struct nd_collector *collector);
bool nd_collector_is_busy(const struct nd_collector *collector);

/* Once it is not busy. Accepts NULL. */
void nd_collector_free(struct nd_collector *collector);

/* What a start would find wrong with the settings' files. */
int nd_collector_check(const struct nd_collect_settings *settings, struct nd_error *err);
