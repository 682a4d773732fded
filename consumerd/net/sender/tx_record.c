/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/sender/tx_record.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* A system call moves under 2 GiB. */
#define MAX_COPY ND_GIB

static struct nd_shipment *allocate(size_t head_size, size_t body_size)
{
	struct nd_shipment *shipment = malloc(sizeof(*shipment) + head_size);

	if (shipment)
		*shipment = (struct nd_shipment){
			.urgency = CDS_LIST_HEAD_INIT(shipment->urgency),
			.body_size = body_size,
			.head_size = head_size,
		};
	return shipment;
}

struct nd_shipment *nd_shipment_new(const struct nd_record *record)
{
	const struct nd_record_fields *fields = &record->fields;
	struct nd_shipment *shipment =
		allocate(nd_record_head_size(record), nd_record_body_size(&fields->start));

	if (!shipment)
		return NULL;
	nd_record_encode(record, shipment->head);
	shipment->number = fields->number;
	shipment->awaited =
		fields->start.kind != ND_RECORD_PACKET && fields->start.kind != ND_RECORD_INCIDENT;
	shipment->essential =
		fields->start.kind != ND_RECORD_PACKET || fields->content == ND_CONTENT_METADATA;
	return shipment;
}

/* With room for the body. */
static struct nd_shipment *from_head(const uint8_t *head)
{
	struct nd_record_start start;

	memcpy(&start, head, sizeof(start));

	struct nd_shipment *shipment = allocate(start.head_size, nd_record_body_size(&start));
	if (!shipment)
		return NULL;
	memcpy(shipment->head, head, start.head_size);
	shipment->body = malloc(shipment->body_size ?: 1);
	if (shipment->body)
		return shipment;
	free(shipment);
	return NULL;
}

struct nd_shipment *nd_shipment_from_bytes(const uint8_t *head, const uint8_t *body)
{
	struct nd_shipment *shipment = from_head(head);

	if (shipment)
		memcpy(shipment->body, body, shipment->body_size);
	return shipment;
}

struct nd_shipment *nd_shipment_copy(const struct nd_shipment *shipment)
{
	struct nd_shipment *copy = from_head(shipment->head);

	if (!copy)
		return NULL;
	for (size_t done = 0, size; done < copy->body_size; done += size) {
		const uint8_t *run = nd_shipment_run(shipment, done, &size);

		memcpy(copy->body + done, run, size);
	}
	copy->essential = shipment->essential;
	copy->sent_as = shipment->sent_as;
	return copy;
}

void nd_shipment_free(struct nd_shipment *shipment)
{
	if (shipment)
		free(shipment->body);
	free(shipment);
}

/* Where memcpy would raise SIGBUS, this fails. */
int nd_shipment_copy_body(struct nd_shipment *shipment)
{
	const size_t size = shipment->body_size;

	shipment->body = malloc(size);
	if (!shipment->body)
		return -ENOMEM;

	for (size_t done = 0; done < size; done += MAX_COPY) {
		const struct iovec to = {shipment->body + done, MIN(size - done, MAX_COPY)};
		const struct iovec from = {(void *)(shipment->packet->data + done), to.iov_len};
		ssize_t copied = process_vm_readv(getpid(), &to, 1, &from, 1, 0);

		if (copied < 0 && errno != EFAULT) /* a filter denies the call */
			memcpy(to.iov_base, from.iov_base, to.iov_len);
		else if (copied != (ssize_t)to.iov_len)
			return -EFAULT;
	}
	return 0;
}

const uint8_t *nd_shipment_run(const struct nd_shipment *shipment, size_t offset, size_t *size)
{
	const uint8_t *run = shipment->body ? shipment->body + offset
					    : nd_packet_run(shipment->packet, offset, size);

	*size = MIN(shipment->body ? SIZE_MAX : *size, shipment->body_size - offset);
	return run;
}
