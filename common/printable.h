/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

/* A copy of `text` that is valid UTF-8 and safe on a terminal: each byte of a control character or
 * of a broken sequence becomes "\xNN". The caller frees it; NULL if memory runs out. */
char *nd_printable(const char *text);
