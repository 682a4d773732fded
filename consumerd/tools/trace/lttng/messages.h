/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns libbabeltrace2's messages into events and gaps. */
#pragma once

#include "consumerd/tools/trace/cursor.h"
#include "consumerd/tools/trace/selection.h"

#include <babeltrace2/babeltrace.h>

/* Moves the event's time on, and fills in all but its host, channel and CPU if the message is an
 * event or a gap of a selected name and time. The event then points into the message. */
enum nd_step nd_message_decode(const bt_message *message, const struct nd_selection *selection,
			       struct nd_event *event);

/* Sets `*time` if the message begins a packet. */
void nd_message_read_packet_begin(const bt_message *message, uint64_t *time);
