/* SPDX-License-Identifier: GPL-2.0-only */
/* What an engine and a keeper say to each other (docs/restarts.md). A keeper holds descriptors for
 * whichever engine comes next, and knows nothing of what they are.
 *
 *   keeper                                   engine
 *                                      <-    LIFELINE
 *   KEEP, for all that it holds        ->
 *   BEGIN                              ->
 *                                      <-    KEEP, FORGET, REQUEST, NOTICE and REPLY
 *   FINISH or HAND_OVER, or neither    ->
 *                                      <-    FINISHED or LET_GO, unless it dies
 *
 * Threads: any. Messages from different threads do not mix. */
#pragma once

#include "common/socket.h"

#include <limits.h>
#include <stdint.h>

enum {
	/* Raise it with any change to these messages, to a slot or to a reserve's records. */
	ND_KEEPER_VERSION = 2
};

enum nd_keeper_kind {
	ND_KEEPER_LIFELINE = 1, /* a pipe that hangs up as soon as the engine is killed */
	ND_KEEPER_KEEP,		/* these descriptors, under `key` */
	ND_KEEPER_FORGET,
	ND_KEEPER_BEGIN,   /* has a struct nd_keeper_begin */
	ND_KEEPER_REQUEST, /* the first bytes of a request for metadata, which must not pass a REPLY
			    */
	ND_KEEPER_REPLY,   /* the last bytes of an exchange; `key` is its conversation */
	ND_KEEPER_NOTICE,  /* for the error socket, right after the present command's REPLY */
	ND_KEEPER_FINISH,  /* every file, for good */
	ND_KEEPER_FINISHED,
	ND_KEEPER_HAND_OVER, /* the service is back */
	ND_KEEPER_LET_GO, /* the engine will touch nothing more; `key` is 1 if another is ready */
};

/* A keeper relays these between a session daemon and the engine. If the engine dies before an
 * exchange's REPLY, the next one gets that exchange from its beginning. */
enum nd_conversation {
	ND_COMMANDS,
	ND_METADATA_REQUESTS,
	ND_CONVERSATIONS
};

/* It comes with a socket for each conversation, and then one that hangs up with the daemon. */
struct nd_keeper_begin {
	uint64_t answered; /* commands, ever */
	uint64_t left_at;  /* when the last engine went; 0 for the first */
	bool is_unfinished[ND_CONVERSATIONS];
};

struct nd_keeper_message {
	struct nd_keeper_head {
		uint32_t kind, size;
		uint64_t key;
	} head;
	union {
		uint8_t bytes[PATH_MAX + 64];
		struct nd_keeper_begin begin;
	};
	struct nd_passed_fds passed;
};

/* `passed` may be NULL. Returns 0 or a negative errno. */
int nd_keeper_send(int socket, struct nd_keeper_head head, const void *bytes,
		   const struct nd_passed_fds *passed);

/* For a message that is only a head. */
int nd_keeper_tell(int socket, enum nd_keeper_kind kind, uint64_t key);

/* The caller closes `message->passed`, after a failure too. -EPIPE at the end of the stream. */
int nd_keeper_receive(int socket, struct nd_keeper_message *message, struct nd_error *err);

/* fd_store.c: descriptors by key. All zero is empty. For one thread. */

struct nd_fd_store {
	void *tree;
};

/* Takes the descriptors, on failure too. They replace any that have this key. */
int nd_fd_store_put(struct nd_fd_store *store, uint64_t key, struct nd_passed_fds *passed);

/* The caller closes them. There are none if the key is unknown. */
struct nd_passed_fds nd_fd_store_take(struct nd_fd_store *store, uint64_t key);

/* The lowest key from `from` on. False if there is none. */
bool nd_fd_store_next(const struct nd_fd_store *store, uint64_t from, uint64_t *key);

/* Sends a KEEP for each. Returns 0 or a negative errno. */
int nd_fd_store_send(const struct nd_fd_store *store, int socket);
void nd_fd_store_deinit(struct nd_fd_store *store);

/* lifeline.c: a killed process keeps its descriptors while any of its threads waits for a frozen
 * disk. So one thread has a table of its own, with nothing in it but the write end of a pipe. */

/* Starts that thread the first time. Sends the read end, if the kernel allows one. */
void nd_lifeline_send(int socket);
