/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/report/words.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/printable.h"
#include "common/units.h"
#include "consumerd/dat/names.h"
#include "consumerd/report/advice.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define SAFE_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.+:,"

char *nd_readable(const char *text)
{
	return nd_allocated(nd_printable(text));
}

ND_PRINTF(2, 3) static void append(struct nd_phrase *phrase, const char *format, ...)
{
	size_t length = strlen(phrase->text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(phrase->text + length, sizeof(phrase->text) - length, format, arguments);
	va_end(arguments);
}

struct nd_phrase nd_say_count(uint64_t count)
{
	struct nd_phrase phrase = {0};
	uint64_t scale = 1;

	while (count / scale >= 1000)
		scale *= 1000;
	append(&phrase, "%" PRIu64, count / scale);
	while ((scale /= 1000) > 0)
		append(&phrase, ",%03" PRIu64, count / scale % 1000);
	return phrase;
}

struct nd_phrase nd_say_amount(uint64_t count, const char *noun)
{
	struct nd_phrase phrase = nd_say_count(count);

	append(&phrase, " %s%s", noun, count == 1 ? "" : "s");
	return phrase;
}

struct nd_phrase nd_say_duration(uint64_t nanoseconds)
{
	struct nd_phrase phrase = {0};
	double seconds = (double)nanoseconds / ND_SECOND;

	if (seconds < 1)
		append(&phrase, "%.*f ms", seconds < 0.01 ? 2 : 0, seconds * 1000);
	else if (seconds < 600)
		append(&phrase, "%.2f s", seconds);
	else if (seconds < 3 * 3600)
		append(&phrase, "%.1f min", seconds / 60);
	else
		append(&phrase, "%.1f h", seconds / 3600);
	return phrase;
}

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
	append(&phrase, "%s", more ? "at least " : "");
	if (lost.events > 0)
		append(&phrase, "%s%s", nd_say_amount(lost.events, "event").text,
		       lost.packets > 0 ? ", and " : "");
	if (lost.decoded.packets > 0)
		append(&phrase, "%s that held %s%s",
		       nd_say_amount(lost.decoded.packets, "packet").text,
		       nd_say_amount(lost.decoded.events, "event").text,
		       undecoded > 0 ? ", and " : "");
	if (undecoded > 0)
		append(&phrase, "%s whose events cannot be counted",
		       nd_say_amount(undecoded, "packet").text);
	return phrase;
}

struct nd_phrase nd_say_events(struct nd_loss_total lost)
{
	struct nd_phrase phrase = nd_say_count(lost.events);

	if (lost.uncounted_gaps > 0 && lost.events == 0)
		return (struct nd_phrase){"unknown"};
	append(&phrase, "%s", lost.uncounted_gaps > 0 ? "+" : "");
	return phrase;
}

struct nd_phrase nd_say_channel(const struct nd_report_channel *channel)
{
	const struct nd_trace_metadata *metadata = channel->metadata;
	ND_CLEANUP(nd_freep) char *name = nd_readable(channel->name);
	struct nd_phrase phrase = {0};

	if (metadata->ftrace && strcmp(name, ND_FTRACE_DOMAIN) != 0)
		append(&phrase, "ftrace instance %s", name);
	else if (metadata->ftrace)
		append(&phrase, "ftrace");
	else
		append(&phrase, "%s %s", metadata->kernel ? "Kernel channel" : "Channel", name);
	if (*metadata->session)
		append(&phrase, " of session %s", metadata->session);
	if (*metadata->host)
		append(&phrase, " on %s", metadata->host);
	if (channel->folder->foreign) {
		ND_CLEANUP(nd_freep) char *path = nd_readable(channel->folder->path);

		append(&phrase, ", in %s", path);
	}
	return phrase;
}

struct nd_phrase nd_say_extent(const struct nd_report_channel *channel)
{
	struct nd_phrase phrase = {0};

	append(&phrase, "%s in %s", nd_size_format(channel->bytes).text,
	       nd_say_amount(channel->streams.count, "stream").text);
	if (channel->end > 0)
		append(&phrase, ", over %s from %s",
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
		append(&phrase, "%" PRIu64 ".%06" PRIu64, time / ND_SECOND,
		       time % ND_SECOND / ND_MICROSECOND);
		return phrase;
	}
	if (!nd_has_seconds(channel) || !localtime_r(&seconds, &local)) {
		append(&phrase, "tick %" PRIu64, time);
		return phrase;
	}
	strftime(phrase.text, sizeof(phrase.text), "%F %T", &local);
	append(&phrase, ".%03" PRIu64 " %s", time % ND_SECOND / ND_MILLISECOND, local.tm_zone);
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
	append(phrase, "%" PRIu64 "%s", bytes, units[unit]);
}

/* Bytes that cannot be shown need $'...'. Nothing in it ends the quotes, even in a shell that lacks
 * that form. */
static void append_quoted(struct nd_phrase *phrase, const char *word)
{
	ND_CLEANUP(nd_freep) char *shown = nd_readable(word);
	bool escaped = strcmp(shown, word) != 0;

	if (word[strspn(word, SAFE_IN_SHELL)] == '\0') {
		append(phrase, "%s", word);
		return;
	}
	append(phrase, escaped ? "$'" : "'");
	for (; *word; word++)
		if (escaped && !strchr(SAFE_IN_SHELL, *word))
			append(phrase, "\\x%02x", (unsigned char)*word);
		else
			append(phrase, *word == '\'' ? "'\\%c'" : "%c", *word);
	append(phrase, "'");
}

static void append_shape(struct nd_phrase *phrase, struct nd_ring_shape ring)
{
	append(phrase, " --subbuf-size=");
	append_size(phrase, ring.subbuf_size, (const char *const[]){"", "k", "M", "G"});
	append(phrase, " --num-subbuf=%" PRIu64, ring.subbuf_count);
}

/* It makes its own channel, so its user has no use for an lttng command. */
static bool is_from_record(const struct nd_report_channel *channel)
{
	return strcmp(channel->metadata->session, "numadrain") == 0 &&
	       strcmp(channel->name, "channel0") == 0 && !channel->metadata->kernel;
}

struct nd_phrase nd_say_command(const struct nd_report_channel *channel, struct nd_ring_shape ring)
{
	struct nd_phrase phrase = {0};

	if (channel->metadata->ftrace) {
		append(&phrase, "buffer: ");
		append_size(&phrase, nd_ring_bytes(ring),
			    (const char *const[]){"", "KiB", "MiB", "GiB"});
		append(&phrase, "  # under `ftrace`, or as record's --buffer");
		return phrase;
	}
	if (is_from_record(channel)) {
		append(&phrase, "numadrain record");
		append_shape(&phrase, ring);
		append(&phrase, " -- COMMAND");
		return phrase;
	}
	append(&phrase, "lttng enable-channel %s%s%s",
	       channel->metadata->kernel ? "--kernel" : "--userspace",
	       channel->metadata->per_process ? " --buffers-pid" : "",
	       channel->advice.overwrite ? " --overwrite" : "");
	append_shape(&phrase, ring);
	append(&phrase, *channel->name == '-' ? " -- " : " ");
	append_quoted(&phrase, channel->name);
	return phrase;
}

struct nd_phrase nd_say_reserve(uint64_t bytes)
{
	struct nd_phrase phrase = {"reserve: "};

	append_size(&phrase, bytes, (const char *const[]){"", "KiB", "MiB", "GiB"});
	return phrase;
}
