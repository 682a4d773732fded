/* SPDX-License-Identifier: GPL-2.0-only */
/* All the metadata text of one user-space trace. The session daemon never sends a byte twice, and
 * each chunk and snapshot needs the whole.
 *
 * Threads: any. Text comes in on control and on the requester, and goes out on a drain thread.
 * Lifetime: counted references. */
#pragma once

#include "consumerd/sources/lttng/stream/metadata_stream.h"
#include "consumerd/sources/lttng/wire/protocol.h"

struct nd_metadata_cache;

/* It begins with the text that an earlier engine kept. */
int nd_metadata_cache_new(struct nd_metadata_cache **cache, const struct nd_metadata_source *source,
			  const struct nd_channel_settings *settings, struct nd_slot_parent kept,
			  struct nd_error *err);
struct nd_metadata_cache *nd_metadata_cache_ref(struct nd_metadata_cache *cache);
void nd_metadata_cache_unref(struct nd_metadata_cache *cache); /* accepts NULL */

const struct nd_metadata_source *nd_metadata_cache_source(const struct nd_metadata_cache *cache);

/* All the text so far, which the caller frees. NULL without memory. */
char *nd_metadata_cache_copy_text(struct nd_metadata_cache *cache, size_t *size);

/* Fails for a fragment that would be refused, before its text is sent. */
int nd_metadata_check_fragment(const struct nd_fragment *fragment, struct nd_error *err);

/* Reads the fragment's text from `socket` and keeps it. Returns the status to answer with, or a
 * negative errno if the socket is no longer usable. */
int nd_metadata_cache_receive(struct nd_metadata_cache *cache, const struct nd_fragment *fragment,
			      int socket, struct nd_error *err);

/* The cache's one feed, which holds a reference. */
struct nd_metadata_feed *nd_metadata_cache_take_feed(struct nd_metadata_cache *cache);
