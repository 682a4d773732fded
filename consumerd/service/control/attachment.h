/* SPDX-License-Identifier: GPL-2.0-only */
/* How a drop-in has an engine serve its session daemon. After ND_CONTROL_ATTACH it sends an
 * nd_attach_request, and gets an nd_attach_reply. If it is accepted, the two go on as keeper and
 * engine (engine/state/keeper_link.h). A drop-in that has its own engine does the same. */
#pragma once

#include "consumerd/engine/placement/plan.h"
#include "consumerd/engine/state/keeper_link.h"
#include "consumerd/sources/lttng/wire/dialect.h"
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
	uint32_t version; /* nd_attach_version(); this and the reply never change their form */
	uint32_t domain;
	int32_t daemon_pid;
	uint32_t health_group;
	char health_path[PATH_MAX], wait_page[PATH_MAX];
	struct nd_attach_env env;
};

enum nd_attach_verdict {
	ND_ATTACH_ACCEPTED,
	ND_ATTACH_DIFFERENT,
	ND_ATTACH_NOT_A_SERVICE, /* it is the drop-in of another session daemon */
	ND_ATTACH_OTHER_VERSION,
};

struct nd_attach_reply {
	uint32_t verdict;
	uint32_t is_service;
	char reason[248];
};

/* What a keeper and its engines must agree on. An upgrade of LTTng can change the dialect. */
static inline uint32_t nd_attach_version(void)
{
	return nd_dialect->first_minor << 16 | ND_KEEPER_VERSION;
}

void nd_attach_env_find(struct nd_attach_env *env, const struct nd_plan *plan);

/* What keeps the two from sharing an engine, such as "mount namespace"; NULL if nothing does. */
const char *nd_attach_env_difference(const struct nd_attach_env *ours,
				     const struct nd_attach_env *theirs);

/* The drop-in's side. Asking returns the verdict. Any but acceptance is explained in `err`. */
int nd_attach_ask(int socket, const struct nd_attach_request *request, bool *is_service,
		  struct nd_error *err);
