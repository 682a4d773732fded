/* SPDX-License-Identifier: GPL-2.0-only */
/* A list that owns its strings. */
#pragma once

#include "common/list.h"

#include <stdbool.h>

typedef ND_LIST(char *) nd_names;

void nd_names_add(nd_names *names, const char *name);
bool nd_names_have(const nd_names *names, const char *name);
void nd_names_deinit(nd_names *names);
