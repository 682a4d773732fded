/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/report/words.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/units.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/tools/report/report.h"

#include <inttypes.h>
#include <string.h>

#define SAFE_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.+:,"

static struct nd_phrase say_span(const struct nd_report_channel *channel, uint64_t span)
{
	return nd_has_seconds(channel) ? nd_say_duration(span) : nd_say_amount(span, "tick");
}

struct nd_phrase nd_say_length(const struct nd_report_channel *channel, const struct nd_loss *gap)
{
	return gap->end == ND_OPEN_END ? (struct nd_phrase){"to the end"}
				       : say_span(channel, gap->end - gap->begin);
}

struct nd_phrase nd_say_loss(struct nd_loss_total lost, bool more)
{
	uint64_t undecoded = lost.packets - MIN(lost.packets, lost.decoded.packets);
	struct nd_phrase phrase = {0};

	more |= nd_is_lower_bound(lost);
	if (lost.events == 0 && lost.packets == 0)
		return more ? (struct nd_phrase){"an unknown number of events"}
			    : (struct nd_phrase){"nothing"};
	nd_phrase_append(&phrase, "%s", more ? "at least " : "");
	if (lost.events > 0)
		nd_phrase_append(&phrase, "%s%s", nd_say_amount(lost.events, "event").text,
				 lost.packets > 0 ? ", and " : "");
	if (lost.decoded.packets > 0)
		nd_phrase_append(&phrase, "%s that held %s%s",
				 nd_say_amount(lost.decoded.packets, "packet").text,
				 nd_say_amount(lost.decoded.events, "event").text,
				 undecoded > 0 ? ", and " : "");
	if (undecoded > 0)
		nd_phrase_append(&phrase, "%s whose events cannot be counted",
				 nd_say_amount(undecoded, "packet").text);
	return phrase;
}

struct nd_phrase nd_say_events(struct nd_loss_total lost)
{
	struct nd_phrase phrase = nd_say_count(lost.events);

	if (lost.uncounted_gaps > 0 && lost.events == 0)
		return (struct nd_phrase){"unknown"};
	nd_phrase_append(&phrase, "%s", lost.uncounted_gaps > 0 ? "+" : "");
	return phrase;
}

struct nd_phrase nd_say_channel(const struct nd_report_channel *channel)
{
	const struct nd_trace_metadata *metadata = channel->metadata;
	ND_CLEANUP(nd_freep) char *name = nd_readable(channel->name);
	struct nd_phrase phrase = {0};

	if (metadata->ftrace && strcmp(name, ND_FTRACE_DOMAIN) != 0)
		nd_phrase_append(&phrase, "ftrace instance %s", name);
	else if (metadata->ftrace)
		nd_phrase_append(&phrase, "ftrace");
	else
		nd_phrase_append(&phrase, "%s %s", metadata->kernel ? "Kernel channel" : "Channel",
				 name);
	if (*metadata->session)
		nd_phrase_append(&phrase, " of session %s", metadata->session);
	if (*metadata->host)
		nd_phrase_append(&phrase, " on %s", metadata->host);
	if (channel->folder->foreign || channel->has_rival) {
		ND_CLEANUP(nd_freep) char *path = nd_readable(channel->folder->path);

		nd_phrase_append(&phrase, ", in %s", path);
	}
	return phrase;
}

struct nd_phrase nd_say_extent(const struct nd_report_channel *channel)
{
	struct nd_phrase phrase = {0};

	nd_phrase_append(&phrase, "%s in %s", nd_size_format(channel->bytes).text,
			 nd_say_amount(channel->streams.count, "stream").text);
	if (channel->end > 0)
		nd_phrase_append(&phrase, ", over %s from %s",
				 say_span(channel, channel->end - channel->begin).text,
				 nd_say_time(channel, channel->begin).text);
	return phrase;
}

const char *nd_say_cause(enum nd_cause cause)
{
	static const char *const words[ND_CAUSE_UNKNOWN + 1] = {
		[ND_CAUSE_RING_FULL] = "ring full",
		[ND_CAUSE_RESERVE_FULL] = "reserve full",
		[ND_CAUSE_DISK_FULL] = "disk full",
		[ND_CAUSE_IO_ERROR] = "I/O error",
		[ND_CAUSE_SPOOL_FULL] = "spool full",
		[ND_CAUSE_RELAY_FAILED] = "relay failed",
		[ND_CAUSE_KILLED_WRITER] = "killed writer",
		[ND_CAUSE_DAMAGED_RING] = "damaged ring",
		[ND_CAUSE_SWITCHED_OFF] = "switched off",
		[ND_CAUSE_RESTART] = "restart",
		[ND_CAUSE_CRASH] = "crash",
		[ND_CAUSE_UNKNOWN] = "unknown",
	};

	return words[cause];
}

struct nd_phrase nd_say_time(const struct nd_report_channel *channel, uint64_t time)
{
	time_t seconds = (time_t)(time / ND_SECOND);
	struct nd_phrase phrase = {0};
	struct tm local;

	if (nd_has_seconds(channel) && !channel->folder->dated) {
		nd_phrase_append(&phrase, "%" PRIu64 ".%06" PRIu64, time / ND_SECOND,
				 time % ND_SECOND / ND_MICROSECOND);
		return phrase;
	}
	if (!nd_has_seconds(channel) || !localtime_r(&seconds, &local)) {
		nd_phrase_append(&phrase, "tick %" PRIu64, time);
		return phrase;
	}
	strftime(phrase.text, sizeof(phrase.text), "%F %T", &local);
	nd_phrase_append(&phrase, ".%03" PRIu64 " %s", time % ND_SECOND / ND_MILLISECOND,
			 local.tm_zone);
	return phrase;
}

struct nd_phrase nd_say_cut_time(const struct nd_report_channel *channel, uint64_t time)
{
	return time > 0 ? nd_say_time(channel, time) : (struct nd_phrase){"the start"};
}

/* Exactly, unlike nd_size_format. */
static void append_size(struct nd_phrase *phrase, uint64_t bytes, const char *const units[4])
{
	size_t unit = 0;

	for (; unit < 3 && bytes > 0 && bytes % 1024 == 0; unit++)
		bytes /= 1024;
	nd_phrase_append(phrase, "%" PRIu64 "%s", bytes, units[unit]);
}

/* Bytes that cannot be shown need $'...'. Nothing in it ends the quotes, even in a shell that lacks
 * that form. */
static void append_quoted(struct nd_phrase *phrase, const char *word)
{
	ND_CLEANUP(nd_freep) char *shown = nd_readable(word);
	bool escaped = strcmp(shown, word) != 0;

	if (word[strspn(word, SAFE_IN_SHELL)] == '\0') {
		nd_phrase_append(phrase, "%s", word);
		return;
	}
	nd_phrase_append(phrase, escaped ? "$'" : "'");
	for (; *word; word++)
		if (escaped && !strchr(SAFE_IN_SHELL, *word))
			nd_phrase_append(phrase, "\\x%02x", (unsigned char)*word);
		else
			nd_phrase_append(phrase, *word == '\'' ? "'\\%c'" : "%c", *word);
	nd_phrase_append(phrase, "'");
}

static void append_shape(struct nd_phrase *phrase, struct nd_ring_shape ring)
{
	nd_phrase_append(phrase, " --subbuf-size=");
	append_size(phrase, ring.subbuf_size, (const char *const[]){"", "k", "M", "G"});
	nd_phrase_append(phrase, " --num-subbuf=%" PRIu64, ring.subbuf_count);
}

/* `numadrain record` creates its own channel, so an lttng command would not help its user. */
static bool is_from_record(const struct nd_report_channel *channel)
{
	return strcmp(channel->metadata->session, "numadrain") == 0 &&
	       strcmp(channel->name, "channel0") == 0 && !channel->metadata->kernel;
}

struct nd_phrase nd_say_command(const struct nd_report_channel *channel, struct nd_ring_shape ring)
{
	struct nd_phrase phrase = {0};

	if (channel->metadata->ftrace) {
		nd_phrase_append(&phrase, "buffer: ");
		append_size(&phrase, nd_ring_bytes(ring),
			    (const char *const[]){"", "KiB", "MiB", "GiB"});
		nd_phrase_append(&phrase, "  # under `ftrace`, or as record's --buffer");
		return phrase;
	}
	if (is_from_record(channel)) {
		nd_phrase_append(&phrase, "numadrain record");
		append_shape(&phrase, ring);
		nd_phrase_append(&phrase, " -- COMMAND");
		return phrase;
	}
	nd_phrase_append(&phrase, "lttng enable-channel %s%s%s",
			 channel->metadata->kernel ? "--kernel" : "--userspace",
			 channel->metadata->per_process ? " --buffers-pid" : "",
			 channel->advice.overwrite ? " --overwrite" : "");
	append_shape(&phrase, ring);
	nd_phrase_append(&phrase, *channel->name == '-' ? " -- " : " ");
	append_quoted(&phrase, channel->name);
	return phrase;
}

struct nd_phrase nd_say_reserve(uint64_t bytes)
{
	struct nd_phrase phrase = {"reserve: "};

	append_size(&phrase, bytes, (const char *const[]){"", "KiB", "MiB", "GiB"});
	return phrase;
}

struct nd_phrase nd_say_cpu(const struct nd_report_stream *stream)
{
	struct nd_phrase phrase = {0};

	if (stream->per_channel)
		return (struct nd_phrase){"all"};
	nd_phrase_append(&phrase, "%" PRIu32, stream->cpu);
	return phrase;
}
