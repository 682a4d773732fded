/* SPDX-License-Identifier: GPL-2.0-only */
/* What a folder of traces holds and lacks.
 *
 * Times are nanoseconds since 1970, or since boot for ftrace, or ticks if the clock's rate is
 * unknown. */
#pragma once

#include "common/error.h"
#include "common/list.h"
#include "consumerd/formats/sidecar/loss.h"
#include "consumerd/tools/trace/survey/metadata.h"

#include <sys/stat.h>

/* How streams ended. The state of a group of streams is the largest of their values. */
enum nd_ended {
	ND_ENDED_IN_ORDER,
	ND_ENDED_UNKNOWN, /* their writer does not say */
	ND_ENDED_NOT_YET, /* they are being written */
	ND_ENDED_CUT,	  /* events may be missing, uncounted, from some time on */
};

/* A folder with a metadata file or a trace.dat: a whole trace, a chunk or a snapshot. */
struct nd_report_folder {
	char *path;
	struct nd_trace_metadata metadata;
	struct stat listed; /* from when its files were listed */
	bool indexed;	    /* snapshots are not */
	bool dated;	    /* its times count from 1970 */
	bool live;	    /* a writer has files open in it */
	bool unfinished;    /* the work folder of an ftrace chunk */
	bool repeated;	    /* a routed folder whose files were also found through their links */
	bool foreign;	    /* no folder, but one instance in a trace.dat of trace-cmd's */
};

/* How a stream's part in one folder ended. */
struct nd_part_ending {
	enum nd_ended ended;
	uint64_t since; /* of a cut; 0 if the folder has nothing of the stream */
	const char *why;
	bool has_ending, has_stale_journal;
};

/* A stream file, or all the dot-files beside a stream. */
struct nd_report_file {
	const struct nd_report_folder *folder;
	char *path, *channel;	      /* any bytes */
	bool is_sidecar;	      /* then `path` ends in the stream's name */
	struct nd_part_ending ending; /* only in the first file of a part */
	uint32_t cpu;
	uint64_t stream_class, sequence; /* of its first packet; for ftrace, its first time */
	struct {
		uint64_t offset, size;
		size_t page_size;
		struct nd_scanned_pages *scanned; /* or NULL */
	} pages;				  /* ftrace's, within a trace.dat */
};

/* A sum of gaps. */
struct nd_loss_total {
	uint64_t events, packets; /* as in struct nd_loss_count */
	struct nd_decoded_count decoded;
	uint64_t uncounted_gaps; /* of which only the times are known */
};

struct nd_report_delay {
	uint64_t begin, end;
	uint64_t longest, backlog;
};

/* One time that a ring was full, before neighbouring gaps are merged. */
struct nd_report_overflow {
	struct nd_loss loss;
	uint64_t stored_before; /* bytes, in all */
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
	const struct nd_report_file *files; /* sidecars, then stream files in order */
	size_t file_count;
	const char *owner;
	uint32_t cpu;
	bool per_channel; /* all CPUs wrote to it */

	uint64_t begin, end;
	uint64_t packets, bytes;
	uint64_t largest_packet;
	uint64_t burst; /* the most bytes within ND_BURST_WINDOW */

	ND_LIST(struct nd_loss) gaps; /* by their beginning */
	struct nd_loss_total lost;
	/* Counted by the tracer, but of a time that the folder does not cover. */
	struct nd_loss_count outside;

	enum nd_ended ended;
	uint64_t cut_since;
	const char *cut_why;

	/* From journals. */
	bool has_journal;
	int node;
	uint64_t subbuf_size, subbuf_count, reserve;
	ND_LIST(struct nd_report_delay) delays;
	ND_LIST(struct nd_incident) incidents; /* by their end */

	/* Evidence for the advice. */
	uint64_t unfilled_until;	/* the ring cannot have been full before */
	uint64_t packets_to_first_loss; /* bounds the sub-buffer count; 0 if unknown */
	ND_LIST(struct nd_report_overflow) overflows; /* in order of time */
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
	double outgrown_at; /* bytes a second at which a drained ring kept overflowing, or 0 */
	bool overloaded;    /* the disk was behind for most of the recording */
};

/* All the streams of a session's channel, whichever user or process owned them. */
struct nd_report_channel {
	const char *name;		       /* any bytes */
	const struct nd_report_folder *folder; /* its first */
	bool has_rival; /* of another trace, so its title needs that folder */
	const struct nd_trace_metadata *metadata;
	ND_LIST(struct nd_report_stream) streams; /* by CPU */

	uint64_t begin, end;
	uint64_t packets, bytes;
	uint64_t burst, longest_delay, peak_backlog;
	struct nd_loss_total lost, lost_by_cause[ND_CAUSE_UNKNOWN + 1];
	struct nd_loss_count outside;
	enum nd_ended ended;
	uint64_t cut_since, cut_streams;
	uint64_t incidents[ND_INCIDENT_COUNT];
	struct nd_channel_advice advice;
};

struct nd_reserve_advice {
	bool recorded; /* or else `had` is the default */
	uint64_t had, advised;
};

/* All but a full report log nothing, and read only the end of an ftrace recording. */
enum nd_report_depth {
	ND_REPORT_FULL,
	ND_REPORT_COUNTS,
	ND_REPORT_ENDINGS, /* of one folder */
};

struct nd_report {
	char *path;
	ND_LIST(struct nd_report_folder *) folders;
	ND_LIST(struct nd_report_file) files;
	ND_LIST(struct nd_report_channel) channels;
	uint64_t packets, bytes;
	struct nd_loss_total lost;
	enum nd_ended ended;
	struct nd_reserve_advice reserve;

	nd_names warnings; /* the first hundred; all are logged */
	bool incomplete;   /* something could not be read */
	enum nd_report_depth depth;
};

void nd_report_deinit(struct nd_report *report);

struct nd_report_folder *nd_report_add_folder(struct nd_report *report, const char *path);
void nd_report_file_deinit(struct nd_report_file *file);
void nd_report_stream_deinit(struct nd_report_stream *stream);

static inline bool nd_any_loss(struct nd_loss_count count)
{
	return count.events > 0 || count.packets > 0;
}

static inline void nd_add_loss(struct nd_loss_count *total, struct nd_loss_count more)
{
	total->events = nd_sum(total->events, more.events);
	total->packets = nd_sum(total->packets, more.packets);
}

static inline void nd_add_total(struct nd_loss_total *total, struct nd_loss_total more)
{
	total->events = nd_sum(total->events, more.events);
	total->packets = nd_sum(total->packets, more.packets);
	total->decoded.packets = nd_sum(total->decoded.packets, more.decoded.packets);
	total->decoded.events = nd_sum(total->decoded.events, more.decoded.events);
	total->uncounted_gaps += more.uncounted_gaps;
}

static inline struct nd_loss_total nd_gap_total(const struct nd_loss *gap)
{
	return (struct nd_loss_total){gap->count.events, gap->count.packets, gap->decoded,
				      !nd_any_loss(gap->count)};
}

static inline bool nd_has_loss(struct nd_loss_total total)
{
	return total.events > 0 || total.packets > 0 || total.uncounted_gaps > 0;
}

/* Whether more events were lost than it counts. */
static inline bool nd_is_lower_bound(struct nd_loss_total total)
{
	return total.uncounted_gaps > 0 || total.decoded.packets < total.packets;
}

/* False if the channel's times are ticks of an unknown length. */
static inline bool nd_has_seconds(const struct nd_report_channel *channel)
{
	return channel->metadata->frequency > 0;
}

static inline uint64_t nd_gap_end(const struct nd_loss *gap, const struct nd_report_stream *stream)
{
	return MIN(gap->end, stream->end);
}
