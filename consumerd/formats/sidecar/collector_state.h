/* SPDX-License-Identifier: GPL-2.0-only */
/* The names in a collector's state (docs/protocol.md), which `recover` reads too. */
#pragma once

#define ND_STORE_STATE ".state"
#define ND_STORE_NAME_FILE "folder"
#define ND_STORE_NAME_HEADER "numadrain-session 1\n"
#define ND_STORE_ENDED ".ended"
#define ND_STORE_PLACE ".place"
#define ND_STORE_PLACE_HEADER "numadrain-place 1\n"
