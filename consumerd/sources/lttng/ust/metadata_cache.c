/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/metadata_cache.h"
#include "consumerd/formats/ctf/metadata.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/socket.h"
#include "common/units.h"
#include "consumerd/sources/lttng/wire/dialect.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>

#define MAX_TEXT_SIZE ND_GIB
#define MAX_PACKET_SIZE ND_MIB

/* Text as it was received. It is a slot, from which the next engine fills its cache. */
struct segment {
	struct cds_list_head link;
	struct nd_fragment fragment;
	char text[];
};

struct nd_metadata_cache {
	atomic_uint references;
	struct nd_metadata_source source;
	uint8_t trace_uuid[ND_UUID_SIZE];
	struct nd_slot_parent kept;

	pthread_mutex_t lock; /* a leaf lock; protects the next five */
	char *text;
	size_t size;
	uint64_t version;
	struct cds_list_head early; /* segments that wait for the text before them */
	struct cds_list_head used;  /* segments that are in the text */

	/* The drain thread's. */
	struct nd_metadata_feed feed;
};

static int store(struct nd_metadata_cache *cache, struct segment *segment, struct nd_error *err);

static void free_segments(struct cds_list_head *segments)
{
	struct segment *segment, *next;

	cds_list_for_each_entry_safe(segment, next, segments, link)
		nd_slot_free(segment);
	CDS_INIT_LIST_HEAD(segments);
}

static struct nd_metadata_cache *cache_of(struct nd_metadata_feed *feed)
{
	return ND_CONTAINER_OF(feed, struct nd_metadata_cache, feed);
}

static size_t wrap_in_packet(const struct nd_metadata_cache *cache, uint8_t *packet,
			     size_t text_size)
{
	size_t packet_size = nd_packet_padded_size(sizeof(struct nd_metadata_header) + text_size);

	nd_ctf_metadata_pack(packet, packet_size, text_size, cache->trace_uuid);
	return packet_size;
}

static ssize_t next_packet(struct nd_metadata_feed *feed, uint8_t *buffer, bool *restarts,
			   struct nd_error *err)
{
	struct nd_metadata_cache *cache = cache_of(feed);
	const size_t header_size =
		nd_dialect->has_plain_metadata ? 0 : sizeof(struct nd_metadata_header);

	pthread_mutex_lock(&cache->lock);
	*restarts = cache->feed.position.version != cache->version;
	if (*restarts) {
		cache->feed.position.version = cache->version;
		cache->feed.position.offset = 0;
	}
	size_t text_size = MIN(cache->size - MIN(cache->size, cache->feed.position.offset),
			       feed->packet_size - header_size);
	if (text_size > 0)
		memcpy(buffer + header_size, cache->text + cache->feed.position.offset, text_size);
	pthread_mutex_unlock(&cache->lock);

	cache->feed.position.offset += text_size;
	return (ssize_t)(text_size > 0 && header_size > 0 ? wrap_in_packet(cache, buffer, text_size)
							  : text_size);
}

static void rewind_feed(struct nd_metadata_feed *feed)
{
	cache_of(feed)->feed.position.offset = 0;
}

static void free_feed(struct nd_metadata_feed *feed)
{
	nd_metadata_cache_unref(cache_of(feed));
}

int nd_metadata_cache_new(struct nd_metadata_cache **result,
			  const struct nd_metadata_source *source,
			  const struct nd_channel_settings *settings, struct nd_slot_parent kept,
			  struct nd_error *err)
{
	static const struct nd_metadata_feed_ops ops = {
		.next = next_packet,
		.rewind = rewind_feed,
		.free = free_feed,
	};
	ND_CLEANUP(nd_freep) struct nd_metadata_cache *cache = malloc(sizeof(*cache));

	if (!cache)
		return nd_fail(err, -ENOMEM, "making a metadata cache");
	*cache = (struct nd_metadata_cache){
		.references = 1,
		.source = *source,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.early = CDS_LIST_HEAD_INIT(cache->early),
		.used = CDS_LIST_HEAD_INIT(cache->used),
		.kept = kept,
		.feed = {.ops = &ops,
			 .packet_size = MIN(settings->packet_size, MAX_PACKET_SIZE),
			 .wait_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)},
	};
	if (cache->feed.wait_fd < 0)
		return nd_fail(err, -errno, "making a metadata cache");
	memcpy(cache->trace_uuid, settings->trace_uuid, ND_UUID_SIZE);
	*result = ND_TAKE(cache);
	for (struct segment *segment = NULL;
	     (segment = nd_slot_next(kept, ND_SLOT_METADATA_TEXT, segment));)
		if (store(*result, segment, err) < 0)
			return err->code;
	return 0;
}

struct nd_metadata_cache *nd_metadata_cache_ref(struct nd_metadata_cache *cache)
{
	cache->references++;
	return cache;
}

void nd_metadata_cache_unref(struct nd_metadata_cache *cache)
{
	if (!cache || --cache->references > 0)
		return;
	if (!cds_list_empty(&cache->early))
		nd_log_error("session %" PRIu64
			     ": its metadata ends at byte %zu, as the next never came",
			     cache->source.session, cache->size);
	free_segments(&cache->early);
	free_segments(&cache->used);
	close(cache->feed.wait_fd);
	free(cache->text);
	free(cache);
}

const struct nd_metadata_source *nd_metadata_cache_source(const struct nd_metadata_cache *cache)
{
	return &cache->source;
}

char *nd_metadata_cache_copy_text(struct nd_metadata_cache *cache, size_t *size)
{
	pthread_mutex_lock(&cache->lock);
	*size = cache->size;
	char *text = malloc(cache->size + 1);
	if (text && cache->size > 0)
		memcpy(text, cache->text, cache->size);
	pthread_mutex_unlock(&cache->lock);
	return text;
}

struct nd_metadata_feed *nd_metadata_cache_take_feed(struct nd_metadata_cache *cache)
{
	return &nd_metadata_cache_ref(cache)->feed;
}

int nd_metadata_check_fragment(const struct nd_fragment *fragment, struct nd_error *err)
{
	if (fragment->offset > MAX_TEXT_SIZE || fragment->size > MAX_TEXT_SIZE - fragment->offset)
		return nd_reject(err, -EFBIG,
				 "%" PRIu64 " bytes of metadata at offset %" PRIu64
				 " are past the limit of %s",
				 fragment->size, fragment->offset,
				 nd_size_format(MAX_TEXT_SIZE).text);
	return 0;
}

/* A race in the session daemon can start a new version past offset 0. The older text, which differs
 * only in its clock's offset, then stands in for what was never sent. */
static int append(struct nd_metadata_cache *cache, struct segment *segment, struct nd_error *err)
{
	const struct nd_fragment *fragment = &segment->fragment;
	size_t end = fragment->offset + fragment->size;

	if (fragment->version < cache->version ||
	    (fragment->version == cache->version && end <= cache->size)) {
		nd_slot_free(segment);
		return 0;
	}

	char *grown = realloc(cache->text, end);
	if (!grown) {
		nd_slot_free(segment);
		return nd_fail(err, -ENOMEM, "keeping metadata");
	}
	if (fragment->offset == 0)
		free_segments(&cache->used);
	cds_list_add_tail(&segment->link, &cache->used);
	memcpy(grown + fragment->offset, segment->text, fragment->size);
	cache->text = grown;
	cache->size = end;
	cache->version = fragment->version;
	return 0;
}

static struct segment *take_segment_that_fits(struct nd_metadata_cache *cache)
{
	struct segment *segment;

	cds_list_for_each_entry(segment, &cache->early, link) {
		if (segment->fragment.offset <= cache->size ||
		    segment->fragment.version < cache->version) {
			cds_list_del(&segment->link);
			return segment;
		}
	}
	return NULL;
}

/* Segments from the two sockets can overlap, repeat, overtake each other, or come late from an
 * older version. */
static int store(struct nd_metadata_cache *cache, struct segment *segment, struct nd_error *err)
{
	int r = 0;

	pthread_mutex_lock(&cache->lock);
	cds_list_add_tail(&segment->link, &cache->early);
	while (r == 0 && (segment = take_segment_that_fits(cache)))
		r = append(cache, segment, err);
	pthread_mutex_unlock(&cache->lock);
	return r;
}

int nd_metadata_cache_receive(struct nd_metadata_cache *cache, const struct nd_fragment *fragment,
			      int socket, struct nd_error *err)
{
	const size_t size = sizeof(struct segment) + fragment->size;

	/* RLIMIT_FSIZE can refuse a large slot, and the trace needs its metadata all the same. */
	struct segment *segment =
		nd_slot_new(cache->kept, size) ?: nd_slot_new((struct nd_slot_parent){0}, size);

	if (!segment)
		return nd_fail(err, -ENOMEM, "receiving metadata");
	segment->fragment = *fragment;
	if (nd_socket_receive(socket, segment->text, fragment->size, err) < 0) {
		nd_slot_free(segment);
		return nd_wrap(err, "receiving metadata");
	}
	nd_slot_publish(segment, ND_SLOT_METADATA_TEXT);
	if (store(cache, segment, err) < 0) {
		nd_log_error("session %" PRIu64 ": %s", cache->source.session, err->text);
		return ND_STATUS_METADATA_FAILED;
	}
	eventfd_write(cache->feed.wait_fd, 1); /* each write is an edge, so nobody needs to read */
	return ND_STATUS_OK;
}
