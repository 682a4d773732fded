/* SPDX-License-Identifier: GPL-2.0-only */
/* Diagnostics: one line each on standard error, from any thread. Control characters are escaped,
 * so a name from outside cannot forge a line. */
#pragma once

#include "common/error.h"
#include "common/macros.h"

#include <stdatomic.h>
#include <syslog.h>

/* Lines less severe than `level`, one of syslog's, are dropped. The default is LOG_INFO. */
void nd_log_set_level(int level);

/* Sends lines to the system log instead, for a daemon whose standard error leads nowhere. */
void nd_log_use_syslog(void);

/* From start to stop, lines are queued for a thread of their own, so that a log on a frozen disk or
 * a full pipe holds nobody up. Lines that overflow the queue are counted, and the log says so. */
int nd_log_start_writer(struct nd_error *err);

/* Waits for the queue, unless the log takes nothing for 3 s. Safe without a start. */
void nd_log_stop_writer(void);

/* Waits for the lines queued so far, unless the log has been stuck for a second. */
void nd_log_flush(void);

void nd_log(int level, const char *format, ...) ND_PRINTF(2, 3);

#define nd_log_error(...) nd_log(LOG_ERR, __VA_ARGS__)
#define nd_log_warning(...) nd_log(LOG_WARNING, __VA_ARGS__)
#define nd_log_info(...) nd_log(LOG_INFO, __VA_ARGS__)
#define nd_log_debug(...) nd_log(LOG_DEBUG, __VA_ARGS__)

/* Warns the first time that this line of code is reached. */
#define nd_log_warning_once(...)                             \
	do {                                                 \
		static atomic_flag said_ = ATOMIC_FLAG_INIT; \
		if (!atomic_flag_test_and_set(&said_))       \
			nd_log_warning(__VA_ARGS__);         \
	} while (0)
