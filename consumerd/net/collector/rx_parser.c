/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading a connection, as a series of steps. A step returns 1 to go on, and 0 to wait. Nothing
 * that a sender says is used before it has been checked. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/net/collector/connection.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* After this much, the node's other connections and its streams have their turn. */
#define BYTES_PER_TURN ND_MIB

/* Less than this is silence, so that a trickle cannot hold a packet's room for ever. */
#define PROGRESS (64 * ND_KIB)

#define RETRY (5 * ND_MILLISECOND)

enum {
	MAX_UNACKNOWLEDGED = 2048,
	STEPS_PER_TURN = 1024,
	TLS_HANDSHAKE = 22,
};

typedef int step(struct nd_caller *caller, struct nd_error *err);

static step read_start, find_room;

static int go_on_to(struct nd_caller *caller, step *next)
{
	caller->intake.step = next;
	caller->intake.have = 0;
	return 1;
}

static void note_life(struct nd_caller *caller)
{
	caller->intake.heard_at = nd_loop_now(caller->loop);
	caller->intake.heard_bytes = caller->transport ? caller->transport->received_bytes : 0;
}

/* The wait is ours, not the sender's. */
static int hold_back(struct nd_caller *caller)
{
	note_life(caller);
	nd_loop_set_timer(caller->loop, &caller->retry, RETRY);
	return 0;
}

static int fill(struct nd_caller *caller, void *bytes, size_t size, struct nd_error *err)
{
	return nd_transport_fill(caller->transport, bytes, size, &caller->intake.have, err);
}

/* Of the record whose head has been read. `before` is what earlier parts had of its body. */
static int begin_arrival(struct nd_caller *caller, uint64_t before, struct nd_error *err)
{
	struct nd_intake *intake = &caller->intake;
	const struct nd_record_fields *fields = &intake->record.fields;
	uint64_t body_size = nd_record_body_size(&fields->start);
	uint64_t size = MIN(nd_share_part_size(caller, body_size), body_size - before);
	size_t losses_size = fields->loss_count * sizeof(struct nd_record_loss);

	intake->arrival = malloc(sizeof(*intake->arrival) + losses_size);
	if (!intake->arrival)
		return nd_fail(err, -ENOMEM, "receiving a record");
	*intake->arrival = (struct nd_arrival){
		.start = fields->start,
		.number = fields->number,
		.packets = fields->packets,
		.before = before,
		.size = size,
		.after = body_size - before - size,
		.facts = fields->facts,
		.loss_count = fields->loss_count,
	};
	if (fields->start.kind == ND_RECORD_INCIDENT)
		intake->arrival->incident = fields->incident;
	memcpy(intake->arrival->losses, intake->record.losses, losses_size);
	return 0;
}

static int deliver(struct nd_caller *caller, struct nd_error *err)
{
	struct nd_intake *intake = &caller->intake;
	struct nd_arrival *arrival = intake->arrival;

	if (arrival->start.kind == ND_RECORD_CHUNK_END) {
		arrival->head = malloc(arrival->start.head_size);
		if (!arrival->head)
			return nd_fail(err, -ENOMEM, "receiving a record");
		memcpy(arrival->head, intake->head, arrival->start.head_size);
		nd_caller_wake(caller);
	} else {
		int r = nd_inflow_deliver(caller, &intake->record, intake->head, arrival, err);

		if (r <= 0)
			return r ?: hold_back(caller);
	}
	cds_list_add_tail(&ND_TAKE(intake->arrival)->order, &caller->arrivals);
	caller->arrival_count++;
	caller->undurable_bytes += arrival->size;
	note_life(caller);
	if (arrival->after == 0)
		return go_on_to(caller, read_start);
	return begin_arrival(caller, arrival->before + arrival->size, err)
		       ?: go_on_to(caller, find_room);
}

static int read_plain_body(struct nd_caller *caller, struct nd_error *err)
{
	struct nd_intake *intake = &caller->intake;
	size_t size = intake->arrival->size;
	int r = fill(caller, intake->arrival->bytes, MIN(size, intake->have + BYTES_PER_TURN), err);

	return r > 0 && intake->have == size ? go_on_to(caller, deliver) : r;
}

static step read_block_header;

static int read_block(struct nd_caller *caller, struct nd_error *err)
{
	struct nd_intake *intake = &caller->intake;
	const struct nd_block_header *block = &intake->block;
	uint8_t *place = intake->arrival->bytes + intake->part_done;
	bool is_packed = block->packed_size < block->size;
	int r = fill(caller, is_packed ? intake->packed : place, block->packed_size, err);

	if (r <= 0)
		return r;
	if (is_packed && nd_codec_unpack(&intake->codec, intake->packed, block->packed_size, place,
					 block->size, err) < 0)
		return err->code;
	intake->block_waits = false;
	intake->part_done += block->size;
	intake->unpacked += block->size;
	return go_on_to(caller,
			intake->part_done < intake->arrival->size ? read_block_header : deliver);
}

static int read_block_header(struct nd_caller *caller, struct nd_error *err)
{
	struct nd_intake *intake = &caller->intake;
	const struct nd_block_header *block = &intake->block;
	struct nd_arrival *arrival = intake->arrival;
	size_t room = arrival->size - intake->part_done;
	size_t most = MIN(room + arrival->after, ND_RELAY_MAX_BLOCK);
	int r = fill(caller, &intake->block, sizeof(*block), err);

	if (r <= 0)
		return r;
	if (block->size > most || block->packed_size > block->size || block->packed_size == 0)
		return nd_reject(err, -EMSGSIZE,
				 "a block of %u bytes, packed to %u, where up to %zu fit",
				 block->size, block->packed_size, most);
	if (block->size <= room)
		return go_on_to(caller, read_block);
	arrival->size -= room;
	arrival->after += room;
	intake->block_waits = true;
	return go_on_to(caller, deliver);
}

static int find_room(struct nd_caller *caller, struct nd_error *err)
{
	if (!nd_share_take_body(caller, caller->intake.arrival))
		return hold_back(caller);
	caller->intake.part_done = 0;
	if (caller->intake.block_waits)
		return go_on_to(caller, read_block);
	return go_on_to(caller, caller->intake.packed ? read_block_header : read_plain_body);
}

static int read_head(struct nd_caller *caller, struct nd_error *err)
{
	struct nd_intake *intake = &caller->intake;
	int r = fill(caller, intake->head, intake->start.head_size, err);

	if (r <= 0)
		return r;
	if (nd_record_decode(intake->head, &intake->record, err) < 0 ||
	    begin_arrival(caller, 0, err) < 0)
		return err->code;
	return go_on_to(caller, intake->arrival->size > 0 ? find_room : deliver);
}

static int read_start(struct nd_caller *caller, struct nd_error *err)
{
	struct nd_intake *intake = &caller->intake;

	if (caller->arrival_count >= MAX_UNACKNOWLEDGED)
		return hold_back(caller);

	int r = fill(caller, &intake->start, sizeof(intake->start), err);
	if (r <= 0)
		return r;
	if (nd_record_check_start(&intake->start, err) < 0)
		return err->code;
	if (caller->hello.version == 1 &&
	    nd_record_body_size(&intake->start) > ND_RELAY_MAX_V1_PACKET)
		return nd_reject(err, -EMSGSIZE,
				 "a packet of %" PRIu64
				 " bytes is over the limit of %s in version 1",
				 nd_record_body_size(&intake->start),
				 nd_size_format(ND_RELAY_MAX_V1_PACKET).text);
	if (intake->start.kind == ND_RECORD_HEARTBEAT) {
		note_life(caller);
		return go_on_to(caller, read_start);
	}
	intake->step = read_head; /* of which this is the beginning */
	return 1;
}

static int check_hello(struct nd_caller *caller, struct nd_error *err)
{
	struct nd_relay_hello *hello = &caller->hello;

	if (hello->version < 1 || hello->compression >= ND_COMPRESSION_COUNT)
		return nd_reject(err, -EPROTO, "version %u or compression %u is unknown",
				 hello->version, hello->compression);
	if (!memchr(hello->name, '\0', sizeof(hello->name)) || !nd_is_host_name(hello->name))
		return nd_reject(err, -EINVAL, "'%.40s' is not a host name", hello->name);
	if (caller->transport->tls && !nd_tls_peer_is(caller->transport->tls, hello->name))
		return nd_reject(
			err, -EKEYREJECTED,
			"its certificate is not for %s: no subject alternative name says so",
			hello->name);
	for (char *c = hello->name; *c; c++) /* one name, one folder */
		*c = (char)tolower((unsigned char)*c);
	return 0;
}

static int read_hello(struct nd_caller *caller, struct nd_error *err)
{
	struct nd_intake *intake = &caller->intake;
	const char *magic = caller->hello.magic;
	int r = fill(caller, &caller->hello, sizeof(caller->hello), err);

	if (memcmp(magic, ND_RELAY_MAGIC, MIN(intake->have, sizeof(caller->hello.magic))) != 0)
		return nd_reject(err, -EPROTO, "%s",
				 *magic == TLS_HANDSHAKE
					 ? "it speaks TLS, and collect.tls is not set"
					 : "it is not a numadrain sender");
	if (r <= 0)
		return r;
	if (check_hello(caller, err) < 0 || nd_share_join(caller, err) < 0)
		return err->code;
	intake->codec.compression = caller->hello.compression;
	if (intake->codec.compression && !(intake->packed = malloc(ND_RELAY_MAX_BLOCK)))
		return nd_fail(err, -ENOMEM, "welcoming it");

	nd_log_debug("%s is at %s", caller->hello.name, caller->address.text);
	caller->welcomed = true;
	nd_loop_post(caller->collector->loop, &caller->greeted);
	nd_caller_reply(caller, ND_REPLY_WELCOME, MIN(caller->hello.version, ND_RELAY_VERSION), "");
	note_life(caller);
	return go_on_to(caller, read_start);
}

static int shake_hands(struct nd_caller *caller, struct nd_error *err)
{
	int r = nd_transport_handshake(caller->transport, err);

	caller->secured = r > 0;
	return r > 0 ? go_on_to(caller, read_hello) : r;
}

void nd_intake_init(struct nd_caller *caller)
{
	go_on_to(caller, shake_hands);
	note_life(caller);
}

static uint64_t work_done(const struct nd_caller *caller)
{
	return caller->transport->received_bytes + caller->intake.unpacked;
}

int nd_intake_read(struct nd_caller *caller, struct nd_error *err)
{
	uint64_t enough = work_done(caller) + BYTES_PER_TURN;
	int r = 1;

	nd_loop_cancel_timer(caller->loop, &caller->retry);
	for (unsigned i = 0; r > 0 && i < STEPS_PER_TURN; i++) {
		if (work_done(caller) >= enough && caller->intake.step != deliver)
			break;
		r = caller->intake.step(caller, err);
	}
	if (caller->welcomed &&
	    caller->transport->received_bytes >= caller->intake.heard_bytes + PROGRESS)
		note_life(caller);
	if (r > 0)
		nd_caller_wake(caller);
	return r;
}

void nd_intake_deinit(struct nd_caller *caller)
{
	struct nd_intake *intake = &caller->intake;

	if (intake->arrival)
		nd_share_release_body(caller, intake->arrival);
	free(intake->arrival);
	free(intake->packed);
	nd_codec_deinit(&intake->codec);
}
