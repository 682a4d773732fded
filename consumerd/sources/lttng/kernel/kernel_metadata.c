/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/kernel/kernel.h"

#include "consumerd/sources/lttng/kernel/abi.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct kernel_metadata {
	struct nd_metadata_feed feed;
	struct nd_kernel_mapping mapping;
	uint64_t version;
	bool begun; /* some of the text has been read */
};

static struct kernel_metadata *metadata_of(struct nd_metadata_feed *feed)
{
	return ND_CONTAINER_OF(feed, struct kernel_metadata, feed);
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
	memcpy(buffer, data, size);
	*restarts = version != metadata->version;
	metadata->version = version;
	metadata->begun = true;
	return (ssize_t)size;
}

/* Older modules do not say whether the text parses. */
static int hold_next_packet(struct nd_metadata_feed *feed)
{
	uint32_t parses = 1;
	int r = ioctl(feed->wait_fd, ND_KERNEL_METADATA_GET_NEXT, &parses);

	if (r < 0 && errno == ENOTTY)
		r = ioctl(feed->wait_fd, ND_KERNEL_GET_NEXT);
	if (r == 0)
		feed->torn = !parses;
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
	ioctl(feed->wait_fd, ND_KERNEL_PUT_NEXT);
	return size;
}

static bool discard_packet(int fd)
{
	return ioctl(fd, ND_KERNEL_GET_NEXT) == 0 && ioctl(fd, ND_KERNEL_PUT_NEXT) == 0;
}

/* The module only starts again once all of the text has been read. */
static void rewind_feed(struct nd_metadata_feed *feed)
{
	if (!metadata_of(feed)->begun)
		return;
	while (ioctl(feed->wait_fd, ND_KERNEL_METADATA_REWIND) < 0 && errno == EBUSY)
		if (!discard_packet(feed->wait_fd))
			break;
	metadata_of(feed)->begun = false;
}

static void free_feed(struct nd_metadata_feed *feed)
{
	nd_kernel_mapping_deinit(&metadata_of(feed)->mapping);
	free(metadata_of(feed));
}

int nd_kernel_metadata_new(struct nd_metadata_feed **feed, int fd, struct nd_error *err)
{
	static const struct nd_metadata_feed_ops ops = {
		.next = next_packet,
		.rewind = rewind_feed,
		.free = free_feed,
	};
	struct kernel_metadata *metadata = calloc(1, sizeof(*metadata));

	if (!metadata) {
		close(fd);
		return nd_fail(err, -ENOMEM, "making a metadata stream");
	}
	if (nd_kernel_mapping_init(&metadata->mapping, fd, false, err) < 0) {
		free_feed(&metadata->feed);
		return err->code;
	}
	metadata->feed = (struct nd_metadata_feed){
		.ops = &ops,
		.packet_size = metadata->mapping.packet_size,
		.wait_fd = fd,
	};
	*feed = &metadata->feed;
	return 0;
}
