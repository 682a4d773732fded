/* SPDX-License-Identifier: GPL-2.0-only */
/* What an engine leaves for the next one: *slots* of shared memory, whose files a keeper holds.
 *
 * An object keeps its slot current as it works, so a kill at any moment leaves something to go on
 * from. A slot holds no pointer that matters. It has a parent, and goes when that is gone. A new
 * engine *adopts* the state: each object looks for its slot before it makes one.
 *
 * Threads: any but a drain's, unless a call says otherwise. */
#pragma once

#include "consumerd/engine/state/keeper_link.h"

#include <stdatomic.h>

struct nd_state;

enum nd_slot_kind {
	ND_SLOT_CONNECTION = 2,
	ND_SLOT_RELAYD_PEER,
	ND_SLOT_RELAYD_SESSION,
	ND_SLOT_RELAYD_SOCKET,
	ND_SLOT_RELAYD_STREAM,
	ND_SLOT_CHUNK,
	ND_SLOT_CHANNEL,
	ND_SLOT_METADATA_TEXT,
	ND_SLOT_RING,
	ND_SLOT_STREAM,
	ND_SLOT_STREAM_PART,
	ND_SLOT_FILE_SERIES,
	ND_SLOT_FILE_SINK,
	ND_SLOT_SENDER_CHUNK,
	ND_SLOT_SENDER_SINK,
	ND_SLOT_FTRACE,
	ND_SLOT_FIRE_SOCKET,
};

/* Where slots are made and found. With all zero, they are private memory. */
struct nd_slot_parent {
	struct nd_state *state;
	uint64_t id; /* 0 at the top */
};

static inline struct nd_slot_parent nd_state_top(struct nd_state *state)
{
	return (struct nd_slot_parent){.state = state};
}

/* Receives what the keeper on `socket` holds, up to its BEGIN. Borrows the socket. The caller
 * closes `begin->passed`, after a failure too. */
int nd_state_receive(struct nd_state **state, int socket, struct nd_keeper_message *begin,
		     struct nd_error *err);

/* Every object has looked for its slot. Frees those without a parent, and tells the keeper to
 * forget the descriptors that nobody took. */
void nd_state_end_adoption(struct nd_state *state);

/* Gives back the memory of free slots. */
void nd_state_trim(struct nd_state *state);

/* Leaves the slots as they are. Accepts NULL. */
void nd_state_free(struct nd_state *state);

struct nd_restarts {
	uint64_t count;
	uint64_t away; /* nanoseconds without an engine, in all */
};

struct nd_restarts nd_state_restarts(const struct nd_state *state);

/* The session daemon's commands are numbered from 1. Any thread may ask for the present one. */
uint64_t nd_state_command(const struct nd_state *state);

/* Begins a request for metadata with these bytes. Returns 0 or a negative errno. */
int nd_state_request(struct nd_state *state, const void *bytes, size_t size);

/* Has these bytes follow the present command's reply, on the session daemon's error socket. */
void nd_state_notify(struct nd_state *state, const void *bytes, size_t size);

/* Ends the conversation's exchange with these bytes. Returns 0 or a negative errno. */
int nd_state_reply(struct nd_state *state, enum nd_conversation conversation, const void *bytes,
		   size_t size);

/* A number that no slot has, or ever will. 0 without a state. */
uint64_t nd_state_new_id(struct nd_state *state);

/* Engines are numbered from 1. An earlier one can live on while it waits for a frozen disk. Any
 * thread may ask. */
uint64_t nd_state_engine(const struct nd_state *state);
bool nd_state_engine_lives(const struct nd_state *state, uint64_t engine);

/* Reserves are kept under keys from this one on, which no slot has. */
#define ND_FIRST_RESERVE_KEY (UINT64_C(1) << 63)

void nd_state_keep(struct nd_state *state, uint64_t key, const struct nd_passed_fds *passed);
void nd_state_forget(struct nd_state *state, uint64_t key);

/* During adoption: what the keeper sent, and nobody has taken yet. */
struct nd_fd_store *nd_state_received(struct nd_state *state);

/* Zeroed, and unknown to later engines until it is published. NULL without memory. */
void *nd_slot_new(struct nd_slot_parent parent, size_t size);
void nd_slot_publish(void *slot, enum nd_slot_kind kind);

/* During adoption: the oldest slot of that kind after `previous`, which may be NULL or freed. */
void *nd_slot_next(struct nd_slot_parent parent, enum nd_slot_kind kind, const void *previous);

/* The slot that an earlier engine left, or else a new one, published as all zero. */
void *nd_slot_adopt(struct nd_slot_parent parent, enum nd_slot_kind kind, size_t size);

/* Has the keeper hold descriptors for as long as the slot lasts, and gets them from it. */
void nd_slot_keep_fds(void *slot, const struct nd_passed_fds *passed);
struct nd_passed_fds nd_slot_take_fds(void *slot);
bool nd_slot_has_fds(const void *slot); /* that are yet to be taken */

/* The rest are for any thread. */

/* Accepts NULL. A drain thread may only free a slot that has no descriptors. */
void nd_slot_free(void *slot);

/* For its children. */
struct nd_slot_parent nd_slot_as_parent(const void *slot);

/* The command that was being carried out when it was made. */
uint64_t nd_slot_command(const void *slot);

/* Names the slot among those of all keepers; 0 for private memory. */
uint64_t nd_slot_owner(const void *slot);

/* A member of a slot that must change all at once. */
#define ND_DOUBLE_BUFFERED(type)  \
	struct {                  \
		type copies[2];   \
		atomic_uint last; \
	}

#define nd_buffered_value(buffered) ((buffered)->copies[(buffered)->last])

#define nd_buffered_set(buffered, ...)                                                           \
	do {                                                                                     \
		unsigned next_ = !atomic_load_explicit(&(buffered)->last, memory_order_relaxed); \
		(buffered)->copies[next_] = (__VA_ARGS__);                                       \
		atomic_store_explicit(&(buffered)->last, next_, memory_order_release);           \
	} while (0)

/* If this thread crashes the process, the counter that this points to goes up. May be NULL. */
extern __thread atomic_uint *volatile nd_crash_counter;
