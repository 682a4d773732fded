/* SPDX-License-Identifier: GPL-2.0-only */
/* What a folder of traces holds and lacks. The survey finds the files, the account of each
 * stream finds its gaps, and the advice sizes rings and the reserve for them.
 *
 * Times are nanoseconds since 1970, or on the trace's own clock if its metadata is unreadable. */
#pragma once

#include "common/error.h"
#include "consumerd/engine/loss.h"
#include "consumerd/report/list.h"
#include "consumerd/report/metadata.h"

/* Only `numadrain recover` gives this cause. */
#define ND_CAUSE_CRASH ND_CAUSE_COUNT

/* A gap that no journal explains. */
#define ND_CAUSE_UNKNOWN (ND_CAUSE_CRASH + 1)

/* The end of a gap that lasts as long as its stream. */
#define ND_OPEN_END UINT64_MAX

/* One with a metadata file or a trace.dat: a whole trace, a chunk or a snapshot. */
struct nd_report_folder {
	char *path;
	struct nd_trace_metadata metadata;
	bool indexed; /* snapshots are not */
};

/* A stream file or a journal. */
struct nd_report_file {
	const struct nd_report_folder *folder;
	char *path, *channel; /* any bytes */
	bool is_journal;
	uint32_t cpu;
	uint64_t stream_class, sequence; /* of its first packet; for ftrace, its first time */
	struct {
		uint64_t offset, size;
		size_t page_size;
	} pages; /* ftrace's, within a trace.dat */
};

struct nd_report_delay {
	uint64_t begin, end;
	uint64_t longest, backlog;
};

/* What a stream was doing just before its largest gap. */
struct nd_report_onset {
	double bytes_per_second; /* 0 if too few packets came before */
	uint64_t packet_bytes;	 /* the fullest of the last few */
	struct {
		const struct nd_report_file *file;
		uint64_t offset, size, event_bytes;
	} sample; /* the last packet with events */
};

/* One CPU's ring, through all its files and chunks. */
struct nd_report_stream {
	const struct nd_report_file *files; /* journals, then stream files in order */
	size_t file_count;
	const char *owner;
	uint32_t cpu;

	uint64_t begin, end;
	uint64_t packets, bytes;
	uint64_t largest_packet;
	uint64_t burst; /* the most bytes within ND_BURST_WINDOW */

	ND_LIST(struct nd_loss) gaps; /* by their beginning */
	struct nd_loss_count lost;
	/* Counted by the tracer, but of a time that the folder does not cover. */
	struct nd_loss_count outside;

	/* From journals. */
	bool has_journal;
	int node;
	uint64_t subbuf_size, subbuf_count, reserve;
	ND_LIST(struct nd_report_delay) delays;
	ND_LIST(struct nd_incident) incidents; /* by their end */

	/* Evidence for the advice. */
	uint64_t unfilled_until;	/* the ring cannot have been full before */
	uint64_t packets_to_first_loss; /* so the ring has no more; 0 if unknown */
	struct nd_report_onset onset;
	double event_size; /* 0 if unknown */
};

struct nd_ring_shape {
	uint64_t subbuf_size, subbuf_count;
};

struct nd_channel_advice {
	struct nd_ring_shape recorded, with_reserve, without_reserve;
	bool size_assumed, count_assumed; /* of `recorded` */
	uint64_t lost_bytes;		  /* an estimate, for the gaps that memory can close */
	bool lost_bytes_by_rate;	  /* for want of an event size */
	bool cause_unknown;		  /* so a reserve may not help */
	bool overwrite;			  /* only that mode loses whole packets to a full ring */
	bool oversized_events;
	bool overloaded; /* the loss went on for most of the recording */
};

/* All the streams of a session's channel, whichever user or process owned them. */
struct nd_report_channel {
	const char *name; /* any bytes */
	const struct nd_trace_metadata *metadata;
	ND_LIST(struct nd_report_stream) streams; /* by CPU */

	uint64_t begin, end;
	uint64_t packets, bytes;
	uint64_t burst, longest_delay, peak_backlog;
	struct nd_loss_count lost, outside, lost_by_cause[ND_CAUSE_UNKNOWN + 1];
	uint64_t incidents[ND_INCIDENT_COUNT];
	struct nd_channel_advice advice;
};

struct nd_reserve_advice {
	bool recorded; /* or else `had` is the default */
	uint64_t had, advised;
};

struct nd_report {
	char *path;
	ND_LIST(struct nd_report_folder *) folders;
	ND_LIST(struct nd_report_file) files;
	ND_LIST(struct nd_report_channel) channels;
	uint64_t packets, bytes;
	struct nd_loss_count lost;
	struct nd_reserve_advice reserve;

	ND_LIST(char *) warnings; /* the first hundred; all are logged */
	bool incomplete;	  /* something could not be read */
};

/* `subbuf_count` stands in where a trace does not record it; 0 to have it estimated. Fails only if
 * `path` holds no trace. Deinitialize the report in any case. */
int nd_report_init(struct nd_report *report, const char *path, uint64_t subbuf_count,
		   struct nd_error *err);
void nd_report_deinit(struct nd_report *report);

static inline bool nd_any_loss(struct nd_loss_count count)
{
	return count.events > 0 || count.packets > 0;
}

/* Damaged counters can be anything, and must not wrap a total round to little. */
static inline uint64_t nd_sum(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

static inline void nd_add_loss(struct nd_loss_count *total, struct nd_loss_count more)
{
	total->events = nd_sum(total->events, more.events);
	total->packets = nd_sum(total->packets, more.packets);
}

static inline uint64_t nd_gap_end(const struct nd_loss *gap, const struct nd_report_stream *stream)
{
	return MIN(gap->end, stream->end);
}

static inline const char *nd_gap_cause_name(enum nd_cause cause)
{
	if (cause == ND_CAUSE_CRASH)
		return "crash";
	return cause == ND_CAUSE_UNKNOWN ? "unknown" : nd_cause_name(cause);
}
