/* SPDX-License-Identifier: GPL-2.0-only */
/* The state is a root file and segments, each a memory file of slots of one size. */
#include "consumerd/engine/state/state.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/directory.h"
#include "common/list.h"
#include "common/macros.h"
#include "common/units.h"
#include "consumerd/engine/placement/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define ROOT_KEY 0
#define FIRST_SEGMENT_KEY (UINT64_C(1) << 62)
#define SEGMENT_SIZE (256 * ND_KIB)

enum {
	FREE = 0,
	UNPUBLISHED = 1,
	MIN_SLOT_SIZE = 128,
};

struct root {
	_Atomic uint64_t last_id;
	uint64_t engine;
	uint64_t salt;
	struct nd_restarts restarts;
};

struct header {
	atomic_uint kind;
	uint32_t has_fds;
	uint64_t id, parent, command;
	struct segment *segment; /* in the present engine; NULL for private memory */
	_Alignas(16) uint8_t bytes[];
};

struct segment_file {
	uint64_t slot_size;
	uint64_t touched; /* slots; reading any later one would give it memory */
	_Alignas(64) uint8_t slots[];
};

struct segment {
	struct segment *next;
	struct nd_state *state;
	uint64_t key;
	struct segment_file *file;
	size_t size, capacity;
	atomic_size_t used;
};

/* A slot as it was found. Its memory may have been freed and reused since. */
struct found {
	uint64_t parent, id;
	unsigned kind;
	struct header *header;
};

struct nd_state {
	int keeper;
	struct root *root;
	int lock_file; /* each engine locks the byte of its number */
	uint64_t engine, left_at;
	_Atomic uint64_t command;

	pthread_mutex_t lock; /* over the list, and the taking of slots */
	struct segment *segments;

	/* Only during adoption. */
	struct nd_fd_store received;
	struct found *found; /* by parent, kind and id */
	size_t found_count;
};

__thread atomic_uint *volatile nd_crash_counter;

static struct header *header_of(const void *slot)
{
	return ND_CONTAINER_OF(slot, struct header, bytes);
}

static struct header *header_at(const struct segment *segment, size_t index)
{
	return (void *)(segment->file->slots + index * segment->file->slot_size);
}

static void *map(int fd, size_t size)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return bytes == MAP_FAILED ? NULL : bytes;
}

/* A keeper that is gone takes nothing, and its engine soon notices. */
void nd_state_keep(struct nd_state *state, uint64_t key, const struct nd_passed_fds *passed)
{
	nd_keeper_send(state->keeper, (struct nd_keeper_head){.kind = ND_KEEPER_KEEP, .key = key},
		       NULL, passed);
}

void nd_state_forget(struct nd_state *state, uint64_t key)
{
	nd_keeper_tell(state->keeper, ND_KEEPER_FORGET, key);
}

static struct segment *add_segment(struct nd_state *state, uint64_t key, int fd, size_t size)
{
	ND_CLEANUP(nd_freep) struct segment *segment = malloc(sizeof(*segment));
	struct segment_file *file = segment ? map(fd, size) : NULL;

	if (!file)
		return NULL;
	*segment = (struct segment){
		.next = state->segments, .state = state, .key = key, .file = file, .size = size};
	segment->capacity = (size - sizeof(*file)) / file->slot_size;
	return state->segments = ND_TAKE(segment);
}

static struct segment *new_segment(struct nd_state *state, uint64_t slot_size)
{
	ND_CLEANUP(nd_closep) int fd = nd_memory_new_file("numadrain-state", 0);
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	getrlimit(RLIMIT_FSIZE, &limit);

	size_t size =
		MAX(sizeof(struct segment_file) + slot_size, MIN(SEGMENT_SIZE, limit.rlim_cur));
	if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
	    pwrite(fd, &slot_size, sizeof(slot_size), 0) < 0)
		return NULL;

	struct segment *segment =
		add_segment(state, FIRST_SEGMENT_KEY | nd_state_new_id(state), fd, size);
	if (segment)
		nd_state_keep(state, segment->key,
			      &(struct nd_passed_fds){.count = 1, .fds = {fd}});
	return segment;
}

/* There are four sizes to each power of two. */
static uint64_t slot_size_for(size_t size)
{
	uint64_t needed = MAX(sizeof(struct header) + size, MIN_SLOT_SIZE);
	uint64_t step = UINT64_C(1) << (63 - __builtin_clzll(needed) - 2);

	return ND_ROUND_UP(needed, step);
}

static struct header *take_slot(struct nd_state *state, uint64_t slot_size)
{
	struct segment *segment = state->segments;
	size_t index = 0;

	while (segment &&
	       (segment->file->slot_size != slot_size || segment->used == segment->capacity))
		segment = segment->next;
	segment = segment ?: new_segment(state, slot_size);
	if (!segment)
		return NULL;
	while (index < segment->file->touched && header_at(segment, index)->kind != FREE)
		index++;

	struct header *header = header_at(segment, index);
	if (index < segment->file->touched)
		memset(header->bytes, 0, slot_size - sizeof(*header));
	else
		segment->file->touched++;
	segment->used++;
	header->kind = UNPUBLISHED;
	header->segment = segment;
	return header;
}

void *nd_slot_new(struct nd_slot_parent parent, size_t size)
{
	struct nd_state *state = parent.state;
	struct header *header;

	if (state) {
		pthread_mutex_lock(&state->lock);
		header = take_slot(state, slot_size_for(size));
		pthread_mutex_unlock(&state->lock);
	} else {
		header = calloc(1, sizeof(*header) + size);
	}
	if (!header)
		return NULL;
	header->has_fds = false;
	header->id = nd_state_new_id(state);
	header->parent = parent.id;
	header->command = nd_state_command(state);
	return header->bytes;
}

void nd_slot_publish(void *slot, enum nd_slot_kind kind)
{
	header_of(slot)->kind = kind;
}

/* Without the lock, which a drain thread must not wait for. */
void nd_slot_free(void *slot)
{
	if (!slot)
		return;

	struct header *header = header_of(slot);
	struct segment *segment = header->segment;
	if (!segment) {
		free(header);
		return;
	}

	struct nd_state *state = segment->state;
	const uint64_t key = header->has_fds ? header->id : 0;
	header->kind = FREE;
	segment->used--;
	if (key)
		nd_state_forget(state, key);
}

void nd_slot_keep_fds(void *slot, const struct nd_passed_fds *passed)
{
	struct header *header = header_of(slot);

	header->has_fds = true;
	if (header->segment)
		nd_state_keep(header->segment->state, header->id, passed);
}

struct nd_passed_fds nd_slot_take_fds(void *slot)
{
	return nd_fd_store_take(&header_of(slot)->segment->state->received, header_of(slot)->id);
}

bool nd_slot_has_fds(const void *slot)
{
	const struct header *header = header_of(slot);
	uint64_t key;

	return nd_fd_store_next(&header->segment->state->received, header->id, &key) &&
	       key == header->id;
}

struct nd_slot_parent nd_slot_as_parent(const void *slot)
{
	const struct header *header = slot ? header_of(slot) : NULL;

	return header && header->segment
		       ? (struct nd_slot_parent){header->segment->state, header->id}
		       : (struct nd_slot_parent){0};
}

uint64_t nd_slot_command(const void *slot)
{
	return header_of(slot)->command;
}

uint64_t nd_slot_owner(const void *slot)
{
	const struct nd_slot_parent self = nd_slot_as_parent(slot);

	return self.state ? self.state->root->salt + self.id : 0;
}

static int by_family(const void *first, const void *second)
{
	const struct found *a = first, *b = second;

	return ND_COMPARE(a->parent, b->parent) ?: ND_COMPARE(a->kind, b->kind) ?: ND_COMPARE(a->id, b->id);
}

static int by_id(const void *first, const void *second)
{
	return ND_COMPARE(((const struct found *)first)->id, ((const struct found *)second)->id);
}

static bool is_still_there(const struct found *found)
{
	return found->header->kind == found->kind && found->header->id == found->id;
}

void *nd_slot_next(struct nd_slot_parent parent, enum nd_slot_kind kind, const void *previous)
{
	const struct found after = {parent.id, previous ? header_of(previous)->id : 0, kind, NULL};
	const struct nd_state *state = parent.state;
	size_t low = 0, count = state ? state->found_count : 0;

	for (size_t high = count; low < high;) {
		size_t middle = (low + high) / 2;

		if (by_family(&state->found[middle], &after) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (;
	     low < count && state->found[low].parent == parent.id && state->found[low].kind == kind;
	     low++)
		if (is_still_there(&state->found[low]))
			return state->found[low].header->bytes;
	return NULL;
}

void *nd_slot_adopt(struct nd_slot_parent parent, enum nd_slot_kind kind, size_t size)
{
	void *slot = nd_slot_next(parent, kind, NULL) ?: nd_slot_new(parent, size);

	if (slot)
		nd_slot_publish(slot, kind);
	return slot;
}

static int list_slots(struct segment *segment)
{
	struct nd_state *state = segment->state;
	struct found *found = reallocarray(
		state->found, state->found_count + segment->file->touched + 1, sizeof(*found));

	if (!found)
		return -ENOMEM;
	state->found = found;
	for (size_t i = 0; i < segment->file->touched; i++) {
		struct header *header = header_at(segment, i);

		if (header->kind <= UNPUBLISHED) {
			header->kind = FREE;
			continue;
		}
		header->segment = segment;
		segment->used++;
		found[state->found_count++] =
			(struct found){header->parent, header->id, header->kind, header};
	}
	return 0;
}

static int load_segments(struct nd_state *state, struct nd_error *err)
{
	for (uint64_t key; nd_fd_store_next(&state->received, FIRST_SEGMENT_KEY, &key) &&
			   key < ND_FIRST_RESERVE_KEY;) {
		ND_CLEANUP(nd_passed_fds_close)
		struct nd_passed_fds file = nd_fd_store_take(&state->received, key);
		struct stat status;

		if (fstat(file.fds[0], &status) < 0 ||
		    !add_segment(state, key, file.fds[0], (size_t)status.st_size) ||
		    list_slots(state->segments) < 0)
			return nd_fail(err, -errno, "mapping the last engine's state");
	}
	if (state->found)
		qsort(state->found, state->found_count, sizeof(*state->found), by_family);
	return 0;
}

static struct flock lock_of(uint64_t engine)
{
	return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)engine, .l_len = 1};
}

static int open_root(struct nd_state *state, struct nd_error *err)
{
	ND_CLEANUP(nd_passed_fds_close)
	struct nd_passed_fds file = nd_fd_store_take(&state->received, ROOT_KEY);
	const bool is_new = file.count == 0;

	if (is_new)
		file = (struct nd_passed_fds){.count = 1,
					      .fds = {nd_memory_new_file("numadrain-state", 0)}};
	if (file.fds[0] < 0 || ftruncate(file.fds[0], sizeof(struct root)) < 0 ||
	    !(state->root = map(file.fds[0], sizeof(struct root))))
		return nd_fail(err, -errno, "making the state's file");
	if (is_new) {
		getrandom(&state->root->salt, sizeof(state->root->salt), 0);
		nd_state_keep(state, ROOT_KEY, &file);
	}
	state->engine = ++state->root->engine;

	/* Opened anew, as a lock on what the keeper has open would outlast us. */
	struct flock lock = lock_of(state->engine);
	state->lock_file = open(nd_fd_path(file.fds[0], "").text, O_RDWR | O_CLOEXEC);
	if (state->lock_file < 0 || fcntl(state->lock_file, F_OFD_SETLK, &lock) < 0)
		return nd_fail(err, -errno, "locking the state's file");
	return 0;
}

static int receive_fds(struct nd_state *state, struct nd_keeper_message *message,
		       struct nd_error *err)
{
	for (;;) {
		if (nd_keeper_receive(state->keeper, message, err) < 0)
			return err->code;
		if (message->passed.truncated)
			return nd_fail(err, -EMFILE, "receiving the keeper's descriptors");
		if (message->head.kind == ND_KEEPER_BEGIN &&
		    message->head.size == sizeof(message->begin))
			return 0;
		if (message->head.kind != ND_KEEPER_KEEP || message->passed.count == 0)
			return nd_reject(err, -EBADMSG, "the keeper does not begin as it should");
		if (nd_fd_store_put(&state->received, message->head.key, &message->passed) < 0)
			return nd_fail(err, -ENOMEM, "receiving the keeper's descriptors");
	}
}

int nd_state_receive(struct nd_state **result, int socket, struct nd_keeper_message *begin,
		     struct nd_error *err)
{
	struct nd_state *state = malloc(sizeof(*state));

	begin->passed.count = 0;
	if (!state)
		return nd_fail(err, -ENOMEM, "receiving the keeper's state");
	*state = (struct nd_state){
		.keeper = socket, .lock_file = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
	nd_lifeline_send(socket);
	if (receive_fds(state, begin, err) < 0 || open_root(state, err) < 0 ||
	    load_segments(state, err) < 0) {
		nd_state_free(state);
		return err->code;
	}
	state->command = begin->begin.answered + 1;
	state->left_at = begin->begin.left_at;
	*result = state;
	return 0;
}

/* A parent is older than its children, so one pass frees whole families. */
static void free_orphans(struct nd_state *state)
{
	qsort(state->found, state->found_count, sizeof(*state->found), by_id);
	for (const struct found *found = state->found; found < state->found + state->found_count;
	     found++) {
		const struct found *parent =
			bsearch(&(struct found){.id = found->parent}, state->found,
				state->found_count, sizeof(*found), by_id);

		if (found->parent && is_still_there(found) && !(parent && is_still_there(parent)))
			nd_slot_free(found->header->bytes);
	}
}

void nd_state_end_adoption(struct nd_state *state)
{
	if (state->found)
		free_orphans(state);
	free(ND_TAKE(state->found));
	state->found_count = 0;
	for (uint64_t key; nd_fd_store_next(&state->received, 0, &key);) {
		struct nd_passed_fds unused = nd_fd_store_take(&state->received, key);

		nd_passed_fds_close(&unused);
		nd_state_forget(state, key);
	}
	if (state->left_at) {
		state->root->restarts.count++;
		state->root->restarts.away += nd_now() - state->left_at;
	}
}

static void free_segment(struct segment *segment)
{
	munmap(segment->file, segment->size);
	free(segment);
}

void nd_state_trim(struct nd_state *state)
{
	if (!state || state->found)
		return;
	pthread_mutex_lock(&state->lock);
	for (struct segment **place = &state->segments, *segment; (segment = *place);) {
		if (segment->used > 0) {
			place = &segment->next;
			continue;
		}
		*place = segment->next;
		nd_state_forget(state, segment->key);
		free_segment(segment);
	}
	pthread_mutex_unlock(&state->lock);
}

void nd_state_free(struct nd_state *state)
{
	if (!state)
		return;
	for (struct segment *segment = state->segments, *next; segment; segment = next) {
		next = segment->next;
		free_segment(segment);
	}
	if (state->root)
		munmap(state->root, sizeof(*state->root));
	nd_closep(&state->lock_file);
	nd_fd_store_deinit(&state->received);
	free(state->found);
	free(state);
}

struct nd_restarts nd_state_restarts(const struct nd_state *state)
{
	return state->root->restarts;
}

uint64_t nd_state_command(const struct nd_state *state)
{
	return state ? state->command : 0;
}

int nd_state_request(struct nd_state *state, const void *bytes, size_t size)
{
	return nd_keeper_send(
		state->keeper,
		(struct nd_keeper_head){.kind = ND_KEEPER_REQUEST, .size = (uint32_t)size}, bytes,
		NULL);
}

void nd_state_notify(struct nd_state *state, const void *bytes, size_t size)
{
	nd_keeper_send(state->keeper,
		       (struct nd_keeper_head){.kind = ND_KEEPER_NOTICE, .size = (uint32_t)size},
		       bytes, NULL);
}

int nd_state_reply(struct nd_state *state, enum nd_conversation conversation, const void *bytes,
		   size_t size)
{
	state->command += conversation == ND_COMMANDS;
	return nd_keeper_send(
		state->keeper,
		(struct nd_keeper_head){ND_KEEPER_REPLY, (uint32_t)size, conversation}, bytes,
		NULL);
}

uint64_t nd_state_new_id(struct nd_state *state)
{
	return state ? ++state->root->last_id : 0;
}

uint64_t nd_state_engine(const struct nd_state *state)
{
	return state ? state->engine : 0;
}

bool nd_state_engine_lives(const struct nd_state *state, uint64_t engine)
{
	struct flock lock = lock_of(engine);

	return fcntl(state->lock_file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

struct nd_fd_store *nd_state_received(struct nd_state *state)
{
	return &state->received;
}
