/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/log.h"

#include "common/log_queue.h"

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
static struct nd_log_queue queue = ND_LOG_QUEUE_INIT;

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

static void write_line(int level, const char *text)
{
	const char *label = level <= LOG_ERR ? "error: " : level == LOG_WARNING ? "warning: " : "";
	char message[MESSAGE_MAX * 4];

	escape_controls(message, text);
	if (to_syslog)
		syslog(level, "%s%s", label, message);
	else
		dprintf(STDERR_FILENO, "numadrain: %s%s\n", label, message);
}

int nd_log_start_writer(struct nd_error *err)
{
	return nd_log_queue_start(&queue, write_line, err);
}

void nd_log_stop_writer(void)
{
	nd_log_queue_stop(&queue);
}

void nd_log_flush(void)
{
	nd_log_queue_flush(&queue);
}

void nd_log(int level, const char *format, ...)
{
	char text[MESSAGE_MAX];
	va_list args;

	if (level > threshold)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (!nd_log_queue_add(&queue, level, text))
		write_line(level, text);
}
