/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/log.h"
#include "tests/unit/faults/log.h"
#include "tests/unit/faults/wrap.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char text[1 << 16];

const char *log_text(void)
{
	return text;
}

void log_clear(void)
{
	*text = '\0';
}

ND_PRINTF(2, 3) WRAP(void, nd_log, (int level, const char *format, ...))
{
	char line[2048];
	va_list arguments;

	if (level > LOG_WARNING)
		return;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	pthread_mutex_lock(&lock);
	size_t used = strlen(text);
	snprintf(text + used, sizeof(text) - used, "%s\n", line);
	pthread_mutex_unlock(&lock);
}
