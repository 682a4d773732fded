/* SPDX-License-Identifier: GPL-2.0-only */
/* A metadata file, in packets as a consumer writes it or in plain text as it lies beside rings. */
#pragma once

#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/recover/files.h"
#include "consumerd/report/metadata.h"

#include <uuid/uuid.h>

struct nd_metadata {
	struct nd_bytes file;
	struct nd_bytes text; /* up to its last whole declaration */
	size_t packets_size;  /* of the whole packets with which the file begins */
	bool is_foreign;      /* it begins with neither CTF nor zeros */
	bool is_whole;
};

/* A missing file is an empty one. Deinitialize it in any case. */
int nd_metadata_read(struct nd_metadata *metadata, int folder, struct nd_error *err);
void nd_metadata_deinit(struct nd_metadata *metadata);

/* Returns false if it describes packets that are not laid out as LTTng's. */
bool nd_metadata_read_facts(struct nd_trace_metadata *facts, int folder);

/* Gives the file `text`, which begins with the text that it has. */
int nd_metadata_replace(const struct nd_metadata *metadata, int folder, const struct nd_bytes *text,
			const uuid_t uuid, struct nd_error *err);

/* Leaves only the whole packets, so that a collector can add the rest. */
int nd_metadata_trim(const struct nd_metadata *metadata, int folder, struct nd_error *err);
