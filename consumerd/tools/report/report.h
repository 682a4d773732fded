/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes a report: the survey finds the files, the account of each stream finds its gaps, and the
 * advice sizes rings and the reserve for them. */
#pragma once

#include "consumerd/tools/trace/survey/model.h"

#include <stdio.h>

/* `subbuf_count` stands in where a trace does not record it; 0 to have it estimated. Fails only if
 * `path` holds no trace. Deinitialize the report in any case. */
int nd_report_init(struct nd_report *report, const char *path, uint64_t subbuf_count,
		   struct nd_error *err);

/* Only the losses, the endings and what LTTng stored. A folder with no trace gives an empty report.
 */
void nd_report_count(struct nd_report *report, const char *path);

/* The channel that was cut earliest, or NULL. */
const struct nd_report_channel *nd_report_first_cut(const struct nd_report *report);

/* account.c: finds a stream's gaps. Packets carry a running count of discarded events and a
 * sequence number, so a step in either is a loss. Journals tell of the same losses, with their
 * causes, and of those that no later packet reveals. What no journal explains has an unknown cause.
 */

/* Reads the stream's files, and fills in all but its event size. `channel_begin` dates the losses
 * of a stream without packets; UINT64_MAX if it is unknown. */
void nd_stream_account(struct nd_report *report, struct nd_report_stream *stream,
		       uint64_t channel_begin);

/* reconcile.c: most losses appear twice: in a journal, and as a step in the packets' counters. */

struct nd_losses {
	struct nd_loss *items;
	size_t count;
};

/* Subtracts from the steps the losses that the stream's journals already gave as gaps. `outside`
 * are the steps across absent packets. Each list is in order of time. */
void nd_reconcile(const struct nd_report_stream *stream, struct nd_losses *steps,
		  struct nd_losses *outside);

/* incidents.c: what the journals say of stalled rings. */

/* Puts a stream's incidents in order of time. Snapshots repeat a salvage, which is kept once. */
void nd_stream_order_incidents(struct nd_report_stream *stream);

bool nd_channel_has_incidents(const struct nd_report_channel *channel);

/* Plain text for both the text and the page. They write nothing if there is nothing to tell. */
void nd_channel_write_incident_totals(const struct nd_report_channel *channel, FILE *out);
void nd_channel_write_incidents(const struct nd_report_channel *channel, FILE *out);

/* event_size.c: the tracer counts lost events, but rings are sized in bytes. So the packet before a
 * stream's largest gap is decoded, to find the mean size of an event. */

/* Measures the streams that lost most. The others get the largest size found in their channel. */
void nd_report_measure_events(struct nd_report *report);

/* advice.c: the ring and reserve sizes that would have been enough. docs/report.md gives the
 * reasoning. */

/* Fills in each channel's advice, and the reserve's. Reads no file. `subbuf_count` stands in where
 * a trace does not record it; 0 to have it estimated. */
void nd_report_advise(struct nd_report *report, uint64_t subbuf_count);

static inline uint64_t nd_ring_bytes(struct nd_ring_shape ring)
{
	return ring.subbuf_size * ring.subbuf_count;
}
