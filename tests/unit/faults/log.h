/* SPDX-License-Identifier: GPL-2.0-only */
/* The engine's warnings and errors, which are kept instead of written. */
#pragma once

/* Both only while no other thread logs. */
const char *log_text(void);
void log_clear(void);
