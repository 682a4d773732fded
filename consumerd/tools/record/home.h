/* SPDX-License-Identifier: GPL-2.0-only */
/* A temporary LTTNG_HOME: where the private session daemon and the command find each other. */
#pragma once

#include "common/temporary.h"

struct nd_home {
	char path[64]; /* short, so that the sockets below it fit a sockaddr_un */
	struct nd_temporary folder;
};

struct nd_home_path {
	char text[128];
};

#define ND_HOME_RUN_FOLDER ".lttng"
#define ND_HOME_EMPTY_FOLDER "empty"

int nd_home_create(struct nd_home *home, struct nd_error *err);

/* Use as nd_home_path(home, name).text within one expression. */
struct nd_home_path nd_home_path(const struct nd_home *home, const char *name);

/* The name of sudo or its like if the command ran it, or "". See preload/sudo.h. */
struct nd_sudo {
	char name[16];
};

struct nd_sudo nd_home_find_sudo(const struct nd_home *home);

/* Call it once in each process that has a copy of `home`. Warns if it cannot. */
void nd_home_remove(const struct nd_home *home);
