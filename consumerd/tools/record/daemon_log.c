/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/sessiond.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/text.h"

#include <stdio.h>
#include <string.h>

/* Root's daemon asks for 65535 descriptors, and complains wherever the hard limit is lower. */
static bool is_noise(const char *line)
{
	return !*line || strstr(line, "failed to set open files limit");
}

static void end_line(struct nd_daemon_log *log)
{
	log->line[log->used] = '\0';
	log->used = 0;
	if (nd_starts_with(log->line, "numadrain: error: "))
		log->consumer_failed = true;

	if (nd_starts_with(log->line, "numadrain: "))
		dprintf(STDERR_FILENO, "%s\n", log->line);
	else if (strstr(log->line, "Consumer socket fd -1 not found"))
		nd_log_warning_once(
			"a 32-bit program is not recorded, and keeps the session from closing in order: it needs a 32-bit lttng-consumerd, named by LTTNG_CONSUMERD32_BIN");
	else if (!is_noise(log->line))
		nd_log_info("lttng-sessiond: %s", log->line);
}

void nd_daemon_log_relay(struct nd_daemon_log *log)
{
	char text[sizeof(log->line)];
	ssize_t size;

	while ((size = read(log->fd, text, sizeof(text))) > 0) {
		for (ssize_t i = 0; i < size; i++) {
			if (text[i] != '\n')
				log->line[log->used++] = text[i];
			if (text[i] == '\n' || log->used == sizeof(log->line) - 1)
				end_line(log);
		}
	}
	if (size == 0) {
		end_line(log);
		nd_closep(&log->fd);
	}
}
