/* SPDX-License-Identifier: GPL-2.0-only */
/* LTTng traces on disk as cursors: one for each selected stream. Folders with one UUID, which are
 * chunks or snapshots, make one trace, so that a packet in two of them is read once and a gap
 * between them is seen. libbabeltrace2 has a trace open only while one of its cursors is under way.
 */
#pragma once

#include "consumerd/tools/trace/clocks.h"
#include "consumerd/tools/trace/cursor.h"
#include "consumerd/tools/trace/lttng/stand_in.h"
#include "consumerd/tools/trace/reading.h"
#include "consumerd/tools/trace/selection.h"

#include <babeltrace2/babeltrace.h>

/* Also adds each trace's clock offset to `clocks`. */
void nd_lttng_traces_open(struct nd_reading *reading, char *const *folders, size_t count,
			  struct nd_clocks *clocks);

/* live.c. `url` must outlive the reading. */
void nd_live_session_open(struct nd_reading *reading, const char *url);

/* ports.c: inputs of which we know only what libbabeltrace2 says: a cursor for each port of its
 * source. */

/* The folder of a CTF trace whose packets are not laid out as those of LTTng 2.8 and later. */
void nd_ports_open(struct nd_reading *reading, const char *name);

/* Some packets of a live session's trace, whose cursors start at the time `begin`. After success,
 * they own `batch`. */
int nd_ports_open_batch(struct nd_reading *reading, const char *url, struct nd_stand_in *batch,
			uint64_t begin, struct nd_error *err);

/* The folders of one whole trace, with `debug_info` in its contexts. False if that cannot be had.
 */
bool nd_trace_open_with_functions(struct nd_reading *reading, char *const *folders, size_t count);

/* messages.c: turns libbabeltrace2's messages into events and gaps. */

/* Moves the event's time on, and fills in all but its host, channel and CPU if the message is an
 * event or a gap of a selected name and time. The event then points into the message. */
enum nd_step nd_message_decode(const bt_message *message, const struct nd_selection *selection,
			       struct nd_event *event);

/* Sets `*time` if the message begins a packet. */
void nd_message_read_packet_begin(const bt_message *message, uint64_t *time);
