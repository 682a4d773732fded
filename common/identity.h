/* SPDX-License-Identifier: GPL-2.0-only */
/* Acting on files as another user, on the calling thread alone. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <sys/types.h>

struct nd_identity {
	uid_t uid;
	gid_t gid;
	bool foreign; /* differs from the process's own */
	int group_count;
	gid_t *groups;
};

/* Looks up the user's groups. Only root can act as another: for anybody else, this gives their own
 * identity. */
int nd_identity_init(struct nd_identity *identity, uid_t uid, gid_t gid, struct nd_error *err);
void nd_identity_deinit(struct nd_identity *identity);

/* Runs `action` with no more access to files than that user has, and returns its result. */
int nd_identity_run(const struct nd_identity *identity,
		    int (*action)(void *argument, struct nd_error *err), void *argument,
		    struct nd_error *err);
