/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <babeltrace2/babeltrace.h>

/* The times that must be in order in a whole packet; NULL for any other message. */
static inline const bt_clock_snapshot *nd_message_time(const bt_message *message)
{
	switch (bt_message_get_type(message)) {
	case BT_MESSAGE_TYPE_PACKET_BEGINNING:
		return bt_message_packet_beginning_borrow_default_clock_snapshot_const(message);
	case BT_MESSAGE_TYPE_EVENT:
		return bt_message_event_borrow_default_clock_snapshot_const(message);
	case BT_MESSAGE_TYPE_PACKET_END:
		return bt_message_packet_end_borrow_default_clock_snapshot_const(message);
	default:
		return NULL;
	}
}
