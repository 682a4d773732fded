/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/status/print.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "common/list.h"
#include "common/units.h"
#include "consumerd/tools/status/sample.h"

#include <inttypes.h>
#include <string.h>

static void number_cell(FILE *out, json_object *item, const char *key)
{
	fprintf(out, "%" PRIu64 "\t", nd_sample_number(item, key));
}

static void size_cell(FILE *out, json_object *item, const char *key)
{
	fprintf(out, "%s\t", nd_size_format(nd_sample_number(item, key)).text);
}

static void flow_cells(FILE *out, json_object *item)
{
	fprintf(out, "%s/s\t",
		nd_size_format(nd_sample_number(item, "stored_bytes_per_second")).text);
	size_cell(out, item, "stored_bytes");
}

static void print_reserve(FILE *out, json_object *node)
{
	uint64_t size = nd_sample_number(node, "reserve_bytes");
	const char *kind = !nd_sample_number(node, "reserve_claimed") ? "on demand"
			   : nd_sample_number(node, "reserve_locked") ? "locked"
								      : "not locked";

	if (size == 0) {
		fputs("off\n", out);
		return;
	}
	fprintf(out, "%s of %s (%s), peak %s\n",
		nd_size_format(nd_sample_number(node, "reserve_used_bytes")).text,
		nd_size_format(size).text, kind,
		nd_size_format(nd_sample_number(node, "reserve_peak_bytes")).text);
}

static void print_nodes(FILE *out, json_object *sample)
{
	json_object *node;

	fputs("\nNODE\tSTREAMS\tRATE\tSTORED\tRESERVE\n", out);
	nd_sample_for_each(node, sample, "nodes") {
		number_cell(out, node, "node");
		number_cell(out, node, "stream_count");
		flow_cells(out, node);
		print_reserve(out, node);
	}
}

/* An object, or NULL if nothing is lost. */
static json_object *losses_of(json_object *item)
{
	json_object *losses = json_object_object_get(item, "losses");

	return json_object_is_type(losses, json_type_object) && json_object_object_length(losses)
		       ? losses
		       : NULL;
}

static void print_losses(FILE *out, json_object *sample)
{
	json_object *node;
	size_t rows = 0;

	nd_sample_for_each(node, sample, "nodes") {
		if (!losses_of(node))
			continue;
		json_object_object_foreach(losses_of(node), cause, count) {
			if (rows++ == 0)
				fputs("\nNODE\tLOST EVENTS\tLOST PACKETS\tCAUSE\n", out);
			number_cell(out, node, "node");
			number_cell(out, count, "events");
			number_cell(out, count, "packets");
			nd_sample_print(out, cause);
			fputc('\n', out);
		}
	}
	nd_status_print_verdict(out, sample, rows > 0);
}

static void print_sinks(FILE *out, json_object *sample)
{
	json_object *sink;

	if (nd_sample_count(sample, "sinks") > 0)
		fputs("\nNODE\tRATE\tSTORED\tIN FLIGHT\tOLDEST\tFAILED\tSINK\n", out);
	nd_sample_for_each(sink, sample, "sinks") {
		number_cell(out, sink, "node");
		flow_cells(out, sink);
		number_cell(out, sink, "writes_in_flight");
		fprintf(out, "%.3f s\t", nd_sample_seconds(sink, "busy_ns"));
		number_cell(out, sink, "failed_writes");
		nd_sample_print(out, nd_sample_text(sink, "path"));
		fputc('\n', out);
	}
}

static void print_rest(FILE *out, size_t count, size_t rows)
{
	if (count > rows)
		fprintf(out, "... and %zu more, which --all lists.\n", count - rows);
}

static void delivery_cells(FILE *out, json_object *link)
{
	number_cell(out, link, "node");
	fprintf(out, "%s/s\t%s/s\t",
		nd_size_format(nd_sample_number(link, "delivered_bytes_per_second")).text,
		nd_size_format(nd_sample_number(link, "wire_bytes_per_second")).text);
	size_cell(out, link, "delivered_bytes");
	size_cell(out, link, "memory_bytes");
}

static void print_links(FILE *out, json_object *sample)
{
	json_object *link;

	if (nd_sample_count(sample, "links") > 0)
		fputs("\nNODE\tRATE\tON THE WIRE\tDELIVERED\tIN MEMORY\tIN SPOOL\tCOLLECTOR\n",
		      out);
	nd_sample_for_each(link, sample, "links") {
		delivery_cells(out, link);
		size_cell(out, link, "spool_bytes");
		nd_sample_print(out, nd_sample_text(link, "peer"));
		fputs(*nd_sample_text(link, "interface") ? " through " : "", out);
		nd_sample_print(out, nd_sample_text(link, "interface"));
		fputs(nd_sample_number(link, "connected") ? "\n" : " (down)\n", out);
	}
}

static void print_senders(FILE *out, json_object *sample, size_t rows)
{
	size_t count = nd_sample_count(sample, "senders");

	if (count > 0)
		fputs("\nNODE\tRATE\tON THE WIRE\tDELIVERED\tIN MEMORY\tSENDER\n", out);
	for (size_t i = 0; i < MIN(count, rows); i++) {
		delivery_cells(out, nd_sample_item(sample, "senders", i));
		nd_sample_print(out, nd_sample_text(nd_sample_item(sample, "senders", i), "peer"));
		fputc('\n', out);
	}
	print_rest(out, count, rows);
}

static bool has_trouble(json_object *host)
{
	return !nd_sample_number(host, "connected") || *nd_sample_text(host, "waits") ||
	       nd_sample_number(host, "lost_events") || nd_sample_number(host, "lost_packets") ||
	       nd_sample_number(host, "spool_bytes") || nd_sample_expires_soon(host);
}

/* Those in trouble come first, and then those that have most. */
static int by_trouble(const void *left, const void *right)
{
	json_object *a = *(json_object *const *)left, *b = *(json_object *const *)right;

	return ND_COMPARE(has_trouble(b), has_trouble(a))
		       ?: ND_COMPARE(nd_sample_number(b, "disk_bytes"),
				     nd_sample_number(a, "disk_bytes"));
}

static void print_host(FILE *out, json_object *host)
{
	const time_t last_seen = (time_t)nd_sample_number(host, "last_seen");
	const time_t expires = (time_t)nd_sample_number(host, "certificate_expires");

	fprintf(out, "%s/s\t",
		nd_size_format(nd_sample_number(host, "delivered_bytes_per_second")).text);
	size_cell(out, host, "disk_bytes");
	number_cell(out, host, "lost_events");
	number_cell(out, host, "lost_packets");
	fprintf(out, "%s\t%.10s\t",
		json_object_object_get(host, "spool_bytes")
			? nd_size_format(nd_sample_number(host, "spool_bytes")).text
			: "-",
		expires ? nd_date_format(expires).text : "-");
	nd_sample_print(out, nd_sample_text(host, "name"));
	if (!nd_sample_number(host, "connected"))
		fprintf(out, " (gone%s%s)", last_seen ? " since " : "",
			last_seen ? nd_date_format(last_seen).text : "");
	else if (*nd_sample_text(host, "waits"))
		fputs(" (must wait)", out);
	fputc('\n', out);
}

static void print_fleet(FILE *out, json_object *sample, size_t rows)
{
	const size_t count = nd_sample_count(sample, "hosts");
	json_object *disk;

	if (nd_sample_count(sample, "disks") > 0)
		fputs("\nSIZE\tFREE\tDISK\n", out);
	nd_sample_for_each(disk, sample, "disks") {
		size_cell(out, disk, "size_bytes");
		size_cell(out, disk, "free_bytes");
		nd_sample_print(out, nd_sample_text(disk, "path"));
		fputc('\n', out);
	}
	if (count == 0)
		return;
	json_object_array_sort(json_object_object_get(sample, "hosts"), by_trouble);
	fputs("\nRATE\tON DISK\tLOST EVENTS\tLOST PACKETS\tIN SPOOL\tCERTIFICATE\tHOST\n", out);
	for (size_t i = 0; i < MIN(count, rows); i++)
		print_host(out, nd_sample_item(sample, "hosts", i));
	print_rest(out, count, rows);
}

/* Streams that are losing or parking data come first, then those with past losses, then the
 * busiest. */
static int by_concern(const void *left, const void *right)
{
	static const char *const keys[] = {
		"lost_events_per_second",  "reserve_used_bytes", "lost_packets", "lost_events",
		"stored_bytes_per_second", "ring_used_bytes",	 "stored_bytes"};
	json_object *a = *(json_object *const *)left, *b = *(json_object *const *)right;

	for (size_t i = 0; i < ND_ARRAY_SIZE(keys); i++) {
		uint64_t x = nd_sample_number(a, keys[i]), y = nd_sample_number(b, keys[i]);

		if (x != y)
			return x > y ? -1 : 1;
	}

	uint64_t x = nd_sample_number(a, "id"), y = nd_sample_number(b, "id");
	return ND_COMPARE(x, y);
}

static void ring_cell(FILE *out, json_object *stream)
{
	uint64_t size = nd_sample_number(stream, "ring_bytes");

	if (size > 0)
		fprintf(out, "%" PRIu64 "%%\t",
			100 * nd_sample_number(stream, "ring_used_bytes") / size);
	else
		size_cell(out, stream, "ring_used_bytes");
}

static void print_causes(FILE *out, json_object *losses)
{
	const char *separator = " (";

	json_object_object_foreach(losses, cause, count) {
		(void)count;
		fputs(separator, out);
		nd_sample_print(out, cause);
		separator = ", ";
	}
	fputc(')', out);
}

/* The session's name takes the place of its number. */
static void print_name(FILE *out, json_object *stream)
{
	const char *name = nd_sample_text(stream, "name"),
		   *session = nd_sample_text(stream, "session");

	nd_sample_print(out, session);
	nd_sample_print(out, *session ? strchrnul(name, ',') : name);
}

static void print_stream(FILE *out, json_object *stream)
{
	number_cell(out, stream, "node");
	flow_cells(out, stream);
	ring_cell(out, stream);
	size_cell(out, stream, "reserve_used_bytes");
	number_cell(out, stream, "lost_events");
	number_cell(out, stream, "lost_packets");
	print_name(out, stream);
	if (losses_of(stream))
		print_causes(out, losses_of(stream));
	fputc('\n', out);
}

static void print_streams(FILE *out, json_object *sample, size_t rows)
{
	size_t count = nd_sample_count(sample, "streams");

	if (count == 0)
		return;
	json_object_array_sort(json_object_object_get(sample, "streams"), by_concern);
	fputs("\nNODE\tRATE\tSTORED\tRING\tIN RESERVE\tLOST EVENTS\tLOST PACKETS\tSTREAM\n", out);
	for (size_t i = 0; i < MIN(count, rows); i++)
		print_stream(out, nd_sample_item(sample, "streams", i));
	print_rest(out, count, rows);
}

static char *tabbed_text(json_object *sample, size_t stream_rows)
{
	ND_CLEANUP(nd_freep) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	nd_status_print_summary(out, sample);
	print_nodes(out, sample);
	print_losses(out, sample);
	print_sinks(out, sample);
	print_links(out, sample);
	print_fleet(out, sample, stream_rows);
	print_senders(out, sample, stream_rows);
	print_streams(out, sample, stream_rows);
	return nd_file_close_text(out, &text) ? ND_TAKE(text) : NULL;
}

char *nd_status_tables(json_object *sample, size_t stream_rows)
{
	ND_CLEANUP(nd_freep) char *tabbed = tabbed_text(sample, stream_rows);
	ND_CLEANUP(nd_freep) char *text = NULL;
	size_t size;
	FILE *out = tabbed ? open_memstream(&text, &size) : NULL;

	if (!out)
		return NULL;
	nd_columns_align(tabbed, out);
	return nd_file_close_text(out, &text) ? ND_TAKE(text) : NULL;
}
