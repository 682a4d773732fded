/* SPDX-License-Identifier: GPL-2.0-only */
/* Passes on what the session daemon and the consumer print, saying who speaks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct nd_daemon_log {
	int fd; /* non-blocking; closed, and -1, after its end */
	bool consumer_failed;
	size_t used;
	char line[4096];
};

/* Copies what has arrived to standard error. */
void nd_daemon_log_relay(struct nd_daemon_log *log);
