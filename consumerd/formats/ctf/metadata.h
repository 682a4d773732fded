/* SPDX-License-Identifier: GPL-2.0-only */
/* A trace's metadata file: CTF 1.8 as plain text or in packets, or CTF 2.
 * A trace is a folder with such a file, and its other visible files are its streams. */
#pragma once

#include "common/error.h"
#include "consumerd/formats/ctf/syntax.h"

#define ND_METADATA_FILE "metadata"

enum nd_ctf_form {
	ND_CTF_BLANK, /* empty, or zeros where it should begin */
	ND_CTF_1,
	ND_CTF_2,
	ND_CTF_NOT_CTF,
};

struct nd_ctf_metadata {
	enum nd_ctf_form form;
	char *text;	     /* up to its last whole declaration, and a zero */
	size_t length;	     /* of that */
	size_t written_size; /* of the whole packets or the plain text with which the file begins */
	bool is_packed, is_whole;
	struct nd_ctf_description description;
	struct nd_ctf_layout layout;
};

/* `file` may be just the start of one. Fails only without memory. Deinitialize it in any case. */
int nd_ctf_metadata_parse(struct nd_ctf_metadata *metadata, const char *file, size_t size,
			  struct nd_error *err);
void nd_ctf_metadata_deinit(struct nd_ctf_metadata *metadata);

/* Finds the text of the metadata packet at `packet`, as far as that was written. Returns the
 * packet's size, or 0 if it is not whole within `room`. */
size_t nd_ctf_metadata_unpack(const char *packet, size_t room, struct nd_ctf_text *text);

/* Makes a packet of `size` bytes around the text that is in its place, after the header. */
void nd_ctf_metadata_pack(void *packet, size_t size, size_t text_length,
			  const uint8_t uuid[ND_UUID_SIZE]);

/* Whether readers take a file of this name, in a trace's folder, for a stream. */
bool nd_ctf_is_stream_name(const char *name);
