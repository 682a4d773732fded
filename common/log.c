/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

enum {
	MESSAGE_MAX = 2048
};

static atomic_int threshold = LOG_INFO;
static atomic_bool to_syslog;

void nd_log_set_level(int level)
{
	threshold = level;
}

void nd_log_use_syslog(void)
{
	openlog("numadrain", LOG_PID, LOG_DAEMON);
	to_syslog = true;
}

static void escape_controls(char *out, const char *in)
{
	for (; *in; in++) {
		if (iscntrl((unsigned char)*in))
			out += sprintf(out, "\\x%02x", (unsigned char)*in);
		else
			*out++ = *in;
	}
	*out = '\0';
}

void nd_log(int level, const char *format, ...)
{
	char raw[MESSAGE_MAX], message[MESSAGE_MAX * 4];
	const char *label = level <= LOG_ERR ? "error: " : level == LOG_WARNING ? "warning: " : "";
	va_list args;

	if (level > threshold)
		return;
	va_start(args, format);
	vsnprintf(raw, sizeof(raw), format, args);
	va_end(args);
	escape_controls(message, raw);

	if (to_syslog)
		syslog(level, "%s%s", label, message);
	else
		dprintf(STDERR_FILENO, "numadrain: %s%s\n", label, message);
}
