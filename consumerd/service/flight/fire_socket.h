/* SPDX-License-Identifier: GPL-2.0-only */
/* The other end of numadrain/fire.h. */
#pragma once

#include "consumerd/service/flight/firing.h"

#define ND_NO_GROUP ((gid_t)-1)

/* Returns a descriptor that does not block. This user may send to it, and `group`. */
int nd_fire_socket_open(const char *path, gid_t group, struct nd_error *err);

/* False if none is waiting. */
bool nd_fire_socket_receive(int socket, struct nd_firing *firing);
