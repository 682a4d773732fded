/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/inherited.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/list.h"
#include "common/units.h"
#include "consumerd/engine/engine.h"
#include "consumerd/engine/placement/memory.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define TRIM_DELAY ND_SECOND /* most reserves are gone by then */

_Static_assert(sizeof(struct nd_packet_record) <= ND_RESERVE_RECORD_SIZE, "a record fits");

struct nd_inherited_reserve {
	struct nd_reserve_file file;
	struct nd_state *state;
	uint64_t key;
	atomic_size_t users;
	struct nd_loop *loop;
	struct nd_task unused;
	struct nd_timer trim;
};

static uint64_t key_of(const struct nd_reserve_file *file)
{
	struct stat status = {0};

	fstat(file->table_fd, &status);
	return ND_FIRST_RESERVE_KEY | status.st_ino;
}

void nd_reserves_keep(struct nd_engine *engine, struct nd_state *state)
{
	for (size_t i = 0; i < engine->drain_count; i++) {
		const struct nd_reserve_file *file =
			&nd_drain_home(engine->drains[i])->reserve.file;

		if (nd_reserve_file_can_be_kept(file))
			nd_state_keep(state, key_of(file),
				      &(struct nd_passed_fds){.count = 2,
							      .fds = {file->fd, file->table_fd}});
	}
}

static void free_reserve(struct nd_task *task)
{
	struct nd_inherited_reserve *reserve =
		ND_CONTAINER_OF(task, struct nd_inherited_reserve, unused);

	nd_loop_cancel_timer(reserve->loop, &reserve->trim);
	nd_state_forget(reserve->state, reserve->key);
	nd_reserve_file_deinit(&reserve->file);
	free(reserve);
}

static void mark_extents(const struct nd_reserve_file *file, nd_chain chain, bool *is_used)
{
	const struct nd_packet_record *record = nd_reserve_file_record(file, chain);

	for (size_t offset = 0, size; record->owner && offset < record->size; offset += size) {
		const size_t start =
			(size_t)(nd_reserve_file_run(file, chain, offset, &size) - file->bytes);

		for (size_t extent = start / ND_HUGE_PAGE; extent * ND_HUGE_PAGE < start + size;
		     extent++)
			is_used[extent] = true;
	}
}

/* A claimed reserve has all its memory, and one packet for a stalled disk would keep that. */
static void trim(struct nd_timer *timer)
{
	const struct nd_reserve_file *file =
		&ND_CONTAINER_OF(timer, struct nd_inherited_reserve, trim)->file;
	ND_CLEANUP(nd_freep) bool *is_used = calloc(file->extent_count, sizeof(*is_used));

	if (!is_used)
		return;
	for (nd_chain chain = 0, end;
	     (chain = nd_reserve_file_next_record(file, chain, &end)) != ND_NO_CHAIN;)
		for (; chain < end; chain++)
			mark_extents(file, chain, is_used);
	for (size_t extent = 0; extent < file->extent_count; extent++)
		if (!is_used[extent])
			madvise(file->bytes + extent * ND_HUGE_PAGE, ND_HUGE_PAGE, MADV_REMOVE);
}

static void unref_reserve(struct nd_inherited_reserve *reserve)
{
	if (--reserve->users == 0)
		nd_loop_post(reserve->loop, &reserve->unused);
}

const struct nd_packet_record *nd_inherited_record(const struct nd_packet *packet)
{
	return nd_reserve_file_record(&packet->inherited->file, packet->parked);
}

const uint8_t *nd_inherited_run(const struct nd_packet *packet, size_t offset, size_t *size)
{
	return nd_reserve_file_run(&packet->inherited->file, packet->parked, offset, size);
}

void nd_inherited_release(struct nd_packet *packet)
{
	((struct nd_packet_record *)nd_inherited_record(packet))->owner = 0;
	for (size_t offset = 0, size; offset < packet->size; offset += size) {
		void *run = (void *)nd_inherited_run(packet, offset, &size);

		madvise(run, size, MADV_REMOVE);
	}
	unref_reserve(packet->inherited);
	free(packet);
}

/* Until a stream has it, a packet's `backlog` holds its owner. */
static int add_packet(struct nd_inheritance *inheritance, struct nd_inherited_reserve *reserve,
		      nd_chain chain)
{
	const struct nd_packet_record *record = nd_reserve_file_record(&reserve->file, chain);
	const uint64_t owner = record->owner;

	if (owner == 0)
		return 0;
	if (powerof2(inheritance->count)) {
		void *grown =
			reallocarray((void *)inheritance->packets, MAX(2 * inheritance->count, 1),
				     sizeof(struct nd_packet *));

		if (!grown)
			return -ENOMEM;
		inheritance->packets = (struct nd_packet **)grown;
	}

	struct nd_packet *packet = malloc(sizeof(*packet));
	if (!packet)
		return -ENOMEM;
	*packet = (struct nd_packet){
		.size = record->size,
		.facts = record->facts,
		.position = record->position,
		.parked = chain,
		.own_page = ND_NO_CHAIN,
		.inherited = reserve,
		.backlog = owner,
	};
	reserve->users++;
	inheritance->packets[inheritance->count++] = packet;
	return 0;
}

static int add_packets(struct nd_inheritance *inheritance, struct nd_inherited_reserve *reserve,
		       struct nd_error *err)
{
	for (nd_chain chain = 0, end;
	     (chain = nd_reserve_file_next_record(&reserve->file, chain, &end)) != ND_NO_CHAIN;)
		for (; chain < end; chain++)
			if (add_packet(inheritance, reserve, chain) < 0)
				return nd_fail(err, -ENOMEM, "listing the last engine's packets");
	return 0;
}

static int by_owner_and_age(const void *first, const void *second)
{
	const struct nd_packet *a = *(struct nd_packet *const *)first,
			       *b = *(struct nd_packet *const *)second;

	return ND_COMPARE(a->backlog, b->backlog) ?: ND_COMPARE(a->position, b->position);
}

/* After a failure, the keeper must go on holding the reserve for an engine that does better. */
static int load_reserve(struct nd_inheritance *inheritance, struct nd_state *state, uint64_t key,
			struct nd_loop *loop, struct nd_error *err)
{
	struct nd_inherited_reserve *reserve = malloc(sizeof(*reserve));

	if (!reserve)
		return nd_fail(err, -ENOMEM, "mapping the last engine's reserve");

	const struct nd_passed_fds files = nd_fd_store_take(nd_state_received(state), key);
	*reserve = (struct nd_inherited_reserve){.state = state,
						 .key = key,
						 .users = 1,
						 .loop = loop,
						 .unused.run = free_reserve,
						 .trim.expire = trim};
	if (nd_reserve_file_inherit(&reserve->file, files.fds[0], files.fds[1], err) < 0 ||
	    add_packets(inheritance, reserve, err) < 0)
		return err->code;
	nd_loop_set_timer(loop, &reserve->trim, TRIM_DELAY);
	unref_reserve(reserve);
	return 0;
}

int nd_inheritance_load(struct nd_inheritance *inheritance, struct nd_state *state,
			struct nd_loop *loop, struct nd_error *err)
{
	*inheritance = (struct nd_inheritance){0};
	for (uint64_t key; nd_fd_store_next(nd_state_received(state), ND_FIRST_RESERVE_KEY, &key);)
		if (load_reserve(inheritance, state, key, loop, err) < 0)
			return err->code;
	if (inheritance->count == 0)
		return 0;
	qsort((void *)inheritance->packets, inheritance->count, sizeof(struct nd_packet *),
	      by_owner_and_age);
	inheritance->owners = calloc(inheritance->count, sizeof(*inheritance->owners));
	if (!inheritance->owners)
		return nd_fail(err, -ENOMEM, "listing the last engine's packets");
	for (size_t i = 0; i < inheritance->count; i++)
		inheritance->owners[i] = inheritance->packets[i]->backlog;
	return 0;
}

void nd_inheritance_take(struct nd_inheritance *inheritance, uint64_t owner,
			 struct cds_list_head *packets)
{
	size_t low = 0;

	for (size_t high = inheritance->count; low < high;) {
		size_t middle = (low + high) / 2;

		if (inheritance->owners[middle] < owner)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < inheritance->count && inheritance->owners[low] == owner; low++)
		cds_list_add_tail(&ND_TAKE(inheritance->packets[low])->link, packets);
}

void nd_inheritance_deinit(struct nd_inheritance *inheritance)
{
	for (size_t i = 0; i < inheritance->count; i++) {
		if (inheritance->packets[i])
			unref_reserve(inheritance->packets[i]->inherited);
		free(inheritance->packets[i]);
	}
	free((void *)inheritance->packets);
	free(inheritance->owners);
	*inheritance = (struct nd_inheritance){0};
}
