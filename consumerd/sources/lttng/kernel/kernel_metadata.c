/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/kernel/kernel.h"

#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/sources/lttng/kernel/abi.h"
#include "consumerd/sources/lttng/wire/dialect.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct kernel_metadata {
	struct nd_metadata_feed feed;
	struct nd_kernel_mapping mapping;
};

static struct kernel_metadata *metadata_of(struct nd_metadata_feed *feed)
{
	return ND_CONTAINER_OF(feed, struct kernel_metadata, feed);
}

/* The module leaves out the signature by which readers know plain CTF 1.8. */
static size_t copy_text(uint8_t *buffer, const uint8_t *packet, size_t size, bool is_first)
{
	struct nd_ctf_text text;
	char *end = (char *)buffer;

	nd_ctf_metadata_unpack((const char *)packet, size, &text);
	if (is_first && nd_ctf_syntax_of(text) == &nd_ctf_1_syntax)
		end = stpcpy(end, ND_CTF_1_SIGNATURE);
	return (size_t)((uint8_t *)mempcpy(end, text.at, text.end - text.at) - buffer);
}

static ssize_t copy_held_packet(struct kernel_metadata *metadata, uint8_t *buffer, bool *restarts,
				struct nd_error *err)
{
	const uint8_t *data;
	uint64_t version;
	size_t size;

	if (nd_kernel_held_packet(&metadata->mapping, &data, &size, err) < 0 ||
	    nd_kernel_ask(&metadata->mapping, ND_KERNEL_METADATA_VERSION, &version,
			  "give the metadata's version", err) < 0)
		return err->code;
	*restarts = version != metadata->feed.position.version;
	if (nd_dialect->has_plain_metadata)
		size = copy_text(buffer, data, size,
				 *restarts || metadata->feed.position.offset == 0);
	else
		memcpy(buffer, data, size);
	metadata->feed.position = (struct nd_feed_position){1, version};
	return (ssize_t)size;
}

/* The module says whether the text parses only if it gives a packet, so its answer goes straight to
 * the slot. Older modules do not say. */
static int hold_next_packet(struct nd_metadata_feed *feed)
{
	const struct nd_kernel_mapping *mapping = &metadata_of(feed)->mapping;
	int r = ioctl(mapping->fd, ND_KERNEL_METADATA_GET_NEXT, &mapping->slot->hold);

	if (r < 0 && errno == ENOTTY)
		r = nd_kernel_get(mapping, ND_KERNEL_GET_NEXT, NULL);
	if (r == 0)
		feed->torn = !mapping->slot->hold;
	return r;
}

static ssize_t next_packet(struct nd_metadata_feed *feed, uint8_t *buffer, bool *restarts,
			   struct nd_error *err)
{
	struct kernel_metadata *metadata = metadata_of(feed);

	if (hold_next_packet(feed) < 0)
		return errno == EAGAIN || errno == ENODATA
			       ? 0
			       : nd_fail(err, -errno, "asking the kernel for a packet");

	ssize_t size = copy_held_packet(metadata, buffer, restarts, err);
	nd_kernel_put(&metadata->mapping, ND_KERNEL_PUT_NEXT);
	return size;
}

static bool discard_packet(struct nd_metadata_feed *feed)
{
	return hold_next_packet(feed) == 0 &&
	       nd_kernel_put(&metadata_of(feed)->mapping, ND_KERNEL_PUT_NEXT) == 0;
}

/* The module only starts again once all of the text has been read. */
static void rewind_feed(struct nd_metadata_feed *feed)
{
	if (feed->position.offset == 0)
		return;
	while (ioctl(feed->wait_fd, ND_KERNEL_METADATA_REWIND) < 0 && errno == EBUSY)
		if (!discard_packet(feed))
			break;
	feed->position.offset = 0;
}

static void free_feed(struct nd_metadata_feed *feed)
{
	nd_kernel_mapping_deinit(&metadata_of(feed)->mapping);
	free(metadata_of(feed));
}

int nd_kernel_metadata_new(struct nd_metadata_feed **feed, int fd, struct nd_kernel_slot *slot,
			   struct nd_error *err)
{
	static const struct nd_metadata_feed_ops ops = {
		.next = next_packet,
		.rewind = rewind_feed,
		.free = free_feed,
	};
	struct kernel_metadata *metadata = calloc(1, sizeof(*metadata));

	if (!metadata) {
		close(fd);
		nd_slot_free(slot);
		return nd_fail(err, -ENOMEM, "making a metadata stream");
	}
	if (nd_kernel_mapping_init(&metadata->mapping, fd, slot, false, err) < 0) {
		free_feed(&metadata->feed);
		return err->code;
	}
	metadata->feed = (struct nd_metadata_feed){
		.ops = &ops,
		.packet_size = metadata->mapping.packet_size,
		.wait_fd = fd,
	};
	if (slot->hold != ND_KERNEL_HOLDS_NONE) /* by an engine that has died */
		nd_kernel_put(&metadata->mapping, ND_KERNEL_PUT_NEXT);
	*feed = &metadata->feed;
	return 0;
}
