/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells whole packets from torn ones by decoding them.
 *
 * libbabeltrace2 fails alike on a torn packet and on an event that the metadata lacks, and the
 * words of its errors change between releases. So a packet that fails is tried again, with a
 * placeholder declared for each missing event. If the library gets as far as one, the metadata is
 * to blame. */
#pragma once

#include "consumerd/decode/decoder.h"
#include "consumerd/formats/ctf/syntax.h"
#include "consumerd/tools/recover/files.h"
#include "consumerd/tools/recover/survey/found_packet.h"

struct nd_validator {
	struct nd_decoder decoder;
	struct nd_ctf_text text;
	const struct nd_ctf_syntax *syntax;
	enum {
		ND_METADATA_UNTRIED,
		ND_METADATA_PARSES,
		ND_METADATA_USELESS,
		ND_METADATA_TOO_NEW, /* for this libbabeltrace2 */
	} state;
	uint64_t last_time; /* of the last event that was decoded */
};

/* `text` must outlast its use. */
int nd_validator_use_metadata(struct nd_validator *validator, const struct nd_bytes *text,
			      struct nd_error *err);

/* Sets the verdict of each packet, all of one stream. An open packet's end becomes the time of its
 * last event. Packets without `bytes` are read from `file`. */
int nd_validate_packets(struct nd_validator *validator, int file, struct nd_found_packet *packets,
			size_t count, struct nd_error *err);
