/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells whole packets from torn ones by decoding them. libbabeltrace2 can abort on bad bytes, so it
 * runs in a child process, on copies in memory.
 *
 * The library fails alike on a torn packet and on an event that the metadata lacks, and the words
 * of its errors change between releases. So a packet that fails is tried again, with a placeholder
 * declared for each missing event. If the library gets as far as one, the metadata is to blame. */
#pragma once

#include "consumerd/formats/ctf/tsdl.h"
#include "consumerd/tools/recover/files.h"
#include "consumerd/tools/recover/survey/found_packet.h"
#include "consumerd/tools/trace/lttng/stand_in.h"

struct nd_decoder {
	struct nd_stand_in folder; /* owns the next two */
	int metadata, stream;
	struct nd_tsdl text;
	enum {
		ND_METADATA_UNTRIED,
		ND_METADATA_PARSES,
		ND_METADATA_USELESS
	} state;
	struct nd_judgement *result; /* shared with the child */
};

/* Deinitialize it in any case. */
int nd_decoder_init(struct nd_decoder *decoder, struct nd_error *err);
void nd_decoder_deinit(struct nd_decoder *decoder);

/* `text` must outlast its use. */
int nd_decoder_use_metadata(struct nd_decoder *decoder, const struct nd_bytes *text,
			    struct nd_error *err);

/* Gives each packet of one stream its verdict, and an open one its last event's time as its end.
 * `file` has those without bytes of their own. */
int nd_decoder_judge(struct nd_decoder *decoder, int file, struct nd_found_packet *packets,
		     size_t count, struct nd_error *err);
