/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/packet_check.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/file.h"
#include "consumerd/sources/lttng/ust/requester.h"

#include <errno.h>

#define TIMEOUT (10 * ND_SECOND)

static int fill(int file, const struct iovec *parts, size_t count, uint64_t *size,
		struct nd_error *err)
{
	*size = 0;
	for (size_t i = 0; i < count; i++)
		if (nd_file_append(file, size, parts[i].iov_base, parts[i].iov_len,
				   "copy for the decoder", err) < 0)
			return err->code;
	return 0;
}

static int run_decoder(const struct nd_decoder_input *input, struct iovec text,
		       struct nd_decoding *result)
{
	ND_CLEANUP(nd_decoder_deinit) struct nd_decoder decoder;
	struct nd_decode_request request = {.count = input->count};
	struct nd_error *err = &result->error;
	uint64_t text_size;

	if (nd_decoder_init(&decoder, ND_DECODER_SPAWNS, "/dev/shm", err) < 0 ||
	    fill(decoder.metadata, &text, 1, &text_size, err) < 0 ||
	    fill(decoder.packets, input->packets, input->count, &request.largest_packet, err) < 0)
		return err->code;

	uint64_t now = nd_now();
	request.timeout = MIN(MAX(input->deadline, now) - now, TIMEOUT);
	return nd_decode(&decoder, &request, result);
}

/* Keeps the last result if the text still has the size that was `tried`. */
static int decode_with_cached_text(const struct nd_decoder_input *input, size_t *tried,
				   struct nd_decoding *result)
{
	size_t size;
	ND_CLEANUP(nd_freep) char *text = nd_metadata_cache_copy_text(input->metadata, &size);

	if (!text)
		return nd_fail(&result->error, -ENOMEM, "copying its metadata");
	if (size == *tried)
		return result->error.code;
	*tried = size;
	return run_decoder(input, (struct iovec){text, size}, result);
}

/* The cache usually describes these events already, and then nothing waits for the daemon. */
int nd_decode_packets(const struct nd_decoder_input *input, struct nd_decoding *result)
{
	struct nd_error ignored; /* it has then sent all that it will */
	size_t tried = 0;

	result->whole = 0;
	nd_reject(&result->error, -ENODATA, "its trace has no metadata");
	if (decode_with_cached_text(input, &tried, result) == 0 || nd_now() >= input->deadline)
		return result->error.code;
	nd_requester_refresh_now(input->requester, input->metadata, &ignored);
	return decode_with_cached_text(input, &tried, result);
}
