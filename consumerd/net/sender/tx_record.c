/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/sender/tx_record.h"
#include "common/cleanup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* A system call moves under 2 GiB. */
#define MAX_COPY ND_GIB

static struct nd_tx_record *allocate(size_t head_size, size_t body_size)
{
	struct nd_tx_record *record = malloc(sizeof(*record) + head_size);

	if (record)
		*record = (struct nd_tx_record){
			.urgency = CDS_LIST_HEAD_INIT(record->urgency),
			.body_size = body_size,
			.head_size = head_size,
		};
	return record;
}

struct nd_tx_record *nd_tx_record_new(const struct nd_record *record)
{
	const struct nd_record_fields *fields = &record->fields;
	struct nd_tx_record *tx =
		allocate(nd_record_head_size(record), nd_record_body_size(&fields->start));

	if (!tx)
		return NULL;
	nd_record_encode(record, tx->head);
	tx->number = fields->number;
	tx->urgent =
		fields->start.kind != ND_RECORD_PACKET && fields->start.kind != ND_RECORD_INCIDENT;
	tx->essential =
		fields->start.kind != ND_RECORD_PACKET || fields->content == ND_CONTENT_METADATA;
	return tx;
}

/* With room for the body. */
static struct nd_tx_record *from_head(const uint8_t *head)
{
	struct nd_record_start start;

	memcpy(&start, head, sizeof(start));

	struct nd_tx_record *record = allocate(start.head_size, nd_record_body_size(&start));
	if (!record)
		return NULL;
	memcpy(record->head, head, start.head_size);
	record->body = malloc(record->body_size ?: 1);
	if (record->body)
		return record;
	free(record);
	return NULL;
}

struct nd_tx_record *nd_tx_record_from_bytes(const uint8_t *head, const uint8_t *body)
{
	struct nd_tx_record *record = from_head(head);

	if (record)
		memcpy(record->body, body, record->body_size);
	return record;
}

struct nd_tx_record *nd_tx_record_copy(const struct nd_tx_record *record)
{
	struct nd_tx_record *copy = from_head(record->head);

	if (!copy)
		return NULL;

	size_t done = nd_tx_record_read_ring(record, copy->body, 0, copy->body_size)
			      ? copy->body_size
			      : 0;
	for (size_t size; done < copy->body_size; done += size) {
		const uint8_t *run = nd_tx_record_run(record, done, &size);

		memcpy(copy->body + done, run, size);
	}
	copy->essential = record->essential;
	copy->sent_as = record->sent_as;
	return copy;
}

void nd_tx_record_free(struct nd_tx_record *record)
{
	if (record)
		free(record->body);
	free(record);
}

/* Where memcpy would raise SIGBUS, this fails. */
int nd_tx_record_copy_body(struct nd_tx_record *record)
{
	const size_t size = record->body_size;

	record->body = malloc(size);
	if (!record->body)
		return -ENOMEM;

	for (size_t done = 0; done < size; done += MAX_COPY) {
		const struct iovec to = {record->body + done, MIN(size - done, MAX_COPY)};
		const struct iovec from = {(void *)(record->packet->data + done), to.iov_len};
		ssize_t copied = process_vm_readv(getpid(), &to, 1, &from, 1, 0);

		if (copied < 0 && errno != EFAULT) /* a filter denies the call */
			memcpy(to.iov_base, from.iov_base, to.iov_len);
		else if (copied != (ssize_t)to.iov_len)
			return -EFAULT;
	}
	return 0;
}

static bool is_in_ring(const struct nd_tx_record *record)
{
	return !record->body && record->packet && record->packet->shared;
}

bool nd_tx_record_fix_body(struct nd_tx_record *record)
{
	if (!is_in_ring(record))
		return true;

	ND_CLEANUP(nd_freep) uint8_t *body = malloc(record->body_size);
	if (!body)
		return false;
	if (nd_packet_read_shared(record->packet, body, 0, record->body_size))
		record->body = ND_TAKE(body);
	return true;
}

bool nd_tx_record_read_ring(const struct nd_tx_record *record, void *to, size_t offset, size_t size)
{
	return is_in_ring(record) && nd_packet_read_shared(record->packet, to, offset, size);
}

const uint8_t *nd_tx_record_run(const struct nd_tx_record *record, size_t offset, size_t *size)
{
	const uint8_t *run =
		record->body ? record->body + offset : nd_packet_run(record->packet, offset, size);

	*size = MIN(record->body ? SIZE_MAX : *size, record->body_size - offset);
	return run;
}
