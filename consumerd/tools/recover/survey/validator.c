/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/survey/validator.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/units.h"
#include "consumerd/decode/graph.h"
#include "consumerd/formats/ctf/metadata.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#define BATCH_SIZE (32 * ND_MIB)
#define PLACEHOLDER "numadrain:undescribed"

/* Tracers number their events from 0, so an id far above the declared ones means corrupt data. A
 * few placeholders are tried first, because many are slow to parse. */
enum {
	FEW_MISSING_EVENTS = 64,
	MAX_MISSING_EVENTS = 4096,
};

static int resize(int fd, uint64_t size, struct nd_error *err)
{
	return ftruncate(fd, (off_t)size) < 0 ? nd_fail(err, -errno, "decoding it") : 0;
}

int nd_validator_use_metadata(struct nd_validator *validator, const struct nd_bytes *text,
			      struct nd_error *err)
{
	validator->text = nd_ctf_text(text->data, text->size);
	validator->syntax = nd_ctf_syntax_of(validator->text);
	validator->state = text->size > 0 ? ND_METADATA_UNTRIED : ND_METADATA_USELESS;
	if (validator->syntax == &nd_ctf_2_syntax && nd_graph_check_ctf_2(err) < 0)
		validator->state = ND_METADATA_TOO_NEW;

	const char *signature = validator->syntax->signature;
	if (resize(validator->decoder.metadata, 0, err) < 0 ||
	    nd_write_at(validator->decoder.metadata, signature, strlen(signature), 0, err) < 0)
		return err->code;
	return nd_write_at(validator->decoder.metadata, text->data, text->size, strlen(signature),
			   err);
}

/* Some fifty times what an idle machine needs. */
static uint64_t time_allowed(uint64_t size)
{
	return (60 + 2 * size / ND_MIB) * ND_SECOND;
}

static int copy_packet(struct nd_validator *validator, int file,
		       const struct nd_found_packet *packet, uint64_t *end, struct nd_error *err)
{
	struct nd_packet_header header = packet->header;
	uint64_t size = nd_found_packet_content(packet);
	uint8_t block[64 * 1024];

	for (uint64_t done = 0, step; done < size; done += step) {
		const uint8_t *bytes = packet->bytes ? packet->bytes + done : block;

		step = MIN(sizeof(block), size - done);
		if ((!packet->bytes &&
		     nd_file_read_at(file, block, step, packet->offset + done, err) < 0) ||
		    nd_write_at(validator->decoder.packets, bytes, step, *end + done, err) < 0)
			return err->code;
	}
	header.packet_bits = nd_found_packet_min_extent(packet) * 8;
	if (nd_write_at(validator->decoder.packets, &header, MIN(sizeof(header), size), *end, err) <
	    0)
		return err->code;
	*end += nd_found_packet_min_extent(packet);
	return resize(validator->decoder.packets, *end, err);
}

/* Decodes the packets together, and returns one verdict for all. */
static int try_packets(struct nd_validator *validator, int file,
		       const struct nd_found_packet *packets, size_t count, struct nd_error *err)
{
	struct nd_decode_request request = {.count = count,
					    .in_order = true,
					    .is_open = count > 0 && packets->open,
					    .stop_event = PLACEHOLDER};
	struct nd_decoding result;
	uint64_t end = 0;

	if (resize(validator->decoder.packets, 0, err) < 0)
		return err->code;
	for (size_t i = 0; i < count; i++) {
		if (copy_packet(validator, file, &packets[i], &end, err) < 0)
			return err->code;
		request.largest_packet =
			MAX(request.largest_packet, nd_found_packet_content(&packets[i]));
	}
	request.timeout = time_allowed(end);

	int r = nd_decode(&validator->decoder, &request, &result);
	if (r < 0 && r != -EBADMSG)
		return (*err = result.error).code;
	validator->last_time = result.last_time;
	if (count > 0 && result.met_stop_event &&
	    (packets->open || result.last_time <= packets->header.end))
		return ND_UNDESCRIBED;
	return r == 0 ? ND_WHOLE : ND_TORN;
}

/* Checks the metadata alone, so that no packet is called torn because the metadata does not
 * parse. */
static int try_metadata(struct nd_validator *validator, struct nd_error *err)
{
	int verdict = try_packets(validator, -1, NULL, 0, err);

	validator->state = verdict == ND_WHOLE ? ND_METADATA_PARSES : ND_METADATA_USELESS;
	return verdict;
}

static bool declares_stream(const struct nd_validator *validator, uint64_t stream_class)
{
	struct nd_ctf_text rest = validator->text;

	for (struct nd_ctf_class stream;
	     validator->syntax->next_class(&rest, ND_CTF_STREAM, &stream);)
		if (stream.id == stream_class)
			return true;
	return false;
}

static void declare_placeholders(const struct nd_validator *validator, uint32_t stream_class,
				 size_t count, struct nd_bytes *more)
{
	struct nd_ctf_text rest = validator->text;
	bool declared[UINT16_MAX + 1] = {0};
	size_t end = count;

	for (struct nd_ctf_class event; validator->syntax->next_class(&rest, ND_CTF_EVENT, &event);)
		if (event.id <= UINT16_MAX && event.stream_class == stream_class) {
			declared[event.id] = true;
			end++;
		}
	for (size_t id = 0; id < MIN(end, ND_ARRAY_SIZE(declared)); id++) {
		char line[160];

		validator->syntax->declare_event(line, sizeof(line), PLACEHOLDER,
						 (struct nd_ctf_class){id, stream_class});
		if (!declared[id])
			nd_bytes_append(more, line, strlen(line));
	}
}

static int try_with_placeholders(struct nd_validator *validator, int file,
				 const struct nd_found_packet *packet, size_t count,
				 struct nd_error *err)
{
	uint64_t size = strlen(validator->syntax->signature) +
			(uint64_t)(validator->text.end - validator->text.at);
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes more = {0};

	declare_placeholders(validator, packet->header.stream_class, count, &more);

	int verdict = nd_write_at(validator->decoder.metadata, more.data, more.size, size, err)
			      ?: try_packets(validator, file, packet, 1, err);
	return resize(validator->decoder.metadata, size, err) ?: verdict;
}

/* Returns the verdict on a packet that failed to decode. */
static int explain_failure(struct nd_validator *validator, int file,
			   const struct nd_found_packet *packet, struct nd_error *err)
{
	if (!declares_stream(validator, packet->header.stream_class))
		return ND_UNDESCRIBED;

	int verdict = try_with_placeholders(validator, file, packet, FEW_MISSING_EVENTS, err);
	if (verdict != ND_TORN)
		return verdict;
	return try_with_placeholders(validator, file, packet, MAX_MISSING_EVENTS, err);
}

static int judge_batch(struct nd_validator *validator, int file, struct nd_found_packet *packets,
		       size_t count, struct nd_error *err)
{
	int verdict = validator->state == ND_METADATA_USELESS
			      ? ND_UNDESCRIBED
			      : try_packets(validator, file, packets, count, err);

	if (verdict < 0 || (verdict != ND_WHOLE && validator->state == ND_METADATA_UNTRIED &&
			    try_metadata(validator, err) < 0))
		return err->code;
	if (validator->state == ND_METADATA_USELESS)
		verdict = ND_UNDESCRIBED;
	else if (verdict != ND_WHOLE && count > 1)
		return judge_batch(validator, file, packets, count / 2, err)
			       ?: judge_batch(validator, file, packets + count / 2,
					      count - count / 2, err);
	else if (verdict != ND_WHOLE)
		verdict = explain_failure(validator, file, packets, err);
	if (verdict < 0)
		return verdict;
	for (size_t i = 0; i < count; i++)
		packets[i].verdict = verdict;
	if (packets->open && verdict == ND_WHOLE)
		packets->header.end = validator->last_time;
	return 0;
}

/* Without a decoder, only packets that show no sign of a crash can be judged. */
static int trust_packets(struct nd_found_packet *packets, size_t count, struct nd_error *err)
{
	for (size_t i = 0; i < count; i++) {
		if (packets[i].open || packets[i].may_be_unwritten)
			return nd_graph_check_ctf_2(err);
		packets[i].verdict = ND_WHOLE;
	}
	return 0;
}

int nd_validate_packets(struct nd_validator *validator, int file, struct nd_found_packet *packets,
			size_t count, struct nd_error *err)
{
	if (validator->state == ND_METADATA_TOO_NEW)
		return trust_packets(packets, count, err);
	for (size_t first = 0, end; first < count; first = end) {
		uint64_t size = nd_found_packet_min_extent(&packets[first]);

		for (end = first + 1;
		     end < count && !packets[first].open && !packets[end].open && size < BATCH_SIZE;
		     end++)
			size += nd_found_packet_min_extent(&packets[end]);
		if (judge_batch(validator, file, packets + first, end - first, err) < 0)
			return err->code;
	}
	return 0;
}
