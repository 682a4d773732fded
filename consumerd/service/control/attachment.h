/* SPDX-License-Identifier: GPL-2.0-only */
/* How a drop-in has an engine serve its session daemon. After ND_CONTROL_ATTACH:
 *
 *   drop-in                                  engine
 *   nd_attach_request                  ->
 *                                      <-    nd_attach_reply
 *   command socket, metadata socket    ->
 *   the end of the stream, to stop     ->
 *                                      <-    one byte, once every file is finished
 *
 * A drop-in that has its own engine talks to it in the same way. */
#pragma once

#include "consumerd/engine/placement/plan.h"
#include "consumerd/sources/lttng/wire/protocol.h"

#include <limits.h>

enum {
	ND_SHARED_NAMESPACES = 3
};

/* What a drop-in and an engine must share for paths, user IDs and timestamps to agree. */
struct nd_attach_env {
	uint64_t namespaces[ND_SHARED_NAMESPACES];
	char config_path[PATH_MAX];  /* "" for none */
	char clock_plugin[PATH_MAX]; /* likewise */
};

struct nd_attach_request {
	uint32_t domain;
	int32_t daemon_pid;
	uint32_t health_group;
	uint32_t padding;
	char health_path[PATH_MAX];
	struct nd_attach_env env;
};

enum nd_attach_verdict {
	ND_ATTACH_ACCEPTED,
	ND_ATTACH_DIFFERENT,
	ND_ATTACH_NOT_A_SERVICE, /* it is the drop-in of another session daemon */
};

struct nd_attach_reply {
	uint32_t verdict;
	char reason[252];
};

void nd_attach_env_find(struct nd_attach_env *env, const struct nd_plan *plan);

/* What keeps the two from sharing an engine, such as "mount namespace"; NULL if nothing does. */
const char *nd_attach_env_difference(const struct nd_attach_env *ours,
				     const struct nd_attach_env *theirs);

/* The drop-in's side. Asking returns the verdict. Any but acceptance is explained in `err`. */
int nd_attach_ask(int socket, const struct nd_attach_request *request, struct nd_error *err);

/* Tells the session daemon that its consumer is ready, and passes on its connections. */
int nd_attach_hand_over(int socket, int error_socket, const char *command_path,
			struct nd_error *err);
