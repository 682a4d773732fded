/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/kernel/kernel.h"

#include "common/cleanup.h"
#include "consumerd/sources/lttng/kernel/abi.h"

#include <errno.h>
#include <sys/mman.h>

int nd_kernel_ask(const struct nd_kernel_mapping *mapping, unsigned long request, void *argument,
		  const char *what, struct nd_error *err)
{
	if (ioctl(mapping->fd, request, argument) < 0)
		return nd_fail(err, -errno, "asking the kernel to %s", what);
	return 0;
}

int nd_kernel_get(const struct nd_kernel_mapping *mapping, unsigned long request,
		  const void *argument)
{
	mapping->slot->hold = 1;

	int r = ioctl(mapping->fd, request, argument);
	if (r < 0)
		mapping->slot->hold = ND_KERNEL_HOLDS_NONE;
	return r;
}

int nd_kernel_put(const struct nd_kernel_mapping *mapping, unsigned long request)
{
	mapping->slot->hold = ND_KERNEL_HOLDS_NONE;
	return ioctl(mapping->fd, request, NULL);
}

int nd_kernel_mapping_init(struct nd_kernel_mapping *mapping, int fd, struct nd_kernel_slot *slot,
			   bool spliced, struct nd_error *err)
{
	*mapping = (struct nd_kernel_mapping){.slot = slot, .fd = fd};
	if (nd_kernel_ask(mapping, ND_KERNEL_PACKET_SIZE, &mapping->packet_size,
			  "give the sub-buffer size", err) < 0)
		return err->code;
	if (spliced)
		return 0;

	if (nd_kernel_ask(mapping, ND_KERNEL_MAPPING_SIZE, &mapping->size, "give the ring's size",
			  err) < 0)
		return err->code;
	void *bytes = mmap(NULL, mapping->size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return nd_fail(err, -errno, "mapping a kernel ring");
	mapping->bytes = bytes;
	return 0;
}

void nd_kernel_mapping_deinit(struct nd_kernel_mapping *mapping)
{
	if (mapping->bytes)
		munmap(mapping->bytes, mapping->size);
	mapping->bytes = NULL;
	nd_slot_free(ND_TAKE(mapping->slot));
	nd_closep(&mapping->fd);
}

int nd_kernel_held_packet(const struct nd_kernel_mapping *mapping, const uint8_t **data,
			  size_t *size, struct nd_error *err)
{
	unsigned long offset = 0;

	if (nd_kernel_ask(mapping, ND_KERNEL_HELD_PADDED_SIZE, size, "give a packet's size", err) <
		    0 ||
	    (mapping->bytes &&
	     nd_kernel_ask(mapping, ND_KERNEL_HELD_OFFSET, &offset, "locate a packet", err) < 0))
		return err->code;
	if (*size == 0 || *size > mapping->packet_size ||
	    (mapping->bytes && offset > mapping->size - *size))
		return nd_reject(err, -EBADMSG, "the kernel gives a packet of %zu bytes at %lu",
				 *size, offset);
	if (mapping->bytes)
		*data = mapping->bytes + offset;
	return 0;
}
